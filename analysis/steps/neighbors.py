"""Nearest neighbours: how many a layer shares with each reference, and some to look at."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.comparisons import References
from semlake.analysis.layers import Layer
from semlake.analysis.stats.neighbors import has_neighbors, overlaps, rank
from semlake.analysis.stats.similarity import Rows, Similarity
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, CUE, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, REFERENCE, result
from semlake.lake.settings import Section

N_EXAMPLE_CUES, N_EXAMPLE_NEIGHBORS = 8, 5


class NeighborOverlap(Step):
    reads = ("states", References)
    tables = {
        "neighbor_overlap": result(
            "A layer against a reference, at one k.",
            *AT_LAYER,
            REFERENCE,
            CONDITION,
            integer("k", "The number of nearest neighbours."),
            number("overlap", "The mean shared fraction. Chance is k / (n_words - 1)."),
            N_WORDS,
            REASON,
        ),
    }

    class Settings(Section):
        neighbors: list[PositiveInt] = [5, 10, 20, 50, 100, 200]
        """How many nearest neighbours of each word are compared between a layer and a reference. Numbers that the
        vocabulary is too small for are skipped."""

    settings: Settings

    def on_layer(self, layer: Layer) -> None:
        ks = sorted({k for k in self.settings.neighbors if k < len(self.work.words) - 1})
        for key, reference in self.read(References).of(layer.states):
            words = layer.cosines.has & has_neighbors(reference)
            n_words = int(words.sum())
            for k, overlap in overlaps(layer.cosines, reference, ks, words).items():
                reason = "too few words for this k" if overlap is None else None
                self.add("neighbor_overlap", **layer.key, **key, k=k, overlap=overlap, n_words=n_words, reason=reason)


class Neighbors(Step):
    reads = ("states", Behaviors)
    tables = {
        "neighbors": result(
            "A near neighbour of an example cue, at a layer or in a paradigm.",
            *AT_LAYER,
            PARADIGM,
            CONDITION,
            CUE,
            integer("rank", "From 1."),
            text("neighbor", "The word."),
        ),
    }

    class Settings(Section):
        example_cues: list[str] = []
        """The words whose neighbours the report shows. By default, eight spread over the vocabulary."""

    settings: Settings

    def start(self) -> None:
        words = self.work.words
        spread = words[:: max(1, len(words) // N_EXAMPLE_CUES)][:N_EXAMPLE_CUES]
        self._is_example = words.mask([cue for cue in self.settings.example_cues if cue in words.places] or spread)
        for behavior in self.read(Behaviors).every.values():
            self._add_nearest(behavior.ppmi, behavior.key, behavior.grams["ppmi"])

    def on_layer(self, layer: Layer) -> None:
        self._add_nearest(layer.cosines, layer.key)

    def _add_nearest(self, similarity: Similarity, key: dict[str, Any], shared: Rows | None = None) -> None:
        """`shared` is 0 for two cues that have no response in common, which are no neighbours."""
        words, rows = self.work.words, np.flatnonzero(self._is_example & similarity.has)
        if (depth := min(N_EXAMPLE_NEIGHBORS, int(similarity.has.sum()) - 1)) > 0:
            for row, places in zip(rows, rank(similarity, rows, similarity.has, depth), strict=True):
                near = places[shared(slice(row, row + 1))[0, places] > 0] if shared else places
                for rank_, place in enumerate(near, start=1):
                    self.add("neighbors", **key, cue=words[row], rank=rank_, neighbor=words[place])
