"""From the texts' columns and the study's settings to designs, folds and permutations."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import regex
from pydantic import Field, NonNegativeInt, PositiveInt

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.properties import Properties
from semlake.analysis.layers import States
from semlake.analysis.stats.design import Design, make_design
from semlake.analysis.stats.permutations import permute_labels, probe_permutations
from semlake.analysis.stats.splits import Fold, groupings, make_folds
from semlake.analysis.step import Input, Step
from semlake.lake.errors import SemlakeError
from semlake.lake.settings import Column, Section

OPERATOR_SPLITS = {("content",): "loco", ("paraphrase",): "lopo", ("content", "paraphrase"): "both"}
TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|\S")
"""A word or a sign. Scripts without spaces go by their characters."""


class ProbeSettings(Section):
    label: Column
    """What the probe predicts from a layer: a column of the texts, a property of the words, or a paradigm that rates
    words."""
    continuous: bool = False
    """Whether the label is a number, which a ridge regression then predicts, and not a class."""
    held_out: list[Column] = Field([], max_length=3)
    """Columns that group the texts, such as their topic. For each, the probe is tested on groups that it was not
    trained on. With several, one more test holds out all of them at once."""
    nested: list[Column] = []
    """The `held_out` columns whose groups each belong to one class. Paraphrase 1 of one instruction, for example, has
    nothing to do with paraphrase 1 of another."""
    classifiers: list[Literal["centroid", "logistic"]] = Field(["centroid", "logistic"], min_length=1)
    """The kinds of probe. `centroid` picks the class whose mean state is nearest, and `logistic` is a class-balanced
    logistic regression."""
    features: list[Literal["deltas", "states"]] = Field(["deltas"], min_length=1)
    """What a probe reads of a generated answer: `deltas`, the steps from each token's state to the next, or `states`,
    their mean. Other strategies always use `states`."""
    rank: list[PositiveInt] = []
    """Also fit probes that may use only this many directions between the classes' mean states, to see how few are
    needed."""
    permutations: NonNegativeInt = 199
    """How often the labels are shuffled for the probes' p-values."""
    tested: list[Literal["centroid", "logistic"]] = ["centroid", "logistic"]
    """The kinds of probe that get a p-value. With thousands of texts, that takes hours for `logistic`."""
    max_folds: int = Field(20, ge=2)
    """The most times that a probe is fitted for one `held_out` column. If the column has more groups, several are held
    out together."""


class SeparationSettings(Section):
    labels: list[Column] = Field(min_length=1)
    """The columns whose classes are measured by the generalised discrimination value (GDV), which says how far apart
    they lie in a layer."""
    permutations: NonNegativeInt = 999
    """How often each label is shuffled, within the classes of the others, for the p-values."""
    mds: bool = True
    """Whether to draw a map of the texts at each layer, by multidimensional scaling."""


class Split(NamedTuple):
    folds: list[Fold]
    labellings: np.ndarray
    """[labelling, item]: the true one, and on the tested split its permutations."""
    groupings: list[np.ndarray]
    """What its intervals leave out in turn."""


class ProbePlan(NamedTuple):
    kept: np.ndarray
    """The mask of the items that are usable and have the label."""
    design: Design
    splits: dict[str, Split]

    @property
    def strictest(self) -> str:
        """The split that is tested against permuted labels, or else the one that holds out the most."""
        return next((name for name, split in self.splits.items() if len(split.labellings) > 1), [*self.splits][-1])


class Labels:
    """The columns of some texts or words, by their lower-case names."""

    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.columns = {name: np.array(values, dtype=object) for name, values in columns.items()}

    @classmethod
    def of_texts(cls, items: pa.Table, names: Sequence[str] | None = None) -> "Labels":
        """By default of those that are not blank."""
        rows = {row["item"]: dict(row["labels"]) for row in items.to_pylist() if names or row["text"].strip()}
        return cls({column: [rows[name][column] for name in names or rows] for column in next(iter(rows.values()))})

    def labelled(self, label: str) -> np.ndarray:
        """Texts with no value for the label are left out."""
        return np.not_equal(self.columns[label], None)  # type: ignore[call-overload]

    def numbers(self, label: str) -> np.ndarray:
        """NaN where there is none."""
        try:
            values = np.array(self.columns[label], dtype=float)
        except ValueError as error:
            raise SemlakeError(f"The label {label!r} is to be continuous, and is not all numbers: {error}.") from None
        return np.where(np.isfinite(values), values, np.nan)

    def probe_plan(self, probes: ProbeSettings, kept: np.ndarray) -> tuple[Design, dict[str, Split]]:
        design = self._design(probes.label, probes.held_out, probes.nested, kept)
        held_out = [(), *((column,) for column in probes.held_out), tuple(probes.held_out)]
        splits = {
            self._name(columns): Split(
                make_folds(design, columns, max_folds=probes.max_folds),
                design.label.codes[None],
                groupings(design, columns),
            )
            for columns in dict.fromkeys(held_out)
        }
        if probes.permutations and probes.tested:
            test = probe_permutations(design, probes.permutations, max_folds=probes.max_folds)
            splits[self._name(test.held_out)] = Split(test.folds, test.labellings, groupings(design, test.held_out))
        return design, splits

    def separation_plan(
        self, separation: SeparationSettings, probes: ProbeSettings | None, label: str, kept: np.ndarray
    ) -> tuple[Design, np.ndarray]:
        groups, nested = [column for column in separation.labels if column != label], []
        if probes and probes.label == label:
            groups, nested = [*groups, *probes.held_out], probes.nested
        design = self._design(label, groups, nested, kept)
        return design, permute_labels(design, separation.permutations)

    def _design(self, label: str, groups: Sequence[str], nested: Sequence[str], kept: np.ndarray) -> Design:
        columns = {column: self.columns[column][kept] for column in groups}
        return make_design(self.columns[label][kept], columns, nested, name=label)

    def _name(self, held_out: Sequence[str]) -> str:
        columns = tuple(sorted(held_out))
        named = OPERATOR_SPLITS.get(columns) if "operator" in self.columns else None
        return named or "+".join(columns) or "stratified"


