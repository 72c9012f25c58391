"""The held-out-words ridge for each feature set, and with other models' behaviour swapped in."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.regression import MIN_TRAINING_WORDS, Fit, HeldOutRidge, Pairs
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.behavior import Series
from semlake.analysis.steps.centerings import Centering, cosines_under
from semlake.analysis.steps.workspace import Workspace

IN_FULL_SET = ("forced_choice", "free_association")


class Ridges:
    """Of one model's states under one strategy. Predictors are prepared once, for all its layers."""

    def __init__(
        self,
        work: Workspace,
        model: str,
        splits: dict[int, np.ndarray],
        lexical: Mapping[str, Similarity],
        consensus: Mapping[Centering, Similarity | None],
        counts: Mapping[Series, Similarity],
    ) -> None:
        self._work, self._model, self._splits, self._consensus = work, model, splits, consensus
        self._lexical, self._counts = _usable(lexical), _usable(counts)
        self._prepared: dict[tuple[int, bytes], tuple[HeldOutRidge, dict[Similarity, Pairs]]] = {}
        self.gains: dict[Series, list[float]] = defaultdict(list)
        """The centred ΔR² of each behaviour at each layer and seed, all on the same words."""

    def fit(self, geometry: Geometry, **key: Any) -> None:
        own = {series: counts for series, counts in self._counts.items() if series.model == self._model}
        uncentered = cosines_under(geometry, "none", self._splits)
        for seed in self._splits:
            for centering in (seed, "none"):
                target = uncentered if centering == "none" else cosines_under(geometry, seed, self._splits)
                consensus = self._consensus[centering]
                baseline = {**self._lexical, **({"consensus": consensus} if consensus else {})}
                targets: dict[HeldOutRidge, Pairs] = {}
                for condition in sorted({series.condition for series in own}) or [None]:
                    added = {series.paradigm: counts for series, counts in own.items() if series.condition == condition}
                    row = {**key, "condition": condition, "seed": seed, "centered": centering != "none"}
                    self._fit_sets(seed, target, targets, baseline, added, row)
                if centering != "none" and self._work.settings.specificity:
                    self._fit_swaps(seed, target, targets, baseline)

    def _fit_sets(
        self,
        seed: int,
        target: Similarity,
        targets: dict[HeldOutRidge, Pairs],
        baseline: dict[str, Similarity],
        added: dict[str, Similarity],
        row: dict[str, Any],
    ) -> None:
        """All sets are fitted on the words that every predictor has, so that their R² can be compared."""
        predictors = baseline | added
        sets = {
            "lexical": [*self._lexical],
            "baseline": [*baseline],
            **{f"baseline+{paradigm}": [*baseline, paradigm] for paradigm in added},
            "full": [*baseline, *(paradigm for paradigm in added if paradigm in IN_FULL_SET)],
        }
        words = np.logical_and.reduce([each.has for each in (target, *predictors.values())])
        fits = {
            name: self._fit(seed, words, target, targets, [predictors[n] for n in names])
            for name, names in sets.items()
        }
        for name, fit in fits.items():
            gain = _gain(fit, fits["baseline"])
            self._work.add(
                "regression",
                **row,
                **fit._asdict(),
                features=name,
                predictors=sets[name],
                delta_r2=gain,
                n_words=int(words.sum()),
            )

    def _fit_swaps(
        self,
        seed: int,
        target: Similarity,
        targets: dict[HeldOutRidge, Pairs],
        baseline: dict[str, Similarity],
    ) -> None:
        base = list(baseline.values())
        words = np.logical_and.reduce([each.has for each in (target, *base, *self._counts.values())])
        without = self._fit(seed, words, target, targets, base)
        for series, counts in self._counts.items():
            if (gain := _gain(self._fit(seed, words, target, targets, [*base, counts]), without)) is not None:
                self.gains[series].append(gain)

    def _fit(
        self,
        seed: int,
        words: np.ndarray,
        target: Similarity,
        targets: dict[HeldOutRidge, Pairs],
        predictors: list[Similarity],
    ) -> Fit:
        settings, key = self._work.settings, (seed, words.tobytes())
        if key not in self._prepared:
            self._prepared[key] = HeldOutRidge(words, self._splits[seed], settings.alphas, settings.folds), {}
        ridge, columns = self._prepared[key]
        for predictor in predictors:
            if predictor not in columns:
                columns[predictor] = ridge.pairs(predictor, self._work.shelve)
        if ridge not in targets:
            targets[ridge] = ridge.pairs(target)
        return ridge.fit(targets[ridge], [columns[predictor] for predictor in predictors])


def _usable(predictors: Mapping[Any, Similarity]) -> dict[Any, Similarity]:
    """A predictor with almost no words would leave none for the others."""
    return {name: each for name, each in predictors.items() if each.has.sum() >= MIN_TRAINING_WORDS}


def _gain(fit: Fit, baseline: Fit) -> float | None:
    return None if fit.r2 is None or baseline.r2 is None else fit.r2 - baseline.r2
