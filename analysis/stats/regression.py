"""The held-out-words ridge, from the moments of all pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.correlation import as_similarities
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Keep, Rows, Similarity, on_demand
from semlake.lake.errors import SemlakeError

ALPHAS = tuple(np.logspace(-2, 6, 15).tolist())
MIN_TRAINING_WORDS, MIN_TEST_WORDS = 6, 3
SUMMED_IN_FLOAT32 = 4096
MIN_RELATIVE_VARIANCE = 1e-6


class Fit(NamedTuple):
    r2: float | None
    alpha: float | None = None
    reason: str | None = None
    terms: Sequence[tuple[float, "Pairs"]] = ()
    """The residual is their weighted sum, plus `intercept`. The last is the target."""
    intercept: float = 0


@dataclass(eq=False)
class Pairs:
    """It holds one similarity over the training pairs and then the test pairs."""

    values: Rows
    """They lie in stretches that are short enough to sum in float32. Each segment fills its last with zeros."""
    sums: np.ndarray
    """There is one for each segment: each fold, and last the test pairs."""
    squares: np.ndarray
    products: dict["Pairs", np.ndarray] = field(default_factory=dict)


def ridge(
    target: ArrayLike, predictors: Sequence[ArrayLike], is_test: ArrayLike, alphas: Sequence[float] = ALPHAS
) -> float | None:
    """Returns R² on all pairs of test words, of a ridge fitted on all pairs of the other words, or None.

    `target` and each predictor are square similarity matrices, and `is_test` marks the held-out words.
    """
    y, *xs = as_similarities(target, *predictors)
    is_test = np.asarray(is_test)
    if is_test.dtype != bool or is_test.shape != y.has.shape:
        raise SemlakeError(f"is_test must be {len(y.has)} booleans, one a word.")
    model = HeldOutRidge(np.logical_and.reduce([each.has for each in (y, *xs)]), is_test, alphas)
    return model.fit(model.pairs(y), [model.pairs(x) for x in xs]).r2


class HeldOutRidge:
    """Predictors are standardised, and the penalty is chosen on consecutive folds of the training pairs."""

    def __init__(
        self, words: np.ndarray, is_test: np.ndarray, alphas: Sequence[float] = ALPHAS, n_folds: int = 5
    ) -> None:
        self._groups = np.flatnonzero(words & ~is_test), np.flatnonzero(words & is_test)
        self._alphas, self._is_scored = np.array(alphas), words & is_test
        n_training, n_test = (len(group) * (len(group) - 1) // 2 for group in self._groups)
        self._sizes = np.append(n_training // n_folds + (np.arange(n_folds) < n_training % n_folds), n_test)
        self._stretch = int(np.clip(self._sizes.max(), 1, SUMMED_IN_FLOAT32))
        self._n_stretches = -(-self._sizes // self._stretch)

    def pairs(self, similarity: Similarity, keep: Keep = on_demand) -> Pairs:
        shape = (int(self._n_stretches.sum()), self._stretch)
        values = np.zeros(shape[0] * shape[1], np.float32)
        self._gather(similarity, values)
        # From the last, each segment moves up to the start of a stretch.
        ends, starts = self._sizes.cumsum(), (self._n_stretches.cumsum() - self._n_stretches) * self._stretch
        for size, end, start, stop in reversed(
            list(zip(self._sizes, ends, starts, [*starts[1:], len(values)], strict=True))
        ):
            values[start : start + size] = values[end - size : end]
            values[start + size : stop] = 0
        stretches = values.reshape(shape)
        sums, squares = (
            self._by_segment(np.vecdot(stretches, other)) for other in (np.ones(shape[1], np.float32), stretches)
        )
        return Pairs(keep(stretches.__getitem__, shape), sums, squares)

    def _gather(self, similarity: Similarity, values: np.ndarray) -> None:
        """Collects the training pairs and then the test pairs, each in the order of their words."""
        todo, start = {}, 0
        for group in self._groups:
            for place, word in enumerate(group[:-1].tolist(), start=1):
                todo[word] = group[place:], values[start : (start := start + len(group) - place)]

        def take(words: np.ndarray, block: np.ndarray) -> None:
            for word, row in zip(words.tolist(), block, strict=True):
                if word in todo:
                    row.take(todo[word][0], out=todo[word][1], mode="clip")

        similarity.map(take)

    def fit(self, target: Pairs | None, predictors: Sequence[Pairs]) -> Fit:
        if not target or not predictors:
            return Fit(None, reason="the study has none of these predictors")
        if len(self._groups[0]) < MIN_TRAINING_WORDS or len(self._groups[1]) < MIN_TEST_WORDS or self._sizes.min() < 2:
            return Fit(None, reason="too few training or test words have every predictor")
        moments = self._moments([*predictors, target])
        folds, test = moments[:-1], moments[-1]
        training = folds.sum(axis=0)
        if not _varies(training)[-1] or not _varies(test)[-1]:
            return Fit(None, reason="all pairs of words are equally similar")
        variances = np.where(_varies(training), np.diagonal(_scatter(training)) / training[0, 0], np.inf)[:-1]
        scores = [_r2(self._solve(training - fold, variances), fold) for fold in folds if _varies(fold)[-1]]
        best = int(np.sum(scores, axis=0).argmax()) if scores else 0
        weights = self._solve(training, variances)[best]
        terms = list(zip(weights[1:].tolist(), [*predictors, target], strict=True))
        return Fit(float(_r2(weights, test)), float(self._alphas[best]), None, terms, float(weights[0]))

    def gains(self, fits: Sequence[Fit], baseline: Fit) -> list[Estimate]:
        """Returns each R² less the baseline's. The jackknife leaves out test words, and keeps the fitted weights."""
        n = len(self._groups[1])
        if baseline.r2 is None:
            return [Estimate(None, n, reason=baseline.reason)] * len(fits)
        first, second = np.triu_indices(n, 1)

        def without_each(values: np.ndarray) -> np.ndarray:
            by_word = np.bincount(first, values, n) + np.bincount(second, values, n)
            return by_word.sum() / 2 - by_word

        def errors(fit: Fit) -> np.ndarray:
            return np.square(sum(weight * self._tested(each) for weight, each in fit.terms) + fit.intercept)

        target, before = self._tested(baseline.terms[-1][1]), errors(baseline)
        total = without_each(target**2) - without_each(target) ** 2 / (len(first) - n + 1)
        found = []
        for fit in fits:
            if fit.r2 is None:
                found.append(Estimate(None, n, reason=fit.reason))
            else:
                left = without_each(before - errors(fit)) / np.where(total > 0, total, np.nan)
                found.append(
                    replace(Estimate.from_deletions(fit.r2 - baseline.r2, left, self._is_scored), freedom=n - 1)
                )
        return found

    def _tested(self, pairs: Pairs) -> np.ndarray:
        end = int(self._n_stretches.sum())
        return pairs.values(slice(end - int(self._n_stretches[-1]), end)).ravel()[: self._sizes[-1]]

    def _moments(self, columns: Sequence[Pairs]) -> np.ndarray:
        """Returns sums of products as [segment, 1 + column, 1 + column], with a column of ones first."""
        moments = np.empty((len(self._sizes), len(columns) + 1, len(columns) + 1))
        moments[:, 0, 0] = self._sizes
        for i, later in enumerate(columns, start=1):
            moments[:, 0, i] = moments[:, i, 0] = later.sums
            moments[:, i, i] = later.squares
            for j, earlier in enumerate(columns[: i - 1], start=1):
                # Kept with the later column, so that a layer's products go when the layer does.
                if earlier not in later.products:
                    later.products[earlier] = self._products(later, earlier)
                moments[:, i, j] = moments[:, j, i] = later.products[earlier]
        return moments

    def _products(self, a: Pairs, b: Pairs) -> np.ndarray:
        sums = map_blocks(
            lambda rows: np.vecdot(a.values(rows), b.values(rows)), self._n_stretches.sum(), self._stretch, streams=True
        )
        return self._by_segment(np.concatenate(sums))

    def _by_segment(self, of_stretches: np.ndarray) -> np.ndarray:
        return np.array(
            [each.sum(dtype=np.float64) for each in np.split(of_stretches, self._n_stretches.cumsum()[:-1])]
        )

    def _solve(self, moments: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Returns the weights [alpha, 1 + column] that give the residual from 1, the predictors and the target."""
        scatter, scale = _scatter(moments), variances**-0.5
        penalized = scatter[:-1, :-1] * scale * scale[:, None] + self._alphas[:, None, None] * np.eye(len(scale))
        slopes = np.linalg.solve(penalized, scatter[:-1, -1] * scale) * scale
        weights = np.column_stack([-slopes, np.ones(len(slopes))])
        return np.column_stack([-weights @ moments[0, 1:] / moments[0, 0], weights])


def _scatter(moments: np.ndarray) -> np.ndarray:
    return moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]


def _varies(moments: np.ndarray) -> np.ndarray:
    return np.diagonal(_scatter(moments)) > MIN_RELATIVE_VARIANCE * np.diagonal(moments)[1:]


def _r2(weights: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return 1 - np.vecdot(weights @ moments, weights) / _scatter(moments)[-1, -1]
