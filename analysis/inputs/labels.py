"""From the texts' columns and the study's settings to designs, folds and permutations."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from semlake.analysis.layers import States
from semlake.analysis.stats.design import Design, make_design
from semlake.analysis.stats.permutations import permute_labels, probe_permutations
from semlake.analysis.stats.splits import Fold, make_folds
from semlake.analysis.step import Input
from semlake.lake.settings import Section

OPERATOR_SPLITS = {("content",): "loco", ("paraphrase",): "lopo", ("content", "paraphrase"): "both"}


Column = Annotated[str, AfterValidator(lambda name: name.strip().lower())]


class ProbeSettings(Section):
    label: Column
    """The column of the texts to predict."""
    held_out: list[Column] = Field([], max_length=3)
    """Group columns. Each gives a split that leaves one group out, and together they give one more."""
    nested: list[Column] = []
    """The held-out columns that are nested in the label: one value under two classes is two groups."""
    classifiers: list[Literal["centroid", "logistic"]] = Field(["centroid", "logistic"], min_length=1)
    """Nearest centroid, and class-balanced logistic regression."""
    features: list[Literal["deltas", "states"]] = Field(["deltas"], min_length=1)
    """Of generated tokens: the steps between their states, or their mean. Other strategies use `states`."""
    rank: list[PositiveInt] = []
    """Also fit probes confined to this many directions between the training centroids."""
    permutations: NonNegativeInt = 199
    """Of the labels, for the p-values."""
    tested: list[Literal["centroid", "logistic"]] = ["centroid", "logistic"]
    """The classifiers that get the permutation test. With thousands of texts, `logistic` takes hours."""
    max_folds: int = Field(20, ge=2)
    """A column with more groups has them bundled."""


class SeparationSettings(Section):
    labels: list[Column] = Field(min_length=1)
    """The columns to compute the GDV for. Each is permuted within the others."""
    permutations: NonNegativeInt = 999
    """For the p-values."""
    mds: bool = True
    """Whether to lay the texts out in two dimensions."""


class Split(NamedTuple):
    folds: list[Fold]
    labellings: np.ndarray
    """[labelling, item]: the true one, and on the tested split its permutations."""


class Labels:
    """The columns of the texts `names`, in that order. Columns are known by their lower-case names."""

    def __init__(self, items: pa.Table, names: Sequence[str] | None = None) -> None:
        """By default the texts that are not blank."""
        rows = {row["item"]: dict(row["labels"]) for row in items.to_pylist() if row["text"].strip()}
        names = list(rows) if names is None else names
        self.columns = {
            column: np.array([rows[name][column] for name in names], dtype=object)
            for column in next(iter(rows.values()))
        }

    def labelled(self, label: str) -> np.ndarray:
        """Texts with no value for the label are left out."""
        return np.not_equal(self.columns[label], None)  # type: ignore[call-overload]

    def probe_plan(self, probes: ProbeSettings, kept: np.ndarray) -> tuple[Design, dict[str, Split]]:
        design = self._design(probes.label, probes.held_out, probes.nested, kept)
        held_out = [(), *((column,) for column in probes.held_out), tuple(probes.held_out)]
        splits = {
            self._name(columns): Split(
                make_folds(design, columns, max_folds=probes.max_folds), design.label.codes[None]
            )
            for columns in dict.fromkeys(held_out)
        }
        if probes.permutations and probes.tested:
            test = probe_permutations(design, probes.permutations, max_folds=probes.max_folds)
            splits[self._name(test.held_out)] = Split(test.folds, test.labellings)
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


class Texts(Input):
    """The labels and the answers behind each model's states."""

    reads = ("items", "encodings")

    def labels(self, states: States) -> Labels:
        return states.remember(Labels, lambda: Labels(self.read("items")[0].read(), states.stored.items))

    def answers(self, states: States) -> list[list[int]] | None:
        if states.strategy != "generated":
            return None
        wanted = {"model": states.model, "strategy": states.strategy}.items()
        return (
            next(shard for shard in self.read("encodings") if wanted <= shard.key.items())
            .read()["output_ids"]
            .to_pylist()
        )

    def usable(self, states: States) -> np.ndarray:
        """A step needs two tokens. Every kind of feature uses the same texts, so that they can be compared."""
        answers = self.answers(states)
        return (
            np.ones(len(states.stored.items), bool)
            if answers is None
            else np.array([len(each) >= 2 for each in answers])
        )
