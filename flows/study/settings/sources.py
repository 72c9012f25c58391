"""The settings that name a study's words, texts and outside files."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo, model_validator

from semlake.extract import stimuli
from semlake.extract.readers.files import InputFile, check_encoding
from semlake.extract.stimuli.prompts import BERT_FRAME
from semlake.extract.stimuli.templates import slots_of
from semlake.flows.study.settings.toml import read_toml
from semlake.lake.sealed import Document
from semlake.lake.settings import ADDS, BY_CONTENT, NO_EFFECT, RECOMPUTES, Column, Section, as_list, only_for

SHIPPED = "semlake:"


def locate(name: str | Path, info: ValidationInfo) -> Path:
    """A path is taken from the study file's folder. `semlake:NAME` is a file that ships with semlake."""
    if str(name).startswith(SHIPPED):
        return Path(stimuli.__file__).with_name(str(name).removeprefix(SHIPPED))
    return (info.context or {}).get("folder", Path.cwd()) / Path(name).expanduser()


def locate_model(name: str, info: ValidationInfo) -> str:
    return str(folder) if (folder := locate(name, info)).is_dir() else name


def _has_word_slot(frame: str) -> str:
    if "{word}" not in frame:
        raise ValueError("the frame lacks the slot {word}")
    return frame


def _one_of(section: Section, *names: str) -> None:
    if sum(bool(getattr(section, name)) for name in names) != 1:
        raise ValueError(f"give exactly one of {', '.join(names)}")


File = Annotated[Path, AfterValidator(locate)]
Frame = Annotated[str, AfterValidator(_has_word_slot)]
Url = Annotated[str, Field(pattern="^https?://")]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w .+-]*$")]
Encoding = Annotated[str, AfterValidator(check_encoding)]


class FileOptions(Section):
    """These settings say of a file what it cannot say for itself."""

    encoding: Annotated[Encoding | None, BY_CONTENT] = None
    """The file's text encoding if it is not Unicode, such as `latin-1`, `cp1252` or `gb18030`."""
    columns: Annotated[list[str] | dict[str, str] | None, BY_CONTENT] = None
    """Names the file's columns. For a file with no header, list them in order, with `""` for one to skip:
    `["word1", "word2", "", "rating"]`. For a file with other headers, say which is which: `{ rating = "Mittel" }`."""

    def input_file(self, path: Path) -> InputFile:
        return InputFile(path, self.encoding, self.columns)


class Source(FileOptions):
    file: Annotated[File | None, BY_CONTENT] = None
    """The path of a file on this machine, from the study file's folder. Beside `url` and `sha256`, it is a copy that
    is used if it is there."""
    url: Annotated[Url | None, BY_CONTENT] = None
    """A file to download once, into semlake's cache."""
    sha256: Annotated[Sha256 | None, BY_CONTENT] = None
    """The checksum that the download must have."""
    download_bytes: Annotated[PositiveInt | None, NO_EFFECT] = None
    """The size of the download, so that `semlake plan` can count it with no network."""

    @model_validator(mode="after")
    def _check_copy(self) -> Self:
        if self.file and self.url and not self.sha256:
            raise ValueError("give exactly one of file, url, or else the `sha256` that shows them to be the same")
        return self


class VocabularySettings(Source):
    words: Annotated[list[str], BY_CONTENT] = []
    """The words as a list, in place of a file."""
    categories: Annotated[dict[str, list[str]], BY_CONTENT] = {}
    """The words as one list for each category, in place of a file."""
    size: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Use only this many words, the first ones."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, *["file"] * (not self.url), "url", "words", "categories")
        return self

    def recorded(self) -> Document:
        """Returns what the lake keeps of these settings. Options that are not given are left out."""
        unused = {name for name in FileOptions.model_fields if not getattr(self, name)}
        return self.model_dump(mode="json", exclude={"file", "download_bytes", *unused})


class ReferenceFile(Source):
    name: Annotated[str, ADDS]
    """The reference's name in the results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, *["file"] * (not self.url), "url")
        return self


class MatrixFile(ReferenceFile):
    kind: Literal["similarity", "dissimilarity"]
    """Whether a higher value means more alike, or less alike, as a distance does. A dissimilarity's sign is turned."""

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.columns:
            raise ValueError("a matrix has no `columns` to name, since its first row holds its labels")
        return self


