"""Centred kernel alignment: how alike two sets of vectors for the same items are."""

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.design import check_points

MIN_ITEMS = 4
ROUNDING = 1e-7


def cka(x: ArrayLike, y: ArrayLike) -> float | None:
    """Returns the linear CKA of x[item, dim] and y[item, dim], or None. It is 1 if only rotation and scale differ.

    It uses the unbiased estimator of HSIC, so unrelated vectors give about 0, and may give less.
    """
    x = check_points(x)
    y = check_points(y, len(x))
    if len(x) < MIN_ITEMS or not all(np.ptp(each, axis=0).any() for each in (x, y)):
        return None
    first, second = (kernel(centred @ centred.T) for centred in (x - x.mean(axis=0), y - y.mean(axis=0)))
    return None if first is None or second is None else float(first @ second)


def kernel(gram: np.ndarray) -> np.ndarray | None:
    """Returns the pairs i < j of a Gram matrix, so centred and scaled that the dot product of two such is their CKA."""
    gram, n = gram.astype(np.float64), len(gram)
    scale = np.linalg.norm(gram)
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (n - 2)
    means -= means.sum() / (2 * (n - 1))
    pairs = (gram - means - means[:, None])[np.triu_indices(n, 1)]
    return pairs / length if (length := np.linalg.norm(pairs)) > ROUNDING * scale else None


def nearest_by_cosine(gram: np.ndarray, k: int) -> np.ndarray:
    """Returns each item's nearest as [item, k], about the mean of these items. Ties go to the earlier one."""
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    distances = -centred / np.sqrt(np.diagonal(centred).clip(min=1e-30))
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(axis=1, kind="stable")[:, :k]


def alignment_scores(first: np.ndarray, second: np.ndarray, n_permutations: int, seed: int = 0) -> np.ndarray:
    """Returns the CKA of two stacks of kernels[layer, pair] as [layer of first, layer of second, 1 + permutation].

    A permutation reorders the items of all the second's layers alike.
    """
    n = round((1 + (1 + 8 * first.shape[1]) ** 0.5) / 2)
    upper, numbers, rng = np.triu_indices(n, 1), np.zeros((n, n), np.int32), np.random.default_rng(seed)
    numbers[upper] = np.arange(first.shape[1])
    numbers += numbers.T
    by_pair, is_upper = np.ascontiguousarray(second.T), np.triu(np.ones((n, n), bool), 1)
    orders = [np.arange(n), *(rng.permutation(n) for _ in range(n_permutations))]
    return np.stack([first @ by_pair.take(numbers[order].take(order, 1)[is_upper], 0) for order in orders], axis=-1)


def mutual_neighbors(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the mean shared fraction of two [item, k] arrays of neighbours."""
    return float((first[:, :, None] == second[:, None, :]).sum() / first.size)
