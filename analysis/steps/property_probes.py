"""Probes for a number, such as concreteness: how well each layer predicts it for items that it was not fitted on."""

from functools import partial
from typing import NamedTuple

import numpy as np

from semlake.analysis.inputs.labels import Labelled, Labels, ProbeStep
from semlake.analysis.inputs.samples import SAMPLE, Basis, Sample, bases
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.continuous import cross_validated_r2
from semlake.analysis.stats.permutations import p_values, permuted_within
from semlake.analysis.stats.sampling import random_order
from semlake.analysis.stats.strings import numbered
from semlake.analysis.step import Curve, Points
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import number, texts
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, REASON, result
from semlake.lake.sealed import Document

N_FOLDS, N_FREQUENCY_BINS, LEAST_ITEMS = 5, 5, 10


class Plan(NamedTuple):
    kept: np.ndarray
    labellings: np.ndarray
    folds: np.ndarray
    baseline: dict[str, np.ndarray]


class PropertyProbes(ProbeStep):
    is_continuous = True
    tables = {
        "property_probes": result(
            "A layer as a predictor of a continuous label.",
            *AT_LAYER,
            LABEL,
            IS_MASKED,
            number(
                "r2", "R² of the pooled out-of-fold predictions. Below 0, the layer does worse than the label's mean."
            ),
            number("baseline_r2", "The same from the predictors in `baseline` alone."),
            texts("baseline", "Those of `n_tokens`, `length` and log `frequency` that are known."),
            number("p_value", "Against the best layer of labels that were permuted within frequency bins."),
            *SAMPLE[:-1],
            REASON,
        )
    }

    def on_layer(self, layer: Layer) -> Points:
        key = {"is_masked": False, **layer.states.key, "label": self.probes.label}
        for subset, basis in self._bases(layer.states).items():
            if not basis.plans:
                self.add("property_probes", **key, **basis.columns, layer=layer.number, reason=basis.reason)
            for plan in basis.plans:
                yield (
                    key | {"subset": subset},
                    cross_validated_r2(layer.vectors[plan.kept], plan.labellings, plan.folds),
                )

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        basis = self._bases(states)[key["subset"]]
        [plan] = basis.plans
        scores, sizes = np.array(list(curve.values())), np.column_stack(list(plan.baseline.values()))
        [baseline] = cross_validated_r2(sizes[plan.kept], plan.labellings[:1], plan.folds).tolist()
        key |= basis.columns | {"baseline_r2": baseline, "baseline": list(plan.baseline)}
        for layer, r2, p_value in zip(curve, scores[:, 0].tolist(), p_values(scores), strict=True):
            self.add("property_probes", **key, layer=layer, r2=r2, p_value=p_value)

    @remembered
    def _bases(self, states: States) -> dict[str | None, Basis[Plan]]:
        probes, labelled = self.probes, self.read(Labelled)
        labels, sizes = labelled.labels(states), labelled.sizes(states)
        sizes.pop(probes.label, None)
        numbers = labels.numbers(probes.label)
        usable = np.isfinite(numbers) & labelled.usable(states) & labels.labelled(probes.label, *probes.held_out)
        values = {row: float(numbers[row]) for row in np.flatnonzero(usable).tolist()}
        plan = partial(self._plan, labels, sizes or {"length": np.zeros(len(numbers))})
        return bases(values, labels.shown, labels.columns, probes.by, plan, is_continuous=True)

    def _plan(self, labels: Labels, sizes: dict[str, np.ndarray], sample: Sample) -> Plan:
        probes, kept, values = self.probes, sample.rows, np.array(sample.values)
        if len(kept) < LEAST_ITEMS or not np.ptp(values):
            raise SemlakeError(f"the label does not vary over at least {LEAST_ITEMS} items")
        groups, held_out = np.arange(len(kept)), labels.varying(probes.held_out, sample)
        for column in held_out:
            groups = numbered(list(map(str, labels.columns[column][kept])))[1]
        if not groups.any():
            raise SemlakeError(f"{held_out[0]} has one value, so nothing is left to train on")
        order = random_order(groups.max() + 1).argsort()
        folds = order[groups] % (probes.max_folds if held_out else N_FOLDS)
        bins = np.zeros(len(folds), np.int64)
        if "frequency" in sizes:
            frequency = sizes["frequency"][kept]
            bins = np.searchsorted(np.quantile(frequency, np.arange(1, N_FREQUENCY_BINS) / N_FREQUENCY_BINS), frequency)
        # Items of one group may resemble each other, so their labels stay within it.
        bins = bins + N_FREQUENCY_BINS * groups * bool(held_out)
        return Plan(kept, permuted_within(values, bins, probes.permutations), folds, sizes)