class Labelled(Input):
    """The labels and the answers behind each model's states."""

    reads = ("items", "encodings", Properties)

    def labels(self, states: States) -> Labels:
        def make() -> Labels:
            if states.kind == "text states":
                return Labels.of_texts(self.read("items")[0].read(), states.stored.items)
            known, places = (
                self.read(Properties).of(states.model),
                [self.work.places.get(word) for word in states.stored.items],
            )
            return Labels(
                {name: [None if place is None else values[place] for place in places] for name, values in known.items()}
            )

        return states.remember(Labels, make)

    def sizes(self, states: States) -> dict[str, np.ndarray]:
        """What a probe must beat: each item's `length`, and where they are known its `n_tokens` and `frequency`."""
        names = states.stored.items
        if states.kind == "word states":
            frequency = np.array(self.labels(states).columns.get("frequency", [None]), dtype=float)
            found = {"n_tokens": states.shard.notes.get("n_tokens"), "length": list(map(len, names))}
            found["frequency"] = (
                np.log1p(np.nan_to_num(frequency, nan=np.nanmin(frequency))) if np.isfinite(frequency).any() else None
            )
        else:
            texts = {row["item"]: row["text"] for row in self.read("items")[0].read().to_pylist()}
            encodings = self._encodings(states)
            counts = {row["item"]: row["n_tokens"] for row in (encodings.to_pylist() if encodings else ())}
            found = {
                "n_tokens": [counts[name] for name in names] if counts else None,
                "length": [len(texts[name]) for name in names],
            }
        return {name: np.array(values, dtype=float) for name, values in found.items() if values is not None}

    def _encodings(self, states: States) -> pa.Table | None:
        wanted = {"model": states.model, "strategy": states.strategy}.items()
        return next((shard.read() for shard in self.read("encodings") if wanted <= shard.key.items()), None)

    def answers(self, states: States) -> list[list[int]] | None:
        encodings = self._encodings(states) if states.strategy == "generated" else None
        return encodings and encodings["output_ids"].to_pylist()

    def bags(self, states: States) -> list[list[int]] | list[list[str]]:
        """What each text shows with no layer: the tokens that were generated, or else its own words."""
        if answers := self.answers(states):
            return answers
        rows = {row["item"]: row for row in self.read("items")[0].read().to_pylist()}
        shown = ("text",) if states.key["is_masked"] else ("text", "instruction")
        texts = (" ".join(rows[item][part] or "" for part in shown) for item in states.stored.items)
        return [TOKEN.findall(text.lower()) for text in texts]

    def usable(self, states: States) -> np.ndarray:
        """A step needs two tokens. Every kind of feature uses the same texts, so that they can be compared."""
        answers = self.answers(states)
        return (
            np.ones(len(states.stored.items), bool)
            if answers is None
            else np.array([len(each) >= 2 for each in answers])
        )


class ProbeStep(Step):
    """A step that `[analysis.probes]` sets: on the states of texts or of words, whichever have the label."""

    reads: ClassVar[tuple[Any, ...]] = ("text states", "word states", Labelled)
    is_continuous: ClassVar[bool]

    class Settings(Section):
        probes: ProbeSettings | None = None
        """Trains a small predictor, a probe, to read a label of the texts or a property of the words from each
        layer."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        if not (probes := settings.probes) or probes.continuous != cls.is_continuous:
            return
        if not facts.has_text_states and not facts.has_word_states:
            raise SemlakeError(
                "[analysis.probes] needs hidden states, and the study has none. Add [states] strategies."
            )
        of_texts = Labels.of_texts(facts.items) if facts.items and facts.has_text_states else Labels({})
        check_known("probes.nested", probes.nested, probes.held_out, "held-out columns")
        if facts.has_word_states and probes.label not in of_texts.columns:
            check_known("probes", [probes.label, *probes.held_out], facts.properties, "words' properties")
            return
        check_known("probes", [probes.label, *probes.held_out], of_texts.columns, "texts' columns")
        if probes.continuous:
            of_texts.numbers(probes.label)
        else:
            of_texts.probe_plan(probes, of_texts.labelled(probes.label))

    def wants(self, states: States) -> bool:
        probes = self.settings.probes
        return bool(
            probes
            and probes.continuous == self.is_continuous
            and probes.label in self.read(Labelled).labels(states).columns
        )

    def layers(self, states: States) -> Sequence[int]:
        return states.stored.layers

    def feature_kinds(self, states: States) -> list[str]:
        assert self.settings.probes
        return list(dict.fromkeys(self.settings.probes.features)) if states.strategy == "generated" else ["states"]

    def plan(self, states: States) -> ProbePlan:
        """For a label that has classes."""

        def make() -> ProbePlan:
            assert self.settings.probes
            labels = self.read(Labelled).labels(states)
            kept = self.read(Labelled).usable(states) & labels.labelled(self.settings.probes.label)
            return ProbePlan(kept, *labels.probe_plan(self.settings.probes, kept))

        return states.remember(ProbePlan, make)
