"""Is it this model's behaviour that matches its states, or would any model's do?"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate, partial_correlation
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.behavior import Series
from semlake.analysis.steps.workspace import Workspace


class Specificity:
    def __init__(self, work: Workspace, behaviors: Mapping[Series, Similarity]) -> None:
        self._work, self._behaviors = work, behaviors if work.settings.specificity else {}
        self._layers: dict[Series, list[Estimate]] = defaultdict(list)
        self._partials: dict[Series, list[float]] = defaultdict(list)
        self._cells: dict[tuple[str, str, str], dict[tuple[str, str], tuple[Estimate, float | None]]] = defaultdict(
            dict
        )

    def compare(self, model: str, states: Similarity, consensus: Similarity | None) -> None:
        for series, behavior in self._behaviors.items():
            self._layers[series].append(correlate(states, behavior))
            if series.model == model and consensus:
                words = states.has & behavior.has & consensus.has
                pairs = (states, behavior), (states, consensus), (behavior, consensus)
                rs = [r for pair in pairs if (r := correlate(*pair, words).value) is not None]
                if len(rs) == len(pairs) and (partial := partial_correlation(*rs)) is not None:
                    self._partials[series].append(partial)

    def record(self, model: str, strategy: str, gains: Mapping[Series, list[float]]) -> None:
        """Ends one model's layers under one strategy."""
        for series, estimates in self._layers.items():
            found, gain = jackknife.mean(estimates), _mean(gains.get(series, []))
            self._cells[strategy, series.paradigm, series.condition][series.model, model] = found, gain
            key = {**series._asdict(), "model": model, "behavior_model": series.model, "strategy": strategy}
            partial = _mean(self._partials[series])
            self._work.add("specificity", **key, **found.columns("r"), delta_r2=gain, partial_r=partial)
        self._layers.clear()
        self._partials.clear()

    def record_advantages(self) -> None:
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
            self._work.add(
                "specificity_advantage",
                strategy=strategy,
                paradigm=paradigm,
                condition=condition,
                **advantage.columns("advantage", 2),
                delta_r2_own=_mean([gain for (row, column), gain in gains.items() if row == column]),
                delta_r2_other=_mean([gain for (row, column), gain in gains.items() if row != column]),
                n_models=len(models),
            )


def _mean(values: list[float] | list[float | None]) -> float | None:
    return float(np.mean(np.array(values))) if values and None not in values else None