class BertSettings(Section):
    id: Annotated[str, AfterValidator(locate_model), BY_CONTENT] = "google-bert/bert-base-uncased"
    """The BERT-like model whose word vectors are the reference. Outside English, name one for the language."""
    revision: Annotated[str | None, BY_CONTENT] = None
    """The branch, tag or commit of that model on Hugging Face."""
    frame: Frame = BERT_FRAME
    """The word's tokens in this text, at the last layer, are its vector."""


class SentenceSettings(FileOptions):
    files: Annotated[list[File], BY_CONTENT] = []
    """The corpus: text files with one document a line, or tables with one in each row. They may be gzipped."""
    dataset: str | None = None
    """A Hugging Face data set to stream. It needs the extra `datasets`."""
    config: str | None = None
    """The configuration of the Hugging Face data set, such as `en`."""
    split: str = "train"
    """The split of the Hugging Face data set to read."""
    revision: str | None = None
    """The branch, tag or commit of the Hugging Face data set."""
    field: str = "text"
    """The column that holds the text, in a data set or in a corpus file that is a table."""
    per_word: PositiveInt = 50
    """How many sentences to keep for each word, at most."""
    min_words: PositiveInt = 5
    """A sentence with fewer words than this is not used."""
    max_words: PositiveInt = 100
    """A sentence with more words than this is not used."""
    max_documents: PositiveInt | None = None
    """Stop after this many documents of the corpus, even if rare words still lack sentences."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "files", "dataset")
        return self


class TextDesign(Section):
    instructions: Annotated[dict[str, list[str]], BY_CONTENT]
    """Each operator's paraphrases."""
    contents: Annotated[dict[str, str], BY_CONTENT]
    """The passages, by name."""


def _read_design(value: object, info: ValidationInfo) -> object:
    return read_toml(locate(value, info)) if isinstance(value, str) else value


