"""Probes: how well a class of the texts or words can be read from each layer."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from semlake.analysis.inputs.labels import Labelled, ProbeStep
from semlake.analysis.layers import States
from semlake.analysis.stats.permutations import against_maximum
from semlake.analysis.stats.probes import confusion, macro_f1, predict
from semlake.analysis.stats.text_features import delta_features, mean_features, stability, token_counts
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import integer, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, REASON, result

FEATURES = {"deltas": delta_features, "states": mean_features}
PROBE = (
    *AT_LAYER,
    LABEL,
    text("features", "`deltas`, `states`, or `tokens` for the bag-of-tokens control, which has no layer."),
    integer("rank", "The directions that the probe is confined to. Null if it is not."),
    text("probe", "`centroid` or `logistic`."),
    text("split", "`stratified`, `loco`, `lopo`, `both`, or the held-out columns' names."),
    IS_MASKED,
)


class Probes(ProbeStep):
    is_continuous = False
    tables = {
        "probes": result(
            "A probe at a layer.",
            *PROBE,
            number("f1", "Macro-F1 of the pooled out-of-fold predictions."),
            number("chance", "One over the number of classes."),
            number("p_value", "Against the permutations' maximum over layers. Null on untested splits."),
            number("null_f1", "The 95th percentile of that maximum."),
            integer("n_items", "The texts used."),
            REASON,
        ),
        "confusion": result(
            "A cell of a probe's confusion matrix, at its best layer.",
            *PROBE,
            text("actual", "The true class."),
            text("predicted", "The probe's answer."),
            integer("n", "The texts."),
        ),
        "stability": result(
            "A class at a layer.",
            *AT_LAYER,
            LABEL,
            text("features", "`deltas` or `states`."),
            IS_MASKED,
            text("class", "A value of the label."),
            number("stability", "The mean cosine between its centroids in different groups."),
            REASON,
        ),
    }

    def on_layer(self, layer: Any) -> Any:
        probing = self._probing(layer.states)
        if layer.states.strategy != "generated":
            return {"states": probing.probe("states", layer.number, layer.vectors)}
        return {
            kind: probing.probe(kind, layer.number, FEATURES[kind](layer.tokens)) for kind in probing.settings.features
        }

    def after_layers(self, states: States, by_layer: dict[int, Any]) -> None:
        probing = self._probing(states)
        for kind in next(iter(by_layer.values())):
            probing.record(kind, {layer: found[kind] for layer, found in by_layer.items()})
        if not states.key.get("is_masked") and (answers := self.read(Labelled).answers(states)):
            probing.record("tokens", {None: probing.probe("tokens", None, token_counts(answers))})

    def _probing(self, states: States) -> "Probing":
        return states.remember(Probing, lambda: Probing(self, states))


class Probing:
    """Of one model's states under one strategy."""

    def __init__(self, step: Probes, states: States) -> None:
        assert step.settings.probes
        self._add, self.settings, labels = step.add, step.settings.probes, step.read(Labelled).labels(states)
        self._kept = step.read(Labelled).usable(states) & labels.labelled(self.settings.label)
        self._design, self._splits = labels.probe_plan(self.settings, self._kept)
        self._key = {"is_masked": False, **states.key, "label": self.settings.label}
        self._size = {"chance": 1 / len(self._design.label.values), "n_items": int(self._kept.sum())}
        kinds = itertools.product([None, *self.settings.rank], self.settings.classifiers, self._splits)
        self._probes: list[dict[str, Any]] = [
            dict(zip(("rank", "probe", "split"), each, strict=True)) for each in kinds
        ]

    def probe(self, kind: str, layer: int | None, features: np.ndarray) -> list[Any]:
        """For each probe, the F1 of each labelling and the true one's confusions, or None."""
        features, key, found = features[self._kept], {**self._key, "features": kind, "layer": layer}, list[Any]()
        for each in self._probes:
            folds, labellings = self._splits[each["split"]]
            labellings = labellings if each["probe"] in self.settings.tested else labellings[:1]
            try:
                counts = confusion(labellings, predict(features, labellings, folds, each["probe"], each["rank"]))
                found.append((macro_f1(counts), counts[0]))
            except SemlakeError as error:
                self._add("probes", **key, **each, **self._size, reason=str(error))
                found.append(None)
        crossed = [column for name, column in self._design.groups.items() if name not in self._design.nested]
        if layer is not None and crossed:
            classes = np.array(self._design.label.values)[self._design.label.codes]
            for name, value in stability(features, classes, crossed[0].codes).items():
                reason = "it occurs in one group only" if value is None else None
                self._add("stability", **key, **{"class": name}, stability=value, reason=reason)
        return found

    def record(self, kind: str, by_layer: Mapping[Any, list[Any]]) -> None:
        """A p-value needs every layer, since it is against the permutations' best."""
        classes = self._design.label.values
        for place, each in enumerate(self._probes):
            if not (fitted := {layer: found[place] for layer, found in by_layer.items() if found[place]}):
                continue
            key, scores = {**self._key, **each, "features": kind}, np.array([f1 for f1, _ in fitted.values()])
            test = against_maximum(scores) if scores.shape[1] > 1 else None
            for row, layer in enumerate(fitted):
                tested = {"p_value": float(test.p_values[row]), "null_f1": test.threshold} if test else {}
                self._add("probes", **key, **self._size, layer=layer, f1=float(scores[row, 0]), **tested)
            best = list(fitted)[scores[:, 0].argmax()]
            for (actual, predicted), n in np.ndenumerate(fitted[best][1]):
                self._add(
                    "confusion", **key, layer=best, actual=classes[actual], predicted=classes[predicted], n=int(n)
                )
