"""What a layer tells of a text's label beyond the text's own tokens."""

from functools import cache

from semlake.analysis.inputs.labels import Labelled, ProbePlan, ProbeStep, strictest
from semlake.analysis.inputs.samples import SAMPLE
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.gains import TokenBaseline
from semlake.analysis.stats.jackknife import Estimate, clearly_above, combine
from semlake.analysis.stats.text_features import token_counts
from semlake.analysis.stats.within import mean_estimate
from semlake.analysis.step import Curve, Points
from semlake.lake.schemas.columns import flag, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, interval, result
from semlake.lake.sealed import Document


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
            flag(
                "adds",
                "Whether the gain is above 0, by 95% intervals that hold for all layers at once, and in a subset for "
                "all subsets too.",
            ),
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
        bases = self.bases(states)
        basis = bases[key["subset"]]
        alone = mean_estimate([self._baseline(states, plan, key["split"]).alone for plan in basis.plans])
        key |= basis.columns | {"tokens_f1": alone.value}
        gains = [combine([joined, alone], [1, -1]) for joined in curve.values()]
        n_tests = len(curve) * sum(bool(each.plans) for name, each in bases.items() if name is not None)
        are_adding = clearly_above(gains, 0) if key["subset"] is None else [_is_clear(each, n_tests) for each in gains]
        for layer, gain, adds in zip(curve, gains, are_adding, strict=True):
            self.add("probe_gains", **key, layer=layer, f1=curve[layer].value, **gain.interval("gain"), adds=adds)

    @remembered
    def _bags(self, states: States) -> list:
        return self.read(Labelled).bags(states)

    @remembered
    def _baseline(self, states: States, plan: ProbePlan, split: str) -> TokenBaseline:
        tokens, (folds, _, groupings) = token_counts([self._bags(states)[row] for row in plan.kept]), plan.splits[split]
        return TokenBaseline(tokens, plan.design.label.codes, folds, groupings)


def _is_clear(gain: Estimate, n_tests: int) -> bool:
    """Says whether the gain is above 0 by an interval that Bonferroni's rule has widened for so many tests."""
    from scipy import special

    if gain.value is None or gain.deviations is None:
        return False
    error = max(float(gain.deviations @ gain.deviations) ** 0.5, 1e-9)
    return bool(gain.value > special.stdtrit(gain.freedom, 1 - 0.025 / n_tests) * error)
