"""What a lake records of a shard and of a study. `upgrade.py` brings older records to this form as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, NamedTuple, Self

from semlake.lake.layout import FORMAT
from semlake.lake.schemas.raw import MASKED
from semlake.lake.sealed import Document

RETEST = " retest"
UNREAD = "unread"
STAGES = ("tables", "results", "report", UNREAD)


@dataclass(frozen=True)
class Record:
    @classmethod
    def of(cls, document: Document) -> Self:
        return cls(**{each.name: document[each.name] for each in fields(cls) if each.name in document})

    def document(self) -> Document:
        """Returns it in JSON's types. A field that is None is left out, and is None again when it is read."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Notes(Record):
    """A shard's notes say what its data covers, and how it was made."""

    format: int = FORMAT
    """The format of the release that wrote it."""
    rows: int = 0
    is_imported: bool = False
    """Whether `semlake import` brought it, and not a study file."""
    words: list[str] | None = None
    """The words that imported trials or states are about."""
    sought: list[str] | None = None
    """The words that were looked for in a reference."""

    # How the model ran.
    device: str | None = None
    path: str | None = None
    weights: str | None = None
    """What its weights are known by. Models that share it are one family."""
    start_token: str | None = None
    is_served: bool = False
    """Whether a server gave the answers, so that they were paid for."""
    provider: str | None = None

    # Trials.
    trials: int = 0
    paradigm: Document = field(default_factory=dict)
    """Its columns of the table `paradigms`."""
    block: int | None = None
    runs: list[int] = field(default_factory=lambda: [0, 0])
    """The first run, and the one after the last."""
    is_retest: bool = False
    raised_token_limit: int | None = None
    judged_with: Document = field(default_factory=dict)
    """The settings beyond its identity that decided which answers were asked for again."""

    # States.
    asked: int = 0
    """The number of items that were to get a state. It is more than `rows` if some were left out."""
    layers: list[int] = field(default_factory=list)
    hidden_size: int = 0
    n_tokens: list[int] | None = None
    """The number of tokens of each word."""

    # Surprisal.
    reading: Document | None = None
    """How the texts were read: `is_masked`, `dtype`, `window`, `stride`, `end_token`, and `n_long` texts in windows."""

    # Interventions.
    cues: int = 0
    kind: str | None = None
    strategy: str | None = None
    contrast: Document | None = None

    def document(self) -> Document:
        return {name: value for name, value in vars(self).items() if name == "format" or value != getattr(_BLANK, name)}


_BLANK = Notes()


class PlanPart(NamedTuple):
    """A part of a plan is a model's paradigm under a condition, a strategy, an intervention, or a reference."""

    model: str | None
    part: str
    condition: str | None = None

    @classmethod
    def of(cls, key: Mapping[str, Any]) -> "PlanPart":
        """Takes a shard's key. The texts and sentences that all parts share have the part ""."""
        names = (key[name] for name in ("part", "paradigm", "strategy", "intervention", "reference") if name in key)
        return cls(key.get("model"), next(names, ""), key.get("condition"))

    @property
    def as_named(self) -> "PlanPart":
        """A study file names a paradigm with its retest, and a strategy with its masked states."""
        return self._replace(part=self.part.removesuffix(RETEST if self.condition else MASKED if self.model else ""))


@dataclass(frozen=True)
class Model(Record):
    """The table `models` explains most of these fields. An imported model has only a family, and perhaps a step."""

    family: str
    id: str | None = None
    commit: str | None = None
    adapter: str | None = None
    step: int | None = None
    twin_of: str | None = None
    written_label: str | None = None
    """The label of a watched model as the study file has it, with `{date}` not filled in."""
    date: str | None = None
    backend: str | None = None
    is_served: bool = False
    dtype: str | None = None
    architecture: str | None = None
    n_parameters: int | None = None
    n_layers: int | None = None
    hidden_size: int | None = None


@dataclass(frozen=True)
class Verdict(Record):
    """A verdict says which shards of an earlier release enter no result, and what that was decided from."""

    withheld: dict[str, str] = field(default_factory=dict)
    """The reasons, by the shards' fingerprints."""
    traits: dict[str, Document] = field(default_factory=dict)
    chosen: Document = field(default_factory=dict)


