"""Is it this model's behaviour that matches its states, or would any model's do?"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from semlake.analysis.inputs.behavior import Behaviors, Series
from semlake.analysis.inputs.consensus import Consensus
from semlake.analysis.inputs.ridges import Ridges, gain
from semlake.analysis.layers import States, WordLayer
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate, partial_correlation
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import (
    CONDITION,
    PARADIGM,
    STRATEGY,
    integer,
    number,
    text,
)
from semlake.lake.schemas.results import (
    REASON,
    RSA,
    interval,
    result,
)
from semlake.lake.settings import Section


class Specificity(Step):
    reads = ("word states", Behaviors, Consensus, Ridges)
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
            REASON,
        ),
    }

    class Settings(Section):
        specificity: bool = True
        """Whether to set every model's behaviour against every model's states."""

    settings: Settings

    def start(self) -> None:
        self._behaviors = self.read(Behaviors).ppmi if self.settings.specificity else {}
        self._cells: dict[tuple[str, str, str], dict[tuple[str, str], tuple[Estimate, float | None]]] = defaultdict(
            dict
        )

    def wants(self, states: States) -> bool:
        return bool(self._behaviors) and super().wants(states)

    def on_layer(self, layer: WordLayer) -> Any:
        gains = self._gains(layer)
        return [
            (layer.rsa(behavior), self._partial(layer, series), gains[series])
            for series, behavior in self._behaviors.items()
        ]

    def after_layers(self, states: States, by_layer: dict[int, Any]) -> None:
        for place, series in enumerate(self._behaviors):
            estimates, partials, gains = zip(*(found[place] for found in by_layer.values()), strict=True)
            found, added = (
                jackknife.mean(estimates),
                _mean([each for seeds in gains for each in seeds if each is not None]),
            )
            self._cells[states.strategy, series.paradigm, series.condition][series.model, states.model] = found, added
            key = {**series._asdict(), **states.key, "behavior_model": series.model}
            partial = _mean([each for each in partials if each is not None])
            self.add("specificity", **key, **found.columns("r"), delta_r2=added, partial_r=partial)

    def end(self) -> None:
        for (strategy, paradigm, condition), cells in self._cells.items():
            models = sorted(
                first for first, second in cells if first == second and cells[first, second][0].value is not None
            )
            advantage = Estimate(None, 0, reason="fewer than two models have both behaviour and states")
            if len(models) > 1:
                advantage = jackknife.diagonal_advantage(
                    [[cells[row, column][0] for column in models] for row in models]
                )
            gains = {(row, column): cells[row, column][1] for row in models for column in models}
            self.add(
                "specificity_advantage",
                strategy=strategy,
                paradigm=paradigm,
                condition=condition,
                **{name: value for name, value in advantage.columns("advantage", 2).items() if name != "n_words"},
                delta_r2_own=_mean([each for (row, column), each in gains.items() if row == column]),
                delta_r2_other=_mean([each for (row, column), each in gains.items() if row != column]),
                n_models=len(models),
            )

    def _partial(self, layer: WordLayer, series: Series) -> float | None:
        model, behavior = layer.states.model, self._behaviors[series]
        if series.model != model or not (consensus := self.read(Consensus).of(model, layer.states.strategy)):
            return None
        words = layer.cosines.has & behavior.has & consensus.has
        with_layer = [
            layer.rsa(each) if (each.has == words).all() else correlate(layer.cosines, each, words)
            for each in (behavior, consensus)
        ]
        between = layer.states.remember((series, words.tobytes()), lambda: correlate(behavior, consensus, words))
        rs = [each.value for each in (*with_layer, between) if each.value is not None]
        return partial_correlation(*rs) if len(rs) == 3 else None

    def _gains(self, layer: WordLayer) -> dict[Series, list[float | None]]:
        """The centred ΔR² of each behaviour under each seed, all on the same words."""
        ridges, gains = self.read(Ridges), defaultdict(list)
        for seed in ridges.is_test:
            base = list(ridges.baseline(layer, seed).values())
            words = ridges.shared_words(layer, seed, [*base, *ridges.counts.values()])
            without = ridges.fit(layer, seed, seed, words, base)
            for series, counts in ridges.counts.items() if base else ():
                gains[series].append(gain(ridges.fit(layer, seed, seed, words, [*base, counts]), without))
        return gains


def _mean(values: Sequence[float | None]) -> float | None:
    return float(np.mean(np.array(values))) if values and None not in values else None
