"""From the texts' columns and the study's settings to designs, folds and permutations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from semlake.analysis.settings import AnalysisSettings
from semlake.analysis.stats.design import Design, make_design
from semlake.analysis.stats.permutations import permute_labels, probe_permutations
from semlake.analysis.stats.splits import Fold, make_folds
from semlake.analysis.steps.checks import check_known

OPERATOR_SPLITS = {("content",): "loco", ("paraphrase",): "lopo", ("content", "paraphrase"): "both"}


class Split(NamedTuple):
    folds: list[Fold]
    labellings: np.ndarray
    """[labelling, item]: the true one, and on the tested split its permutations."""


class Labels:
    """The columns of the texts `names`, in that order. Columns are known by their lower-case names."""

    def __init__(self, items: pa.Table, settings: AnalysisSettings, names: Sequence[str]) -> None:
        rows = {row["item"]: dict(row["labels"]) for row in items.select(["item", "labels"]).to_pylist()}
        self._settings = settings
        self.columns = {
            column: np.array([rows[name][column] for name in names], dtype=object)
            for column in next(iter(rows.values()))
        }
        if probes := settings.probes:
            check_known("probes", [probes.label, *probes.held_out], self.columns, "texts' columns")
            check_known("probes.nested", probes.nested, probes.held_out, "held-out columns")
        if settings.separation:
            check_known("separation.labels", settings.separation.labels, self.columns, "texts' columns")

    def labelled(self, label: str) -> np.ndarray:
        """Texts with no value for the label are left out."""
        return np.not_equal(self.columns[label], None)  # type: ignore[call-overload]

    def probe_plan(self, kept: np.ndarray) -> tuple[Design, dict[str, Split]]:
        probes = self._settings.probes
        assert probes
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

    def separation_plan(self, label: str, kept: np.ndarray) -> tuple[Design, np.ndarray]:
        separation, probes = self._settings.separation, self._settings.probes
        assert separation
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
