"""Cheap explanations: similarities between words that need neither behaviour nor the model's blocks."""

from typing import Any, Literal, get_args

import numpy as np

from semlake.analysis.inputs.given import GivenMatrices
from semlake.analysis.inputs.properties import Properties
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.similarity import Similarity, on_demand, sample_of, typical
from semlake.analysis.stats.strings import numbered
from semlake.analysis.step import Input
from semlake.lake.settings import Section

Control = Literal["category", "token_count", "frequency", "spelling", "layer_0", "output_embedding"]


class Explanations(Input):
    reads = (Properties, GivenMatrices, "encodings")

    class Settings(Section):
        controls: list[Control] = list(get_args(Control))
        """The cheap explanations to set against each match between behaviour and states: `category`, `token_count`,
        `frequency`, `spelling`, `layer_0` and `output_embedding`. By default, all that the study has data for. An empty
        list turns them off."""

    settings: Settings

    def of(self, states: States) -> dict[str, Similarity]:
        """Returns those that are known for these states, and that tell some pairs of words from others."""
        found = {name: self._make(name, states) for name in dict.fromkeys(self.settings.controls)}
        return {name: each for name, each in found.items() if each}

    def _make(self, name: str, states: States) -> Similarity | None:
        if not states.is_of_words:
            return self._of_texts(name, states)
        if name == "layer_0":
            return Layer(states, 0).geometry.centered(self.work.shelve) if 0 in states.stored.layers else None
        if name == "output_embedding":
            if (stored := states.stored.output_embeddings()) is None:
                return None
            return states.geometry_of(states.as_compared(stored)).centered(self.work.shelve)
        if name == "token_count":
            counts = dict(zip(states.stored.items, states.shard.notes.n_tokens or (), strict=False))
            return _by_nearness(np.log(np.array([counts.get(word) for word in self.work.words], float)))
        return self.work.remember((Explanations, name), lambda: self._of_words(name))

    def _of_texts(self, name: str, states: States) -> Similarity | None:
        given = self.read(GivenMatrices)
        if name == "layer_0" and 0 in states.stored.layers:
            return found if (found := given.cosines(Layer(states, 0))).has.any() else None
        if name != "token_count":
            return None
        own = (each for each in self.read("encodings") if each.part == states.shard.part)
        counts = {row["item"]: row["n_tokens"] for each in own for row in each.read().to_pylist()}
        return _by_nearness(np.log(np.array([counts.get(text) for text in given.texts], float)))

    def _of_words(self, name: str) -> Similarity | None:
        if name == "spelling":
            return self._spelling()
        values: list[Any] = self.read(Properties).shared.get(name, [None])
        if name == "frequency":
            numbers = np.array([each if isinstance(each, int | float) else None for each in values], float)
            # Below 0, the frequencies are logarithms already.
            return _by_nearness(numbers if (numbers < 0).any() else np.log1p(numbers))
        has, codes = np.array([each is not None for each in values]), numbered(list(map(str, values)))[1]
        if not 1 < len(set(codes[has])) < has.sum():
            return None
        return Similarity(lambda rows: (codes[rows, None] == codes).astype(np.float32), has, on_demand)

    def _spelling(self) -> Similarity:
        """The similarity is one less the edit distance over the longer word's length."""
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cdist

        words = self.work.words
        return Similarity(
            lambda rows: cdist(words[rows], words, scorer=Levenshtein.normalized_similarity, dtype=np.float32),
            np.ones(len(words), bool),
            self.work.shelve,
        )


def _by_nearness(values: np.ndarray) -> Similarity | None:
    """The nearer two words' values, the more similar they are. NaN is a missing word."""
    has = np.isfinite(values)
    if not has.any() or not np.ptp(values[has]):
        return None
    scaled = (np.where(has, values, 0) / np.ptp(values[has])).astype(np.float32)
    sample = scaled[sample_of(has)]
    shift = np.float32(typical(np.abs(sample[:, None] - sample)))
    return Similarity(lambda rows: shift - np.abs(scaled[rows, None] - scaled), has, on_demand)
