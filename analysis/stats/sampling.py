"""Samples that are the same in every run and every release."""

from collections.abc import Sequence

import numpy as np


def random_order(n: int, seed: int = 0) -> np.ndarray:
    """Permutes range(n). NumPy keeps a generator's raw bits stable between versions, but not its shuffles."""
    return np.random.PCG64(seed).random_raw(n).argsort()


def first_by_chance(n: int, n_chosen: int, seed: int = 0) -> np.ndarray:
    """Returns a mask."""
    return random_order(n, seed).argsort() < n_chosen


def evenly_spaced(layers: Sequence[int], most: int) -> list[int]:
    """The first and the last are among them."""
    return [
        layers[place]
        for place in np.unique(np.linspace(0, len(layers) - 1, min(most, len(layers))).round().astype(int))
    ]
