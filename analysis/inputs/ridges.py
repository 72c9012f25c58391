"""The held-out-words ridge of a layer on any predictors, each of which is prepared once."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.consensus import Centering, Consensus, Splits
from semlake.analysis.inputs.references import Vectors
from semlake.analysis.layers import Layer, remembered
from semlake.analysis.stats.regression import ALPHAS, MIN_TRAINING_WORDS, Fit, HeldOutRidge
from semlake.analysis.stats.similarity import Similarity, on_demand
from semlake.analysis.step import Input
from semlake.lake.settings import Section


class Ridges(Input):
    reads = (Behaviors, Vectors, Consensus, Splits)

    class Settings(Section):
        alphas: list[PositiveFloat] = Field(list(ALPHAS), min_length=1)
        """The penalties that the ridge regression chooses among. By default, 15 values from 0.01 to 1,000,000, evenly
        spaced in their logarithm."""
        folds: int = Field(5, ge=2)
        """The number of folds in the cross-validation that chooses the ridge regression's penalty."""
        lexical: list[str] | None = None
        """The names of the word vectors that the ridge regression starts from, before behaviour is added. By default,
        those that have at least half of the words."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        check_known("lexical", settings.lexical or [], facts.vectors, "study's vectors")

    @classmethod
    def peak_bytes(cls, settings: Settings, facts: Facts) -> float:
        """The pairs of a target and of a predictor are held beside a layer."""
        return facts.layer_bytes and facts.layer_bytes + 0.75 * facts.matrix_bytes

    def start(self) -> None:
        vectors, chosen = self.read(Vectors).by_name, self.settings.lexical
        # The ridge uses only words that every predictor has, so one sparse file would leave it few.
        if chosen is None:
            chosen = [name for name, each in vectors.items() if each.has.mean() >= 0.5]
            for name in vectors.keys() - chosen:
                self.work.say(
                    f"{name} has under half of the words, so the ridge goes without it. analysis.lexical can add it."
                )
        self.lexical = _usable({name: vectors[name] for name in chosen})
        self.counts = _usable({series: each.counts for series, each in self.read(Behaviors).every.items()})
        self.is_test = self.read(Splits).is_test

    def baseline(self, layer: Layer, centering: Centering) -> dict[str, Similarity]:
        consensus = self.read(Consensus).of(layer.states.model, layer.states.strategy, centering)
        return self.lexical | ({"consensus": consensus} if consensus else {})

    def shared_words(self, layer: Layer, centering: Centering, predictors: Sequence[Similarity]) -> np.ndarray:
        return np.logical_and.reduce([each.has for each in (self._target(layer, centering), *predictors)])

    def ridge(self, layer: Layer, seed: int, words: np.ndarray) -> HeldOutRidge:
        make = partial(HeldOutRidge, words, self.is_test[seed], self.settings.alphas, self.settings.folds)
        return layer.states.remember((seed, words.tobytes()), make)

    def fit(
        self, layer: Layer, seed: int, centering: Centering, words: np.ndarray, predictors: Sequence[Similarity]
    ) -> Fit:
        work, remember, ridge = self.work, layer.states.remember, self.ridge(layer, seed, words)
        if not predictors:
            return ridge.fit(None, [])
        columns = [remember((ridge, each), partial(ridge.pairs, each, work.shelve)) for each in predictors]
        keep = on_demand if work.spare_matrices and len(self.is_test) == 1 else work.shelve
        target = layer.remember((ridge, centering), lambda: ridge.pairs(self._target(layer, centering), keep))
        return layer.remember((target, *columns), lambda: ridge.fit(target, columns))

    @remembered
    def _target(self, layer: Layer, centering: Centering) -> Similarity:
        return self.read(Splits).cosines(layer.geometry, centering)


def gain(fit: Fit, baseline: Fit) -> float | None:
    return None if fit.r2 is None or baseline.r2 is None else fit.r2 - baseline.r2


def _usable(predictors: Mapping[Any, Similarity]) -> dict[Any, Similarity]:
    """A predictor with almost no words would leave none for the others."""
    return {name: each for name, each in predictors.items() if each.has.sum() >= MIN_TRAINING_WORDS}