class SurprisalSettings(Section):
    start: str = Field("auto", min_length=1)
    """What comes before a plain text. `auto` is the model's start token. `none` adds nothing to what the tokenizer
    does, so the first token may have no probability. Any other value is a token to put there."""
    leading_space: bool = False
    """Whether a space is put before the first word, so that it has the tokens that it would have later in a text."""
    end: bool = False
    """Whether `total` includes the end-of-text token."""
    boundary: Annotated[bool, RECOMPUTES] = True
    """Whether analyses use the column `surprisal`, which counts that a word ends where it does, or else `plain`."""
    window: int | None = Field(None, ge=2)
    """The most tokens that the model reads at once. A longer text is read in windows that overlap. By default the
    model's length, and at most 2,048."""
    stride: PositiveInt | None = None
    """How many tokens each window lies after the one before it. By default half of `window`."""
    half_precision: bool = False
    """Whether a model whose `dtype` is `bfloat16` or `float16` keeps it for surprisal, which that can move by a nat a
    word. By default surprisal is computed in float32, whatever the `dtype`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start != self.start.lower() and self.start.lower() in ("auto", "none"):
            raise ValueError(f"start = {self.start!r} would be taken for a token, so write it in lower case")
        if self.window and self.stride and self.stride >= self.window:
            raise ValueError("`stride` must be less than `window`, so that each token has some before it")
        return self


def _table_if_true(value: object) -> object:
    return {} if value is True else None if value is False else value


class TextSettings(FileOptions):
    file: Annotated[File | list[File] | None, BY_CONTENT] = None
    """The table of items, or a list of tables, or a pattern such as `"sets/*.csv"`. With a list or a pattern, the
    column `file` has each table's name. With neither `file` nor `design`, the texts are those of `semlake import
    texts`."""
    url: Annotated[Url | None, BY_CONTENT] = None
    """The address of the table, to download once. `file` is then a copy that is used if it is there."""
    sha256: Annotated[Sha256 | dict[FileName, Sha256] | None, BY_CONTENT] = None
    """The checksum that the download must have. For several tables, give each one's by its name, as in
    `{ "a.csv" = "9f…" }`. `url` and `file` are then the folder that has them."""
    id: Annotated[list[Column], BeforeValidator(as_list), BY_CONTENT] = []
    """The column or columns that tell the items apart. By default `item` or `id`, or else the row's number."""
    text: Annotated[str | dict[Annotated[str, Field(min_length=1)], str] | None, BY_CONTENT] = None
    """Builds each text from columns, as in `"{context} {question}"`. Each slot is a region of the text. By default
    it is the column `text`. A table such as `{ good = "{sentence_good}", bad = "{sentence_bad}" }` makes an item of
    each version, with the columns `version` and `row`."""
    parts: Annotated[Column | None, BY_CONTENT] = None
    """The column that orders and names the rows of one id, which are then the parts of one text, joined by spaces.
    Numbers are sorted, and names keep the order of their rows. Each part is a region of the text."""
    design: Annotated[TextDesign | None, BeforeValidator(_read_design), BY_CONTENT] = None
    """Crosses instructions with contents, into the columns `operator`, `paraphrase` and `content`.
    A table, or a TOML file that holds it."""
    operators: Annotated[list[str], BY_CONTENT] = []
    """Use only these operators of the design."""
    paraphrases: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Use only this many of each operator's paraphrases, the first ones."""
    contents: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Use only this many of the design's contents, the first ones."""
    too_long: Annotated[Literal["refuse", "cut"], NO_EFFECT] = "refuse"
    """What to do with a text past the model's length."""
    style: Literal["plain", "chat"] = "plain"
    """`chat` makes each text a user's turn in the model's chat template, as an instruction-tuned model needs."""
    frame: str | None = None
    """How a text and its instruction make a prompt, with the slots `{text}` and `{instruction}`.
    It replaces `separator` and `ending`."""
    separator: str = "\n\n"
    """What stands between a text and its instruction in the prompt."""
    ending: str = "\n\n"
    """What follows the instruction in the prompt."""
    placeholder: Annotated[str, only_for("masked")] = "Respond to the text."
    """Stands in for the instruction when it is masked."""
    target: Annotated[Column | None, only_for("target")] = None
    """The column that names one word of each text, for the strategy `target` and for its surprisal."""
    target_offset: Annotated[Column | None, only_for("target")] = None
    """The column that gives the target's first character, counted from 0, for texts that have the word twice."""
    surprisal: Annotated[SurprisalSettings | None, BeforeValidator(_table_if_true), ADDS] = None
    """Records how surprising the model finds each text, word and region. `surprisal = true` takes the defaults."""
    generated_tokens: Annotated[int, only_for("generated")] = Field(32, ge=2)
    """How many tokens the model writes for the strategy `generated`, which keeps their states."""

    @property
    def downloads(self) -> list[Source]:
        copy = self.file if isinstance(self.file, Path) else None
        if not self.url or not isinstance(self.sha256, dict):
            return [Source(file=copy, url=self.url, sha256=self.sha256)] if self.url else []
        return [
            Source(file=copy and copy / name, url=f"{self.url.rstrip('/')}/{name}", sha256=sha256)
            for name, sha256 in self.sha256.items()
        ]

    @property
    def templates(self) -> dict[str, str]:
        return {"": self.text} if isinstance(self.text, str) else self.text or {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file or self.url or self.design:
            _one_of(self, "url" if self.url else "file", "design")
        if bool(self.url) != bool(self.sha256) or (self.url and isinstance(self.file, list)):
            raise ValueError("`url` and `sha256` go together, and `file` beside them is one file or folder")
        if not (self.file or self.url) and (unused := {"id", "text", "parts"} & self.model_fields_set):
            raise ValueError(f"`{min(unused)}` says how to read a `file`, and none is named")
        if self.text is not None and not (self.templates and all(map(slots_of, self.templates.values()))):
            raise ValueError('`text` needs a column in braces, as in text = "{sentence}"')
        if self.style == "chat" and self.surprisal:
            for name in ("start", "leading_space", "end"):
                if getattr(self.surprisal, name) != SurprisalSettings.model_fields[name].default:
                    raise ValueError(f"in a chat the template decides what stands around a text, so take out `{name}`")
        if self.frame is not None and self.frame.count("{text}") != 1:
            raise ValueError("the frame needs the slot {text}, once")
        if self.frame and (unused := {"separator", "ending"} & self.model_fields_set):
            raise ValueError(f"`frame` replaces `{min(unused)}`, so give only one of them")
        if unknown := set(self.operators) - set(self.design.instructions if self.design else ()):
            raise ValueError(f"the design has no operator {min(unknown)!r}")
        return self
