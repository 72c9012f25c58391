"""GDV and MDS, layer by layer, for one model's states of the texts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from semlake.analysis.stats.gdv import gdv_distances, gdv_scores
from semlake.analysis.stats.mds import mds
from semlake.analysis.stats.permutations import against_minimum
from semlake.analysis.steps.labellings import Labels
from semlake.analysis.steps.workspace import Workspace


class Separation:
    def __init__(self, work: Workspace, labels: Labels, items: Sequence[str], kept: np.ndarray, **key: Any) -> None:
        assert work.settings.separation
        self._work, self._settings, self._key = work, work.settings.separation, key
        self._kept = np.logical_and.reduce([kept, *map(labels.labelled, self._settings.labels)])
        self._items = np.array(items, dtype=object)[self._kept]
        self._plans = {label: labels.separation_plan(label, self._kept) for label in self._settings.labels}
        self._scores: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self._layout: np.ndarray | None = None

    def measure(self, layer: int, states: np.ndarray) -> None:
        points = states[self._kept]
        if not np.ptp(points, axis=0).any():
            for label in self._plans:
                self._add(label, layer, reason="every text has the same state")
            return
        distances = gdv_distances(points)
        for label, (design, labellings) in self._plans.items():
            self._scores[label][layer] = gdv_scores(distances, design.label, labellings)
        if self._settings.mds:
            self._layout = mds(points, self._layout)
            for item, (x, y) in zip(self._items, self._layout.tolist(), strict=True):
                self._work.add("mds", **self._key, layer=layer, item=item, x=x, y=y)

    def record(self) -> None:
        for label, by_layer in self._scores.items():
            scores = np.array(list(by_layer.values()))
            p_values = against_minimum(scores).p_values.tolist() if scores.shape[1] > 1 else [None] * len(scores)
            for layer, value, p_value in zip(by_layer, scores[:, 0].tolist(), p_values, strict=True):
                self._add(label, layer, gdv=value, p_value=p_value)

    def _add(self, label: str, layer: int, **found: Any) -> None:
        self._work.add("gdv", **self._key, label=label, layer=layer, n_items=len(self._items), **found)
