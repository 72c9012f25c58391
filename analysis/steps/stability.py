"""Whether a class points the same way in different groups of texts, such as an operator under different contents."""

from typing import Any

import numpy as np

from semlake.analysis.inputs.labels import ProbePlan, ProbeStep
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.permutations import null_band, p_values
from semlake.analysis.stats.text_features import centered_stability, stability
from semlake.analysis.step import Curve, Points
from semlake.lake.schemas.columns import number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, REASON, result
from semlake.lake.sealed import Document


class Stability(ProbeStep):
    tables = {
        "stability": result(
            "A class at a layer.",
            *AT_LAYER,
            LABEL,
            text("features", "`deltas` or `states`."),
            IS_MASKED,
            text("class", "A value of the label."),
            number(
                "stability", "The mean cosine between its centroids in different groups. It is high for any labels."
            ),
            number("centered_stability", "The same once each group's mean is subtracted. This is the one to read."),
            number("null_low", "The 2.5th percentile of `centered_stability` at this layer under permuted labels."),
            number("null_high", "Its 97.5th percentile."),
            number("p_value", "Of `centered_stability`, against the permutations' best class and layer."),
            REASON,
        )
    }

    def wants(self, states: States) -> bool:
        return super().wants(states) and len(self.bases(states)[None].plans) == 1 and self._groups(states) is not None

    def on_layer(self, layer: Layer) -> Points:
        plan, groups = self._plan(layer.states), self._groups(layer.states)
        classes = np.array(plan.design.label.values, object)[plan.design.label.codes]
        for key in self.kinds(layer.states):
            features = layer.features(key["features"])[plan.kept]
            centered = centered_stability(features, plan.splits[plan.strictest].labellings, groups)
            yield key, [list(stability(features, classes, groups).values()), centered]

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        classes = self._plan(states).design.label.values
        scores = np.array([centered.T for _, centered in curve.values()])  # [layer, class, labelling]
        tested = p_values(np.nan_to_num(scores, nan=-1).reshape(-1, scores.shape[2]))
        for ((row, place), centered), p_value in zip(np.ndenumerate(scores[..., 0]), tested, strict=True):
            layer, null = list(curve)[row], scores[row, :, 1:][np.isfinite(scores[row, :, 1:])]
            found = {"class": classes[place], "stability": curve[layer][0][place]}
            if np.isnan(centered):
                found["reason"] = "it differs from the other classes in fewer than two groups"
            else:
                found["centered_stability"] = float(centered)
                found |= {**null_band(null), "p_value": p_value} if len(null) else {}
            self.add("stability", **key, layer=layer, **found)

    def _plan(self, states: States) -> ProbePlan:
        return self.bases(states)[None].plans[0]

    def _groups(self, states: States) -> Any:
        """Returns the groups of the first column that is crossed with the label, if there is one."""
        design = self._plan(states).design
        return next((column.codes for name, column in design.groups.items() if name not in design.nested), None)
