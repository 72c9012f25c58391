"""Nearest neighbours, and how many two similarity matrices share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.correlation import as_similarities
from semlake.analysis.stats.similarity import Similarity
from semlake.lake.errors import SemlakeError

# Ranked beyond k, so that one ranking serves comparisons which each lack a few words.
SPARE_NEIGHBORS = 32


def neighbor_overlap(a: ArrayLike, b: ArrayLike, k: int) -> float | None:
    """Returns the mean shared fraction of each word's k nearest neighbours, or None if there are too few words.

    A word is not its own neighbour, and ties go to the earlier word. A word that is equally similar to all
    others has no neighbours, and is left out.
    """
    if k < 1:
        raise SemlakeError(f"k is {k}, and must be at least 1.")
    first, second = as_similarities(a, b)
    return overlaps(first, second, [k], has_neighbors(first) & has_neighbors(second))[k]


def has_neighbors(similarity: Similarity) -> np.ndarray:
    """Returns a mask. It lacks, for one, a cue that shares no response with any other."""

    def varies(words: np.ndarray, block: np.ndarray) -> np.ndarray:
        is_other = similarity.has & (np.arange(block.shape[1]) != words[:, None])
        differs = block != block[np.arange(len(words)), is_other.argmax(axis=1)][:, None]
        return (differs & is_other).any(axis=1)

    return similarity.remember(
        "varies", similarity.has, lambda: similarity.has & np.concatenate(similarity.map(varies))
    )


def overlaps(
    a: Similarity, b: Similarity, ks: Sequence[int], among: np.ndarray | None = None
) -> dict[int, float | None]:
    """Returns every k at once, on the words in the mask `among`. It is None where all others would be neighbours."""
    words = a.has & b.has & (True if among is None else among)
    n = int(words.sum())
    depth = max((k for k in ks if k < n - 1), default=0)
    if not depth:
        return dict.fromkeys(ks)

    ranks = np.arange(depth, dtype=np.min_scalar_type(depth))
    in_a, in_b = nearest(a, words, depth), nearest(b, words, depth)

    def count(rows: slice) -> np.ndarray:
        starts = np.arange(rows.stop - rows.start)[:, None] * len(words)
        rank_in_a = np.full(len(starts) * len(words), depth, ranks.dtype)
        rank_in_a[starts + in_a[rows]] = ranks
        # A neighbour is shared from the k at which the later of its two ranks is reached.
        return np.bincount(np.maximum(rank_in_a.take(starts + in_b[rows]), ranks).ravel(), minlength=depth + 1)

    shared = np.sum(map_blocks(count, n, len(words) // 4), axis=0).cumsum()
    return {k: float(shared[k - 1] / (n * k)) if k <= depth else None for k in ks}


def nearest(similarity: Similarity, words: np.ndarray, depth: int) -> np.ndarray:
    """Returns the nearest of each of `words` among those words, as [word, rank] and as places in the vocabulary."""

    def compute() -> np.ndarray:
        has, rows = similarity.has, np.flatnonzero(words)
        deeper = min(depth + SPARE_NEIGHBORS, int(has.sum()) - 1)
        ranked = similarity.remember(f"ranked{deeper}", has, lambda: rank(similarity, np.flatnonzero(has), has, deeper))
        if len(rows) == len(ranked):
            return ranked[:, :depth]
        ranked = ranked[words[has]]
        is_kept = words[ranked]
        counts = is_kept.cumsum(axis=1, dtype=np.int32)
        is_full = counts[:, -1] >= depth
        found = np.empty((len(rows), depth), ranked.dtype)
        found[is_full] = ranked[is_kept & (counts <= depth) & is_full[:, None]].reshape(-1, depth)
        found[~is_full] = rank(similarity, rows[~is_full], words, depth)
        return found

    return similarity.remember(f"nearest{depth}", words, compute)


def rank(similarity: Similarity, rows: np.ndarray, among: np.ndarray, depth: int) -> np.ndarray:
    """Returns the `depth` nearest words of each of the ascending `rows`, out of the mask `among`.

    A value and its place are packed into one integer, so a partial sort breaks ties by place.
    """
    excluded, places = np.flatnonzero(~among), np.arange(len(among), dtype=np.int64)

    def nearest_of(words: np.ndarray, block: np.ndarray) -> np.ndarray:
        distances = np.float32(0) - block  # which also turns -0.0 into 0.0
        distances[:, excluded] = np.inf
        distances[np.arange(len(distances)), words] = np.inf
        bits = distances.view(np.int32)
        bits ^= (bits >> 31) & 0x7FFFFFFF  # integers in the order of the floats
        keys = bits.astype(np.int64)
        keys <<= 32
        keys |= places
        keys.partition(depth - 1, axis=1)
        return (np.sort(keys[:, :depth], axis=1) & 0xFFFFFFFF).astype(kind)

    kind = np.min_scalar_type(len(among))
    return np.concatenate([np.empty((0, depth), kind), *similarity.map(nearest_of, np.isin(places, rows))])
