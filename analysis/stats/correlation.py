"""RSA: Pearson's r over all pairs of words, from row sums."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.jackknife import JACKKNIFE_GROUPS, Estimate
from semlake.analysis.stats.sampling import random_order
from semlake.analysis.stats.similarity import Similarity
from semlake.lake.errors import SemlakeError

MIN_WORDS = 4
# float32 cannot tell a smaller spread from none: outright, or beside the mean that is left after shifting.
MIN_SPREAD, MIN_RELATIVE_SPREAD = 2e-7, 1e-3
LEAST_LEFT = 1e-5
"""What a control leaves below this share of a variance is rounding error."""


def rsa(a: ArrayLike, b: ArrayLike) -> float | None:
    """Returns Pearson's r between the pairs i < j of two square similarity matrices, or None if it is undefined.

    A word whose row and column are NaN in either matrix is left out.
    """
    first, second = as_similarities(a, b)
    return correlate(first, second).value


def as_similarities(*matrices: ArrayLike) -> list[Similarity]:
    """Scales them to the range of cosines, which changes no statistic."""
    arrays = [np.asarray(matrix, dtype=np.float64) for matrix in matrices]
    if len({array.shape for array in arrays}) > 1:
        raise SemlakeError(f"The matrices must have one shape, and have {[array.shape for array in arrays]}.")
    scales = [np.abs(array[np.isfinite(array)]).max(initial=0) or 1 for array in arrays]
    return [Similarity.of(array / scale) for array, scale in zip(arrays, scales, strict=True)]


def correlate(a: Similarity, b: Similarity, among: np.ndarray | None = None, *, is_bare: bool = False) -> Estimate:
    """Correlates them on the words that both have, and that are in the mask `among`.

    A bare r has no interval, and reads only half of each matrix.
    """
    words = a.has & b.has & (True if among is None else among)
    n = int(words.sum())
    if n < MIN_WORDS:
        return Estimate(None, n, reason=a.why_empty or f"fewer than {MIN_WORDS} words")
    rows = np.vstack([_row_moments(a, words), _row_moments(b, words), _row_products(a, b, words, is_bare)])[:, words]
    totals = rows.sum(axis=1) / 2
    value = _pearson(totals, n * (n - 1) / 2)
    if np.isnan(value):
        return Estimate(None, n, reason="all pairs of words are equally similar")
    if is_bare:
        return Estimate(float(value), n)
    return Estimate.from_deletions(float(value), _pearson(totals[:, None] - rows, (n - 1) * (n - 2) / 2), words)


def correlate_given(a: Similarity, b: Similarity, controls: Sequence[Similarity]) -> tuple[Estimate, Estimate]:
    """Correlates `a` with what the controls together predict of it, and with `b` once they are taken out.

    With one control the first is its plain correlation with `a`, which has a sign.
    """
    every = [a, b, *controls]
    words = np.logical_and.reduce([each.has for each in every])
    if (n := int(words.sum())) < MIN_WORDS + len(controls):
        return (Estimate(None, n, reason=a.why_empty or "too few words"),) * 2
    sums, products = np.empty((n, len(every))), np.empty((n, len(every), len(every)))
    for place, each in enumerate(every):
        sums[:, place], products[:, place, place] = _row_moments(each, words)[:, words]
    for one, other in itertools.combinations(range(len(every)), 2):
        products[:, one, other] = products[:, other, one] = _row_products(every[one], every[other], words)[words]

    def means(rows: np.ndarray) -> np.ndarray:
        """Returns the means over all pairs, and then without each word."""
        total = rows.sum(axis=0) / 2
        return np.concatenate([total[None] / (n * (n - 1) / 2), (total - rows) / ((n - 1) * (n - 2) / 2)])

    mean = means(sums)
    covariances = means(products) - mean[:, :, None] * mean[:, None, :]
    spreads = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2).clip(min=0))
    spreads = np.where(spreads > np.hypot(MIN_SPREAD, MIN_RELATIVE_SPREAD * mean), spreads, np.inf)
    r = covariances / spreads[:, :, None] / spreads[:, None, :]
    explained = r[:, :2, 2:] @ np.linalg.pinv(r[:, 2:, 2:], LEAST_LEFT, hermitian=True) @ r[:, 2:, :2]
    left = r[:, :2, :2] - explained
    variances = np.diagonal(left, axis1=1, axis2=2)
    partial = left[:, 0, 1] / np.sqrt(np.where(variances > LEAST_LEFT, variances, np.nan).prod(axis=1))
    own = r[:, 0, 2] if len(controls) == 1 else np.sqrt(explained[:, 0, 0].clip(0, 1))
    own = np.where(np.isfinite(spreads[:, 0]) & np.isfinite(spreads[:, 2:]).any(axis=1), own, np.nan)

    def estimate(values: np.ndarray, reason: str) -> Estimate:
        if np.isnan(values[0]):
            return Estimate(None, n, reason=reason)
        return Estimate.from_deletions(float(values[0].clip(-1, 1)), values[1:], words)

    return estimate(own, "all pairs of words are equally similar"), estimate(partial, "the control leaves nothing over")


def permutation_p_value(a: Similarity, b: Similarity, n_permutations: int, seed: int = 0) -> float:
    """The test is one-sided. Permuting words changes only the sum of products, so nothing else is recomputed."""
    words = a.has & b.has
    first, second = (each.within(words).matrix for each in (a, b))

    def total(order: np.ndarray) -> float:
        sums = map_blocks(lambda rows: np.vecdot(first[rows], second[order[rows]].take(order, axis=1)), *first.shape)
        return np.concatenate(sums, dtype=np.float64).sum()

    rng, observed = np.random.default_rng(seed), total(np.arange(len(first)))
    n_as_high = sum(total(rng.permutation(len(first))) >= observed for _ in range(n_permutations))
    return float(1 + n_as_high) / (1 + n_permutations)


def spearman(x: np.ndarray, y: np.ndarray, words: np.ndarray) -> tuple[float, float | None, float | None]:
    """Returns rho and its 95% interval. `words[observation, 1 or 2]` are those that each is about.

    The jackknife leaves out words, with all their pairs: one at a time, or of many words a fiftieth at a time.
    """
    from scipy import stats

    def rho(kept: Any) -> float:
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(np.corrcoef(stats.rankdata([x[kept], y[kept]], axis=1))[0, 1]) if len(x[kept]) > 2 else np.nan

    distinct, places = np.unique(words, return_inverse=True)
    n_groups = min(len(distinct), JACKKNIFE_GROUPS)
    groups = (random_order(len(distinct)) % n_groups)[places.reshape(words.shape)]
    value, without_each = rho(slice(None)), [rho((groups != group).all(axis=1)) for group in range(n_groups)]
    margin = stats.t.ppf(0.975, n_groups - 1) * np.std(without_each) * np.sqrt(n_groups - 1)
    return (value, max(-1, value - margin), min(1, value + margin)) if np.isfinite(margin) else (value, None, None)


def partial_correlation(xy: float, xz: float, yz: float) -> float | None:
    spread = (1 - xz**2) * (1 - yz**2)
    return (xy - xz * yz) / spread**0.5 if spread > 1e-10 else None


def _row_moments(similarity: Similarity, words: np.ndarray) -> np.ndarray:
    def compute() -> np.ndarray:
        weights, is_all = words.astype(np.float32), np.array_equal(words, similarity.has)
        sums = similarity.map(
            lambda _, block: (np.vecdot(block, weights), np.vecdot(block if is_all else block * weights, block))
        )
        return np.concatenate(sums, axis=1, dtype=np.float64)

    return similarity.remember("moments", words, compute)


def _row_products(a: Similarity, b: Similarity, words: np.ndarray, is_total: bool = False) -> np.ndarray:
    """Rows are summed in float32, and all after that in float64. With `is_total`, only the sum over rows is right."""
    weights = None if np.array_equal(words, a.has & b.has) else words.astype(np.float32)

    def products(rows: slice) -> np.ndarray:
        x, y = a.rows(rows) if weights is None else a.rows(rows) * weights, b.rows(rows)
        if is_total:
            return np.vecdot(x[:, rows], y[:, rows]) + 2 * np.vecdot(x[:, rows.stop :], y[:, rows.stop :])
        return np.vecdot(x, y)

    return a.remember(
        f"{'total' if is_total else 'products'} with {b.serial}",
        words,
        lambda: np.concatenate(map_blocks(products, *[len(words)] * 2, streams=weights is None), dtype=np.float64),
    )


def _pearson(sums: np.ndarray, n_pairs: float) -> np.ndarray:
    a, aa, b, bb, ab = sums / n_pairs
    variances = np.array([aa - a**2, bb - b**2])
    floor = MIN_SPREAD**2 + MIN_RELATIVE_SPREAD**2 * np.array([a**2, b**2])
    return np.clip((ab - a * b) / np.sqrt(np.where(variances > floor, variances, np.nan).prod(axis=0)), -1, 1)