@dataclass(frozen=True)
class Description(Record):
    """A study's description holds all that is known of it beside its shards.

    Everything derived depends on a field, unless its type names a later stage as the first that reads it.
    """

    name: Annotated[str, UNREAD]
    format: Annotated[int, UNREAD] = FORMAT
    file: Annotated[Document | None, UNREAD] = None
    """The `text` of the study file, and whether it `is_preset`."""

    # The settings that may change at any time, as the study file explains them.
    count_with: str = "repaired"
    language: str = "en"
    keep_case: bool = False
    non_answers: list[str] = field(default_factory=list)
    skip_repairs: list[str] = field(default_factory=list)
    boundary: Annotated[bool, "results"] = True
    """It stands under `[texts.surprisal]`."""
    reading_settings: Annotated[dict[str, Document] | None, "results"] = None
    """Each of the `[[readings]]` has some, which stand here under its name."""
    question: Annotated[str | None, "report"] = None
    main_figure: Annotated[str | None, "report"] = None
    compare_with: Annotated[str | None, "report"] = None
    analysis: Annotated[Document, "results"] = field(default_factory=dict)
    before_config: Annotated[Document | None, UNREAD] = None
    """Until the analysis under a `--config` file has ended, this keeps what those settings were before."""

    vocabulary: list[Document] = field(default_factory=list)
    vocabulary_source: Document | None = None
    """It is None if no study file gave a vocabulary, so that the imports do."""
    models: dict[str, Model] = field(default_factory=dict)
    revisions: Annotated[dict[str, Document], UNREAD] = field(default_factory=dict)
    """What each model's `id` and `revision` came to, under `models.LABEL` or `bert`."""
    prompts: list[Document] = field(default_factory=list)
    plan: dict[PlanPart, int] = field(default_factory=dict)
    """The size of each part that the study file names, or once named and has data of."""
    named: frozenset[PlanPart] | None = None
    """The parts that the study file names now, by written label. With no file, all data counts."""
    identity: Annotated[Document, UNREAD] = field(default_factory=dict)
    """The settings that every new shard must have."""

    lost: list[Document] = field(default_factory=list)
    """The `kind` and key of each import that was set aside as damaged, until it is imported again or removed."""

    # What data of earlier releases needs.
    upgrades: Annotated[dict[str, list[str]], UNREAD] = field(default_factory=dict)
    """The earlier and the present digest of the same files, by setting."""
    upgrade: Verdict | None = None
    kept_token_limits: Annotated[list[Document], UNREAD] = field(default_factory=list)
    """The models and paradigms whose default limit on an answer does not grow."""

    def read_up_to(self, stage: str) -> Document:
        """Returns the fields that this stage or an earlier one may read."""
        first = {each.name: getattr(each.type, "__metadata__", STAGES)[0] for each in fields(self)}
        values = self.document()
        return {name: values[name] for name in values if STAGES.index(first[name]) <= STAGES.index(stage)}

    def names(self, part: PlanPart) -> bool:
        """Says whether the study file names this part. A watched model is named with all of its dates."""
        if self.named is None or not part.part:
            return True
        model = self.models.get(part.model or "")
        return part.as_named._replace(model=(model and model.written_label) or part.model) in self.named

    @classmethod
    def of(cls, document: Document) -> Self:
        named, verdict = document.get("named"), document.get("upgrade")
        return replace(
            super().of(document),
            models={label: Model.of(model) for label, model in document["models"].items()},
            plan={PlanPart.of(row): row["planned"] for row in document["plan"]},
            named=None if named is None else frozenset(map(PlanPart.of, named)),
            upgrade=verdict and Verdict.of(verdict),
        )

    def document(self) -> Document:
        return super().document() | {
            "models": {label: self.models[label].document() for label in sorted(self.models)},
            "plan": [{**part._asdict(), "planned": self.plan[part]} for part in sorted(self.plan, key=str)],
            "named": None if self.named is None else [part._asdict() for part in sorted(self.named, key=str)],
            "upgrade": self.upgrade and self.upgrade.document(),
        }
