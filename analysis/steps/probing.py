"""Probes of one label, layer by layer, for one model's states of the texts."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from semlake.analysis.stats.permutations import against_maximum
from semlake.analysis.stats.probes import confusion, macro_f1, predict
from semlake.analysis.stats.text_features import stability
from semlake.analysis.steps.labellings import Labels
from semlake.analysis.steps.workspace import Workspace
from semlake.lake.errors import SemlakeError

Setting = tuple[int | None, str, str]
"""Rank, probe and split."""


class Probing:
    """One kind of features of the texts in the mask `kept`. `key` holds the columns of its rows."""

    def __init__(self, work: Workspace, labels: Labels, kept: np.ndarray, **key: Any) -> None:
        assert work.settings.probes
        self._work, self._settings = work, work.settings.probes
        self._kept = kept & labels.labelled(self._settings.label)
        self._design, self._splits = labels.probe_plan(self._kept)
        self._key = {**key, "label": self._settings.label}
        self._scores: dict[Setting, dict[int | None, np.ndarray]] = defaultdict(dict)
        self._confusions: dict[Setting, dict[int | None, np.ndarray]] = defaultdict(dict)

    def probe(self, layer: int | None, features: np.ndarray) -> None:
        settings, features = self._settings, features[self._kept]
        for setting in itertools.product([None, *settings.rank], settings.classifiers, self._splits):
            rank, kind, split = setting
            folds, labellings = self._splits[split]
            labellings = labellings if kind in settings.tested else labellings[:1]
            try:
                counts = confusion(labellings, predict(features, labellings, folds, kind, rank))
            except SemlakeError as error:
                self._add(setting, layer, reason=str(error))
            else:
                self._scores[setting][layer], self._confusions[setting][layer] = macro_f1(counts), counts[0]
        crossed = [column for name, column in self._design.groups.items() if name not in self._design.nested]
        if layer is not None and crossed:
            classes = np.array(self._design.label.values)[self._design.label.codes]
            for name, value in stability(features, classes, crossed[0].codes).items():
                reason = "it occurs in one group only" if value is None else None
                self._work.add("stability", **self._key, **{"class": name}, layer=layer, stability=value, reason=reason)

    def record(self) -> None:
        """A p-value needs every layer, since it is against the permutations' best."""
        classes = self._design.label.values
        for setting, by_layer in self._scores.items():
            scores = np.array(list(by_layer.values()))
            test = against_maximum(scores) if scores.shape[1] > 1 else None
            for row, layer in enumerate(by_layer):
                tested = {"p_value": float(test.p_values[row]), "null_f1": test.threshold} if test else {}
                self._add(setting, layer, f1=float(scores[row, 0]), **tested)
            best = list(by_layer)[scores[:, 0].argmax()]
            for (actual, predicted), n in np.ndenumerate(self._confusions[setting][best]):
                cell = {"actual": classes[actual], "predicted": classes[predicted], "n": int(n)}
                self._work.add("confusion", **self._columns(setting, best), **cell)

    def _add(self, setting: Setting, layer: int | None, **found: Any) -> None:
        size = {"chance": 1 / len(self._design.label.values), "n_items": int(self._kept.sum())}
        self._work.add("probes", **self._columns(setting, layer), **size, **found)

    def _columns(self, setting: Setting, layer: int | None) -> dict[str, Any]:
        return {**self._key, **dict(zip(("rank", "probe", "split"), setting, strict=True)), "layer": layer}
