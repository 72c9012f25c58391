"""What a layer tells of a text's label beyond the text's own tokens."""

from functools import cache

import numpy as np

from semlake.analysis.inputs.labels import Labelled, ProbePlan, ProbeStep, strictest
from semlake.analysis.inputs.samples import SAMPLE
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.gains import TokenBaseline, gain_over
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.text_features import token_counts
from semlake.analysis.stats.within import mean_estimate
from semlake.analysis.step import Curve, Points
from semlake.lake.schemas.columns import flag, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, interval, result
from semlake.lake.sealed import Document

SIGNIFICANT = 0.05


class ProbeGains(ProbeStep):
    tables = {
        "probe_gains": result(
            "A layer beside the bag of tokens, which is how often each token occurs in a text or in its answer.",
            *AT_LAYER,
            LABEL,
            IS_MASKED,
            text("features", "`deltas` or `states`."),
            text("split", "The split that `probes` tests, or else the one that holds out the most."),
            number("tokens_f1", "The macro-F1 of a ridge classifier on the bag of tokens alone."),
            number("f1", "That of the same classifier on the tokens and the layer."),
            number("gain", "`f1` less `tokens_f1`."),
            *interval("gain", "held-out group"),
            number("p_value", "Of the two-sided t test that goes with the interval, for this layer alone."),
            flag("adds", "Whether the gain is above 0, once Benjamini and Hochberg's method allows for the layers."),
            *SAMPLE,
        )
    }

    def wants(self, states: States) -> bool:
        return not states.is_of_words and super().wants(states) and any(self._bags(states))

    def on_layer(self, layer: Layer) -> Points:
        @cache
        def joined(plan: ProbePlan, split: str, features: str) -> Estimate:
            return self._baseline(layer.states, plan, split).joined_by(layer.features(features)[plan.kept])

        for subset, basis in self.bases(layer.states).items():
            for key in self.kinds(layer.states) if basis.plans else ():
                split = strictest(basis.plans)
                estimates = [joined(plan, split, key["features"]) for plan in basis.plans]
                yield key | {"subset": subset, "split": split}, mean_estimate(estimates)

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        from scipy.stats import false_discovery_control

        basis = self.bases(states)[key["subset"]]
        alone = mean_estimate([self._baseline(states, plan, key["split"]).alone for plan in basis.plans])
        key |= basis.columns | {"tokens_f1": alone.value}
        gains, p_values = zip(*(gain_over(alone, joined) for joined in curve.values()), strict=True)
        adjusted = np.atleast_1d(false_discovery_control([1 if p is None else p for p in p_values]))
        for layer, gain, p_value, q in zip(curve, gains, p_values, adjusted.tolist(), strict=True):
            tested = {"p_value": p_value, "adds": q <= SIGNIFICANT and gain.value > 0}
            self.add("probe_gains", **key, layer=layer, f1=curve[layer].value, **gain.interval("gain"), **tested)

    @remembered
    def _bags(self, states: States) -> list:
        return self.read(Labelled).bags(states)

    @remembered
    def _baseline(self, states: States, plan: ProbePlan, split: str) -> TokenBaseline:
        tokens, (folds, _, groupings) = token_counts([self._bags(states)[row] for row in plan.kept]), plan.splits[split]
        return TokenBaseline(tokens, plan.design.label.codes, folds, groupings)
