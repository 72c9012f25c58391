"""The references that come from outside files or BERT, and the word-pair ratings."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse, stats

from semlake.analysis.stats.counts import ppmi, row_cosines
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.workspace import Workspace

MIN_RATED_PAIRS = 5


class Ratings(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    ratings: np.ndarray


def _names(work: Workspace, kind: str) -> list[str]:
    return sorted({shard.key["reference"] for shard in work.store.shards(kind, study=work.study)})


def matches(words: Iterable[str], among: Iterable[str]) -> np.ndarray:
    """Each word's place in `among`: exactly, or else without regard to case, or else -1."""
    exact: dict[str, int] = {}
    folded: dict[str, int] = {}
    for place, word in enumerate(among):
        exact.setdefault(word, place)
        folded.setdefault(word.casefold(), place)
    return np.array([exact.get(word, folded.get(word.casefold(), -1)) for word in words], dtype=np.int64)


def vector_references(work: Workspace) -> dict[str, Similarity]:
    found = {}
    for name in _names(work, "vectors"):
        shards = work.store.shards("vectors", study=work.study, reference=name)
        table = pa.concat_tables(shard.read() for shard in shards)
        words = table["word"].to_pylist()
        table = table.filter(pa.array([word in work.places for word in words], pa.bool_()))
        words = table["word"].to_pylist()
        values = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(words), -1 if words else 1)
        found[name] = Geometry(work.in_word_order(words, values), work.mask(words)).uncentered(keep=work.shelve)
        sought = work.mask([word for shard in shards for word in shard.notes["sought"] if word in work.places])
        work.leave_out(sought & ~found[name].has, "no vector", source=name)
        work.leave_out(~sought, "joined the study after the vectors: import them again", source=name)
    return found


def norm_references(work: Workspace) -> dict[str, Similarity]:
    """PPMI is taken over the whole file, and then the study's cues are picked out."""
    found = {}
    for name in _names(work, "norms"):
        table = work.store.read("norms", study=work.study, reference=name)
        cues, responses = (table[column].combine_chunks().dictionary_encode() for column in ("cue", "response"))
        cells = (cues.indices.to_numpy(), responses.indices.to_numpy())
        shape = (len(cues.dictionary) + 1, len(responses.dictionary))  # the last row is empty, for place -1
        weighted = ppmi(sparse.csr_array((table["n"].to_numpy(), cells), shape=shape))
        found[name] = row_cosines(weighted[matches(work.words, cues.dictionary.to_pylist())], work.shelve)
        work.leave_out(~found[name].has, "not a cue of the norms", source=name)
    return found


def load_ratings(work: Workspace) -> dict[str, Ratings]:
    found = {}
    for name in _names(work, "ratings"):
        table = work.store.read("ratings", study=work.study, reference=name)
        first, second = (matches(table[column].to_pylist(), work.words) for column in ("word1", "word2"))
        covered = (first >= 0) & (second >= 0) & (first != second)
        found[name] = Ratings(first[covered], second[covered], table["rating"].to_numpy()[covered])
    return found


def compare_with_ratings(work: Workspace, ratings: dict[str, Ratings], similarity: Similarity, **key: object) -> None:
    for name, (first, second, rated) in ratings.items():
        covered = similarity.has[first] & similarity.has[second]
        pairs = similarity.matrix[first[covered], second[covered]], rated[covered]
        rho = reason = None
        if covered.sum() < MIN_RATED_PAIRS:
            reason = f"fewer than {MIN_RATED_PAIRS} rated pairs are in the vocabulary"
        elif not all(map(np.ptp, pairs)):
            reason = "all the covered pairs are equally similar"
        else:
            rho = float(stats.spearmanr(*pairs).statistic)
        work.add("rating_correlations", **key, ratings=name, rho=rho, n_pairs=int(covered.sum()), reason=reason)
