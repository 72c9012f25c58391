"""Centred kernel alignment: how alike two sets of vectors for the same items are."""

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.design import check_points

MIN_ITEMS = 4


def cka(x: ArrayLike, y: ArrayLike) -> float | None:
    """Linear CKA of x[item, dim] and y[item, dim]: 1 if they differ by a rotation and a scale. None if undefined.

    It uses the unbiased estimator of HSIC, so unrelated vectors give about 0, and may give less.
    """
    x = check_points(x)
    y = check_points(y, len(x))
    if len(x) < MIN_ITEMS or not all(np.ptp(each, axis=0).any() for each in (x, y)):
        return None
    a, b = _centred_gram(x), _centred_gram(y)
    scale = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / scale) if scale > 0 else None


def _centred_gram(points: np.ndarray) -> np.ndarray:
    """With no diagonal, and rows and columns that sum to 0."""
    points = points - points.mean(axis=0)
    gram, n = points @ points.T, len(points)
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (n - 2)
    means -= means.sum() / (2 * (n - 1))
    gram -= means + means[:, None]
    np.fill_diagonal(gram, 0)
    return gram
