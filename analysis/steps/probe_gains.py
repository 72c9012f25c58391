"""What a layer tells of a text's label beyond the text's own tokens."""

from semlake.analysis.inputs.labels import Labelled, ProbeStep
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.gains import TokenBaseline
from semlake.analysis.stats.jackknife import clearly_above, combine
from semlake.analysis.stats.text_features import token_counts
from semlake.analysis.step import Curve, Points
from semlake.lake.schemas.columns import flag, integer, number, text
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
            flag("adds", "Whether the gain is above 0, by 95% intervals that hold for all layers at once."),
            integer("n_items", "The texts used."),
        )
    }

    def wants(self, states: States) -> bool:
        return not states.is_of_words and super().wants(states)

    def on_layer(self, layer: Layer) -> Points:
        baseline, kept = self._baseline(layer.states), self.plan(layer.states).kept
        return [(key, baseline.joined_by(layer.features(key["features"])[kept])) for key in self.kinds(layer.states)]

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        alone = self._baseline(states).alone
        key |= {"split": self.plan(states).strictest, "n_items": alone.n_words, "tokens_f1": alone.value}
        gains = [combine([joined, alone], [1, -1]) for joined in curve.values()]
        for layer, gain, adds in zip(curve, gains, clearly_above(gains, 0), strict=True):
            self.add("probe_gains", **key, layer=layer, f1=curve[layer].value, **gain.interval("gain"), adds=adds)

    @remembered
    def _baseline(self, states: States) -> TokenBaseline:
        plan = self.plan(states)
        tokens, split = token_counts(self.read(Labelled).bags(states))[plan.kept], plan.splits[plan.strictest]
        return TokenBaseline(tokens, plan.design.label.codes, split.folds, split.groupings)
