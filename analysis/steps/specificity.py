"""Is it this model's behaviour that matches its states, or would any model's do?"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from semlake.analysis.inputs.behavior import Behavior, Behaviors, Series
from semlake.analysis.inputs.consensus import Consensus
from semlake.analysis.inputs.ridges import Ridges, gain
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate, partial_correlation
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import CONDITION, PARADIGM, STRATEGY, integer, number, text
from semlake.lake.schemas.results import N_WORDS, REASON, RSA, interval, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class Specificity(Step):
    reads = ("states", Behaviors, Consensus, Ridges)
    crosses_models = True
    tables = {
        "specificity": result(
            "One model's behaviour against one model's states, as a mean over layers.",
            text("model", "The model whose states are used."),
            text("behavior_model", "The model whose behaviour is used."),
            STRATEGY,
            PARADIGM,
            CONDITION,
            *RSA,
            number("delta_r2", "What this behaviour adds to the centred ridge's baseline."),
            number("partial_r", "Of own behaviour, given the consensus. Descriptive: noise alone raises it."),
        ),
        "specificity_advantage": result(
            "How much better behaviour fits its own model's states than other models'.",
            STRATEGY,
            PARADIGM,
            CONDITION,
            number("advantage", "Mean diagonal less mean off-diagonal r, row and column means removed."),
            *interval("advantage"),
            number("delta_r2_own", "The mean ΔR² of a model's own behaviour."),
            number("delta_r2_other", "The same with another model's behaviour in its place."),
            integer("n_models", "The models with both behaviour and states."),
            N_WORDS,
            REASON,
        ),
    }

    class Settings(Section):
        specificity: bool = True
        """Whether to set every model's behaviour against every model's states."""

    settings: Settings

    def start(self) -> None:
        self._cells = defaultdict[tuple[str, ...], dict[tuple[str, str], tuple[Estimate, float | None]]](dict)

    def wants(self, states: States) -> bool:
        return self.settings.specificity and super().wants(states) and bool(self._behaviors(states))

    def on_layer(self, layer: Layer) -> Points:
        for each in self._behaviors(layer.states):
            key = each.key | layer.states.key | {"behavior_model": each.series.model}
            yield key, (layer.rsa(each.ppmi), self._partial(layer, each), [*self._gains(layer, each.series)])

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        found, sound = states.mean({layer: each[0] for layer, each in curve.items()}), states.sound(curve).values()
        added = _mean([each for _, _, seeds in sound for each in seeds if each is not None])
        cells = self._cells[states.strategy, key["paradigm"], key["condition"]]
        cells[key["behavior_model"], states.model] = found, added
        partial = _mean([each for _, each, _ in sound if each is not None])
        self.add("specificity", **key, **found.columns("r"), delta_r2=added, partial_r=partial)

    def end(self) -> None:
        for (strategy, paradigm, condition), cells in self._cells.items():
            models = sorted(row for (row, column), (r, _) in cells.items() if row == column and r.value is not None)
            advantage = Estimate(None, 0, reason="fewer than two models have both behaviour and states")
            if len(models) > 1:
                advantage = jackknife.diagonal_advantage([[cells[row, each][0] for each in models] for row in models])
            own = _mean([cells[model, model][1] for model in models])
            other = _mean([cells[pair][1] for pair in itertools.permutations(models, 2)])
            key = {"strategy": strategy, "paradigm": paradigm, "condition": condition, "n_models": len(models)}
            found = advantage.columns("advantage", 2)
            self.add("specificity_advantage", **key, **found, delta_r2_own=own, delta_r2_other=other)

    def _behaviors(self, states: States) -> list[Behavior]:
        return [each for each in self.read(Behaviors).every.values() if self.covers(each.series.model, states.model)]

    def _partial(self, layer: Layer, behavior: Behavior) -> float | None:
        states, own = layer.states, behavior.ppmi
        if behavior.series.model != states.model or not (
            consensus := self.read(Consensus).of(states.model, states.strategy)
        ):
            return None
        words = layer.cosines.has & own.has & consensus.has
        pairs = [(layer.cosines, own), (layer.cosines, consensus), (own, consensus)]
        rs = [found.value for pair in pairs if (found := correlate(*pair, words)).value is not None]
        return partial_correlation(*rs) if len(rs) == 3 else None

    def _gains(self, layer: Layer, series: Series) -> Iterator[float | None]:
        """Yields the centred ΔR² under each seed. It is on the same words for all behaviours."""
        ridges = self.read(Ridges)
        for seed in ridges.is_test:
            if series in ridges.counts and (base := list(ridges.baseline(layer, seed).values())):
                words = ridges.shared_words(layer, seed, [*base, *ridges.counts.values()])
                fits = (ridges.fit(layer, seed, seed, words, each) for each in ([*base, ridges.counts[series]], base))
                yield gain(*fits)


def _mean(values: Sequence[float | None]) -> float | None:
    return float(np.mean(np.array(values))) if values and None not in values else None
