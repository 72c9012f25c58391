"""The settings that name a study's words, texts and outside files."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo, model_validator

from semlake.analysis.settings import Section
from semlake.extract import stimuli
from semlake.extract.stimuli.prompts import BERT_FRAME
from semlake.flows.settings.toml import read_toml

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
    file: File | None = None
    """A local file."""
    url: str | None = Field(None, pattern="^https?://")
    """A file to download once, into semlake's cache."""
    sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """The checksum that the download must have."""


class VocabularySettings(Source):
    words: list[str] = []
    """The words themselves."""
    categories: dict[str, list[str]] = {}
    """The words, by category."""
    size: PositiveInt | None = None
    """Use only this many words, the first ones."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "file", "url", "words", "categories")
        return self


class ReferenceFile(Source):
    name: str
    """The reference's name in the results."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "file", "url")
        return self


class BertSettings(Section):
    id: Annotated[str, AfterValidator(locate_model)] = "google-bert/bert-base-uncased"
    """The encoder. Outside English, name one for the language."""
    revision: str | None = None
    """A branch, tag or commit."""
    frame: Frame = BERT_FRAME
    """The word's tokens in this text, at the last layer, are its vector."""


class SentenceSettings(Section):
    files: list[File] = []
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
    instructions: dict[str, list[str]]
    """Each operator's paraphrases."""
    contents: dict[str, str]
    """The passages, by name."""


def _read_design(value: object, info: ValidationInfo) -> object:
    return read_toml(locate(value, info)) if isinstance(value, str) else value


class TextSettings(Section):
    file: File | None = None
    """CSV or JSON Lines. With neither `file` nor `design`, the texts are those of `semlake import texts`."""
    design: Annotated[TextDesign | None, BeforeValidator(_read_design)] = None
    """Crosses instructions with contents, into the columns `operator`, `paraphrase` and `content`.
    A table, or a TOML file that holds it."""
    operators: list[str] = []
    """Use only these operators of the design."""
    paraphrases: PositiveInt | None = None
    """Use only this many of each operator's paraphrases, the first ones."""
    contents: PositiveInt | None = None
    """Likewise for the contents."""
    too_long: Literal["refuse", "cut"] = "refuse"
    """What to do with a text past the model's length."""
    separator: str = "\n\n"
    """Between a text and its instruction."""
    ending: str = "\n\n"
    """After the instruction."""
    placeholder: str = "Respond to the text."
    """Stands in for the instruction when it is masked."""
    generated_tokens: int = Field(32, ge=2)
    """The window of the strategy `generated`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file or self.design:
            _one_of(self, "file", "design")
        if unknown := set(self.operators) - set(self.design.instructions if self.design else ()):
            raise ValueError(f"the design has no operator {min(unknown)!r}")
        return self
