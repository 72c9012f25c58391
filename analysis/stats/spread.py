"""Whether a few dimensions decide a layer's cosines (Timkey and van Schijndel, 2021)."""

from typing import NamedTuple

import numpy as np

from semlake.analysis.stats.sampling import first_by_chance

N_TOP, LEAST_AGREEMENT, MOST_ITEMS, MIN_ITEMS = 3, 0.8, 400, 4
ROUNDING = 1e-6
"""A dimension that varies by less than this share of its mean is constant, but for float32's errors."""


class Spread(NamedTuple):
    n_items: int
    top_share: float | None = None
    standardized_r: float | None = None
    reason: str | None = None


def standardized(vectors: np.ndarray) -> np.ndarray:
    """Z-scores each dimension of [item, dim]. A constant dimension becomes 0, and a row of NaN stays one."""
    has = ~np.isnan(vectors[:, 0])
    if not has.any():
        return vectors
    mean = (vectors if has.all() else vectors[has]).mean(axis=0, dtype=np.float64)
    centered = vectors - mean.astype(vectors.dtype)
    deviation = np.sqrt(np.square(centered if has.all() else centered[has]).mean(axis=0, dtype=np.float64))
    centered /= np.where(deviation > ROUNDING * np.abs(mean), deviation, np.inf).astype(vectors.dtype)
    return centered


def spread(vectors: np.ndarray) -> Spread:
    """Takes [item, dim]. Of many items, a fixed random sample is used, so that the cost does not grow with them."""
    rows = np.flatnonzero(~np.isnan(vectors[:, 0]))
    sample = vectors[rows[first_by_chance(len(rows), MOST_ITEMS)]]
    if (n := len(sample)) < MIN_ITEMS:
        return Spread(n, reason=f"fewer than {MIN_ITEMS} items")
    if not (scaled := standardized(sample)).any():
        return Spread(n, reason="every item has the same state")
    centered = sample - sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
    variances = np.sort(np.square(centered).sum(axis=0, dtype=np.float64))
    top_share, pairs = float(variances[-N_TOP:].sum() / variances.sum()), [_cosines(centered), _cosines(scaled)]
    if min(each.std() for each in pairs) < ROUNDING:
        return Spread(n, top_share, reason="all pairs of items are equally similar")
    return Spread(n, top_share, float(np.corrcoef(pairs)[0, 1]))


def _cosines(vectors: np.ndarray) -> np.ndarray:
    gram = (vectors @ vectors.T).astype(np.float64)
    lengths = np.sqrt(gram.diagonal().clip(min=1e-60))
    return (gram / lengths / lengths[:, None])[np.triu_indices(len(gram), 1)]
