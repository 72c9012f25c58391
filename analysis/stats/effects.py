"""Cell means and contrasts of a factorial design, with their intervals and tests.

The independent unit is the group. A factor varies within groups, or only between them, and then sorts the groups into
strata. A contrast is taken within each group first, and then across the strata's means. Items that are independent are
groups of one, all of whose factors are between.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

MOST_EXACT, N_FLIPS = 24, 9_999
"""Up to so many groups, every pattern of signs is tried. Beyond that, so many are drawn."""
FEWEST_FOR_WELCH = 5
"""With fewer in a cell, its variance is so uncertain that the test's error rate is not the stated one."""
ROUNDING = 1e-12
_SIGNS_AT_ONCE = 2**22


class Mean(NamedTuple):
    value: float
    low: float | None
    high: float | None
    p_value: float | None


@dataclass(frozen=True)
class Contrast:
    levels: tuple[int, ...]
    """Each factor has the level that is set against its first, or 0 if the contrast averages over it."""
    mean: Mean
    test: str
    share_positive: float | None
    least_p: float
    """The test can give no lower p-value with this many groups."""
    cautious_p: float | None
    """A claim rests on this. It is the larger of Welch's p-value and Student's, or else that of the signs."""


class Groups:
    """It holds the cell means of the groups that have all their cells.

    `codes` is [factor, item] with each item's level, `groups` numbers the items' groups, and NaN is a missing value.
    """

    def __init__(
        self, values: np.ndarray, codes: np.ndarray, shape: Sequence[int], is_within: Sequence[bool], groups: np.ndarray
    ) -> None:
        self.shape, self._is_within = tuple(shape), np.array(is_within)
        cells, n_cells = self._numbered(codes, self._is_within)
        strata, n_strata = self._numbered(codes, ~self._is_within)
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        known = np.isfinite(values)
        filled, places, counts = np.unique((groups * n_cells + cells)[known], return_inverse=True, return_counts=True)
        is_complete = np.bincount(filled // n_cells, minlength=len(first)) == n_cells
        means = (np.bincount(places, values[known]) / counts)[is_complete[filled // n_cells]].reshape(-1, n_cells)
        self._strata = [means[strata[first][is_complete] == stratum] for stratum in range(n_strata)]
        self._noise = ROUNDING * np.abs(means).max(initial=0)
        self.n, self.n_left_out, self.fewest = len(means), len(first) - len(means), min(map(len, self._strata))
        self.is_used = known & is_complete[groups]

    def cells(self) -> Iterator[tuple[tuple[int, ...], Mean | None, int]]:
        """Yields each cell's levels, its mean over the groups if it has any, and their number."""
        for levels in np.ndindex(self.shape):
            codes = np.array(levels)[:, None]
            cell, stratum = (self._numbered(codes, which)[0][0] for which in (self._is_within, ~self._is_within))
            own = self._strata[stratum][:, cell]
            yield levels, welch([own], np.ones(1), self._noise) if len(own) else None, len(own)

    def contrasts(self) -> list[Contrast]:
        """Returns the main effects and then the interactions. Every stratum must have a group."""
        every = sorted(np.ndindex(self.shape), key=lambda own: (np.count_nonzero(own), [not each for each in own]))[1:]
        inner = np.column_stack([self._weights(levels, self._is_within) for levels in every])
        scores = [means @ inner for means in self._strata]
        # What is zero but for rounding must have no sign.
        scores = [np.where(np.abs(own) <= self._noise, 0, own) for own in scores]
        sums = [
            ([own[:, place] for own in scores], self._weights(levels, ~self._is_within))
            for place, levels in enumerate(every)
        ]
        means = [welch(*each, self._noise) for each in sums]
        if len(scores) > 1:
            return [
                Contrast(
                    own, mean, "welch", None, 0, None if mean.p_value is None else max(mean.p_value, student(*each))
                )
                for own, mean, each in zip(every, means, sums, strict=True)
            ]
        found = zip(every, means, flip_signs(scores[0]).tolist(), (scores[0] > 0).mean(axis=0).tolist(), strict=True)
        least_p = 2 / 2**self.n if self.n <= MOST_EXACT else 1 / (N_FLIPS + 1)
        return [
            Contrast(own, mean._replace(p_value=p), "sign_flip", share, least_p, p) for own, mean, p, share in found
        ]

    def _numbered(self, codes: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, int]:
        sizes = list(itertools.compress(self.shape, which))
        numbers = np.ravel_multi_index(tuple(codes[which]), sizes) if sizes else np.zeros(codes.shape[1], int)
        return np.asarray(numbers), prod(sizes)

    def _weights(self, levels: Sequence[int], which: np.ndarray) -> np.ndarray:
        weights = np.ones(1)
        for level, size in itertools.compress(zip(levels, self.shape, strict=True), which):
            own = np.eye(size)[level] - np.eye(size)[0] if level else np.full(size, 1 / size)
            weights = np.outer(weights, own).ravel()
        return weights


def welch(samples: Sequence[np.ndarray], weights: np.ndarray, noise: float = 0) -> Mean:
    """Returns a weighted sum of independent samples' means, with Satterthwaite's degrees of freedom.

    With one sample this is Student's t. There is no interval if a sample has one value, or if none of them varies.
    """
    used = [(own, weight) for own, weight in zip(samples, weights, strict=True) if weight]
    value, sizes = float(sum(weight * own.mean() for own, weight in used)), np.array([len(own) for own, _ in used])
    if sizes.min() < 2 or all(np.ptp(own) <= noise for own, _ in used):
        return Mean(value, None, None, None)
    parts = np.array([weight**2 * own.var(ddof=1) for own, weight in used]) / sizes
    error, freedom = parts.sum() ** 0.5, 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum()
    margin = float(special.stdtrit(freedom, 0.975) * error)
    return Mean(value, value - margin, value + margin, float(2 * special.stdtr(freedom, -abs(value) / error)))


def student(samples: Sequence[np.ndarray], weights: np.ndarray) -> float:
    """Returns the p-value of the same sum with one pooled variance.

    A small cell of probabilities near 1 often seems not to vary, which misleads Welch's test and not this one.
    """
    used = [(own, weight) for own, weight in zip(samples, weights, strict=True) if weight]
    freedom = sum(len(own) - 1 for own, _ in used)
    variance = sum(own.var() * len(own) for own, _ in used) / freedom
    error = (variance * sum(weight**2 / len(own) for own, weight in used)) ** 0.5
    return float(2 * special.stdtr(freedom, -abs(sum(weight * own.mean() for own, weight in used)) / error))


def flip_signs(scores: np.ndarray) -> np.ndarray:
    """Takes [group, contrast]. Returns the share of patterns of signs whose sum is as far from zero as the real one."""
    n, totals = len(scores), scores.sum(axis=0)
    bars = np.abs(totals) - ROUNDING * np.abs(scores).sum(axis=0)
    if n <= MOST_EXACT:
        # Each pattern joins one of either half, so the halves' sums are enough to count them all.
        left, right = (np.sort(_signed_sums(half), axis=0).T for half in (scores[: n // 2], scores[n // 2 :]))
        below = [np.searchsorted(b, bar - a).sum() for a, b, bar in zip(left, right, bars, strict=True)]
        return np.minimum(1, 2 * (1 - np.array(below) / 2**n))
    random, n_as_far, step = np.random.default_rng(0), np.zeros(len(totals)), max(1, _SIGNS_AT_ONCE // n)
    for start in range(0, N_FLIPS, step):
        drawn = random.integers(256, size=(min(step, N_FLIPS - start), -(-n // 8)), dtype=np.uint8)
        is_flipped = np.unpackbits(drawn, axis=1, count=n)
        n_as_far += (np.abs(totals - 2 * (is_flipped.astype(float) @ scores)) >= bars).sum(axis=0)
    return (n_as_far + 1) / (N_FLIPS + 1)


def _signed_sums(scores: np.ndarray) -> np.ndarray:
    sums = np.zeros((1, scores.shape[1]))
    for row in scores:
        sums = np.concatenate([sums + row, sums - row])
    return sums


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Returns p-values that allow for their number, whatever their dependence."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
