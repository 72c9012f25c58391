"""The settings that name a study's words, texts and outside files."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo, model_validator

from semlake.extract import stimuli
from semlake.extract.stimuli.prompts import BERT_FRAME
from semlake.flows.study.settings.toml import read_toml
from semlake.lake.settings import ADDS, BY_CONTENT, NO_EFFECT, Column, Section, only_for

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


class Source(Section):
    file: Annotated[File | None, BY_CONTENT] = None
    """A local file."""
    url: Annotated[str | None, BY_CONTENT] = Field(None, pattern="^https?://")
    """A file to download once, into semlake's cache."""
    sha256: Annotated[str | None, BY_CONTENT] = Field(None, pattern="^[0-9a-f]{64}$")
    """The checksum that the download must have."""


class VocabularySettings(Source):
    words: Annotated[list[str], BY_CONTENT] = []
    """The words themselves."""
    categories: Annotated[dict[str, list[str]], BY_CONTENT] = {}
    """The words, by category."""
    size: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Use only this many words, the first ones."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "file", "url", "words", "categories")
        return self


class ReferenceFile(Source):
    name: Annotated[str, ADDS]
    """The reference's name in the results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "file", "url")
        return self


class BertSettings(Section):
    id: Annotated[str, AfterValidator(locate_model), BY_CONTENT] = "google-bert/bert-base-uncased"
    """The encoder. Outside English, name one for the language."""
    revision: Annotated[str | None, BY_CONTENT] = None
    """A branch, tag or commit."""
    frame: Frame = BERT_FRAME
    """The word's tokens in this text, at the last layer, are its vector."""


class SentenceSettings(Section):
    files: Annotated[list[File], BY_CONTENT] = []
    """Text or JSON Lines files, gzipped or not."""
    dataset: str | None = None
    """A Hugging Face data set to stream. It needs the extra `datasets`."""
    config: str | None = None
    """Of the data set."""
    split: str = "train"
    """Of the data set."""
    revision: str | None = None
    """Of the data set."""
    field: str = "text"
    """The data set's column of text."""
    per_word: PositiveInt = 50
    """The most sentences of a word."""
    min_words: PositiveInt = 5
    """The shortest sentence."""
    max_words: PositiveInt = 100
    """The longest sentence."""
    max_documents: PositiveInt | None = None
    """Stop reading here, even if rare words still lack sentences."""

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


class TextSettings(Section):
    file: Annotated[File | None, BY_CONTENT] = None
    """CSV or JSON Lines. With neither `file` nor `design`, the texts are those of `semlake import texts`."""
    design: Annotated[TextDesign | None, BeforeValidator(_read_design), BY_CONTENT] = None
    """Crosses instructions with contents, into the columns `operator`, `paraphrase` and `content`.
    A table, or a TOML file that holds it."""
    operators: Annotated[list[str], BY_CONTENT] = []
    """Use only these operators of the design."""
    paraphrases: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Use only this many of each operator's paraphrases, the first ones."""
    contents: Annotated[PositiveInt | None, BY_CONTENT] = None
    """Likewise for the contents."""
    too_long: Annotated[Literal["refuse", "cut"], NO_EFFECT] = "refuse"
    """What to do with a text past the model's length."""
    style: Literal["plain", "chat"] = "plain"
    """`chat` makes each text a user's turn in the model's chat template, as an instruction-tuned model needs."""
    frame: str | None = None
    """How a text and its instruction make a prompt, with the slots `{text}` and `{instruction}`.
    It replaces `separator` and `ending`."""
    separator: str = "\n\n"
    """Between a text and its instruction."""
    ending: str = "\n\n"
    """After the instruction."""
    placeholder: Annotated[str, only_for("masked")] = "Respond to the text."
    """Stands in for the instruction when it is masked."""
    target: Annotated[Column | None, only_for("target")] = None
    """The column that names one word of each text, for the strategy `target` and for its surprisal."""
    target_offset: Annotated[Column | None, only_for("target")] = None
    """The column that gives the target's first character, counted from 0, for texts that have the word twice."""
    surprisal: Annotated[bool, ADDS] = False
    """Whether to record how surprising the model finds each text, and its target."""
    generated_tokens: Annotated[int, only_for("generated")] = Field(32, ge=2)
    """The window of the strategy `generated`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file or self.design:
            _one_of(self, "file", "design")
        if self.frame is not None and self.frame.count("{text}") != 1:
            raise ValueError("the frame needs the slot {text}, once")
        if self.frame and (unused := {"separator", "ending"} & self.model_fields_set):
            raise ValueError(f"`frame` replaces `{min(unused)}`, so give only one of them")
        if unknown := set(self.operators) - set(self.design.instructions if self.design else ()):
            raise ValueError(f"the design has no operator {min(unknown)!r}")
        return self
