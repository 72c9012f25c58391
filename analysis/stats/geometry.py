"""Cosines of vectors under any centring, from one Gram matrix."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from semlake.analysis.stats.similarity import Keep, Similarity, in_memory, sample_of, typical


class Products:
    """It stands for `vectors @ vectors.T`, and multiplies only what is read.

    In float64, a cosine does not depend on which others were read with it.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors.astype(np.float64)

    def __len__(self) -> int:
        return len(self._vectors)

    def __getitem__(self, cells: tuple[slice | np.ndarray, ...]) -> np.ndarray:
        rows, columns = (self._vectors[places].reshape(-1, self._vectors.shape[1]) for places in cells)
        return rows @ columns.T

    def diagonal(self) -> np.ndarray:
        return np.vecdot(self._vectors, self._vectors)


class Geometry:
    """It takes vectors[word, dim], of which only the rows in `has` count.

    The Gram matrix is taken about the mean, where float32 loses least. Moving the centre by d adds
    x·d of each word and d·d to it, which is done in float64.
    """

    def __init__(self, vectors: np.ndarray, has: np.ndarray | None = None, *, is_lazy: bool = False) -> None:
        """If it `is_lazy`, a few words' cosines cost no product of all words."""
        self._has = np.ones(len(vectors), bool) if has is None else has
        present = vectors if self._has.all() else vectors[self._has]
        self._mean = (present.sum(axis=0, dtype=np.float64) / max(1, len(present))).astype(np.float32)
        centered = np.subtract(vectors, self._mean, dtype=np.float32)
        self._centered: Callable[[], np.ndarray] = lambda: centered
        self._is_zero, self._added = ~vectors.any(axis=1), dict[bytes, np.ndarray]()
        # NumPy sees the transpose, and does half the work.
        self._gram: Any = Products(centered) if is_lazy else centered @ centered.T

    def put_away(self, keep: Keep, vectors: Callable[[], np.ndarray]) -> Callable[[], "Geometry"]:
        """Returns what brings it back with no second product. Only a centring that is new then needs `vectors`."""
        rows, light, mean = keep(self._gram.__getitem__, self._gram.shape), copy.copy(self), self._mean
        light._gram, light._centered = np.empty((0, 0)), lambda: np.subtract(vectors(), mean, dtype=np.float32)

        def bring_back() -> Geometry:
            whole = copy.copy(light)
            whole._gram = rows(slice(0, len(light._has)))
            return whole

        return bring_back

    def centered(self, keep: Keep = in_memory) -> Similarity:
        found = cosines(self._gram, self._has, keep=keep)
        if self._has.sum() > 1 and not found.has.any():
            found.why_empty = "every word has the same state"
        return found

    def products(self, places: np.ndarray) -> np.ndarray:
        """Returns the Gram matrix of some words, about the mean of all."""
        return self._gram[np.ix_(places, places)]

    def centered_on(self, words: np.ndarray, *, upper: bool = False, keep: Keep = in_memory) -> Similarity:
        """Returns the cosines about the mean of some words, given as a mask."""
        return cosines(self._gram, self._has, self._moved(words & self._has), upper=upper, keep=keep)

    def uncentered(self, *, upper: bool = False, keep: Keep = in_memory) -> Similarity:
        return cosines(self._gram, self._has & ~self._is_zero, self._moved(None), upper=upper, keep=keep)

    def _moved(self, words: np.ndarray | None) -> np.ndarray:
        """Returns what each word adds to its products if the centre is the mean of these words, or else the origin."""
        if (key := b"" if words is None else words.tobytes()) not in self._added:
            centered, offset = self._centered(), self._mean
            if words is not None:
                offset = -(words.astype(np.float32) @ centered) / np.float32(max(1, words.sum()))
            self._added[key] = (centered @ offset).astype(np.float64) + np.square(offset, dtype=np.float64).sum() / 2
        return self._added[key]


def cosines(
    gram: np.ndarray,
    has: np.ndarray,
    added: np.ndarray | None = None,
    *,
    upper: bool = False,
    keep: Keep = in_memory,
) -> Similarity:
    """Returns the cosines of gram[i, j] + added[i] + added[j]. A word whose vector has length 0 is missing.

    With `upper`, only the triangle above the diagonal is valid. The ridge reads no more.
    """
    dtype = np.float32 if added is None else np.float64
    added = np.zeros(len(gram)) if added is None else added
    squares = gram.diagonal() + 2 * added
    has = has & (squares > 0) & np.isfinite(squares)
    scale = (np.where(has, squares, np.inf) ** -0.5).astype(dtype)
    words = sample_of(has)
    shift = typical(
        (gram[np.ix_(words, words)] + added[words] + added[words, None]) * scale[words] * scale[words, None]
    )

    def make(rows: slice) -> np.ndarray:
        columns = slice(rows.start if upper else 0, None)
        if dtype is np.float32:
            block = gram[rows, columns] * scale[columns]
        else:
            block = gram[rows, columns] + added[columns]
            block += added[rows, None]
            block *= scale[columns]
        block *= scale[rows, None]
        result = np.empty((len(block), len(gram)), np.float32)
        result[:, : columns.start] = 0
        np.subtract(block, shift, out=result[:, columns], casting="same_kind")
        return result

    return Similarity(make, has, keep, shift)
