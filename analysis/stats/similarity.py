"""Similarity matrices over a vocabulary, of which some words may be missing."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.blocks import Found, map_blocks
from semlake.lake.errors import SemlakeError

Rows = Callable[[slice], np.ndarray]
"""Gives some consecutive rows of a large float32 array, so that no statistic needs the whole of it at once."""
Keep = Callable[[Rows, tuple[int, int]], Rows]
"""Puts such an array of this shape away, in memory or on disk."""


def in_memory(rows: Rows, shape: tuple[int, int]) -> Rows:
    array = np.empty(shape, np.float32)
    map_blocks(lambda block: np.copyto(array[block], rows(block)), *shape)
    return array.__getitem__


def on_demand(rows: Rows, shape: tuple[int, int]) -> Rows:
    """It serves an array that is read once, or is in memory already."""
    return rows


class Similarity:
    """It is float32 [word, word], with 0 on the diagonal and for missing words.

    The values are the similarities less a constant near their mean. No statistic here depends on that
    constant, and without it float32 would lose the small differences between cosines near 1.
    """

    _serials = itertools.count()

    def __init__(self, make: Rows, has: np.ndarray, keep: Keep = in_memory, shift: float = 0) -> None:
        """`make` gives new arrays, from which `shift` is already taken."""
        missing = np.flatnonzero(~has)

        def cleared(rows: slice) -> np.ndarray:
            block = make(rows)
            np.fill_diagonal(block[:, rows], 0)
            block[~has[rows]] = block[:, missing] = 0
            return block

        self.has, self.rows = has, keep(cleared, (len(has), len(has)))
        self.why_empty: str | None = None
        self._shift = shift
        self.serial = next(self._serials)
        """This names it in what others remember, without keeping it alive."""
        self._remembered: dict[tuple[str, bytes], Any] = {}

    @classmethod
    def of(cls, values: ArrayLike, has: np.ndarray | None = None, keep: Keep = in_memory) -> "Similarity":
        """Takes any square matrix. By default a word is missing if its whole row is NaN."""
        values = np.asarray(values)
        if values.ndim != 2 or values.shape[0] != values.shape[1]:
            raise SemlakeError(f"A similarity matrix must be square, and this one has shape {values.shape}.")
        if has is None:
            off_diagonal = ~np.eye(len(values), dtype=bool)
            has = (~np.isnan(values) & off_diagonal).any(axis=1)
            used = values[np.ix_(has, has)][off_diagonal[np.ix_(has, has)]]
            mirrored = values.T[np.ix_(has, has)][off_diagonal[np.ix_(has, has)]]
            if not np.isfinite(used).all():
                raise SemlakeError("The matrix has NaN or infinity. To leave a word out, make its row and column NaN.")
            if not np.allclose(used, mirrored, rtol=1e-4, atol=1e-5 * np.abs(used).max(initial=0)):
                raise SemlakeError("The matrix is not symmetric. Average it with its transpose first.")
        words = sample_of(has)
        shift = typical(values[np.ix_(words, words)])
        return cls(lambda rows: (values[rows] - shift).astype(np.float32), has, keep)

    @property
    def matrix(self) -> np.ndarray:
        return self.rows(slice(0, len(self.has)))

    def values(self, rows: slice | None = None) -> np.ndarray:
        """Returns it, or some consecutive rows, as the cosines that it stands for. A missing word's are NaN."""
        rows = rows or slice(0, len(self.has))
        values = np.add(self.rows(rows), self._shift, dtype=np.float64)
        np.fill_diagonal(values[:, rows], 1)
        values[~self.has[rows]] = values[:, ~self.has] = np.nan
        return values

    def map(self, work: Callable[[np.ndarray, np.ndarray], Found], words: np.ndarray | None = None) -> list[Found]:
        """`work` gets words and their rows, a few at a time: of all, or of those in the mask."""

        def of_block(rows: slice) -> list[Found]:
            places = np.arange(rows.start, rows.stop)
            if words is None or words[rows].all():
                return [work(places, self.rows(rows))]
            return [work(places[words[rows]], self.rows(rows)[words[rows]])] if words[rows].any() else []

        return [found for each in map_blocks(of_block, len(self.has), len(self.has)) for found in each]

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns the values of these pairs."""
        found = np.empty(len(first), np.float32)

        def take(places: np.ndarray, block: np.ndarray) -> None:
            here = np.isin(first, places)
            found[here] = block[np.searchsorted(places, first[here]), second[here]]

        self.map(take, np.isin(np.arange(len(self.has)), first))
        return found

    def remember(self, what: str, words: np.ndarray, compute: Callable[[], Any]) -> Any:
        """A reference meets every layer on the same words, so what it needs for them is computed once."""
        key = (what, np.packbits(words).tobytes())
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def within(self, words: np.ndarray, keep: Keep = in_memory) -> "Similarity":
        """Returns the matrix of just these words, given as a mask."""
        places = np.flatnonzero(words)
        return Similarity(lambda rows: self.matrix.take(places[rows], 0).take(places, 1), self.has[words], keep)


def sample_of(has: np.ndarray) -> np.ndarray:
    words = np.flatnonzero(has)
    return words[:: max(1, len(words) // 64)]


def typical(square: np.ndarray) -> float:
    pairs = square[np.triu_indices(len(square), 1)]
    return float(pairs.mean(dtype=np.float64)) if len(pairs) else 0.0
