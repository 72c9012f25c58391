"""The matrices that a study file gives, set against the study's words and its texts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from semlake.analysis.facts import by_reference
from semlake.analysis.items import Items
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.correlation import MIN_WORDS, correlate
from semlake.analysis.stats.geometry import cosines
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Keep, Similarity
from semlake.analysis.step import Input
from semlake.lake.sealed import Document
from semlake.lake.spelling import own_places


class Given(NamedTuple):
    by_participant: np.ndarray
    """It is [participant, label, label], and higher for what is more alike."""
    mean: np.ndarray
    places: np.ndarray
    """Each word or text has its place among the labels, or -1."""

    def values(self, rows: slice) -> np.ndarray:
        """Returns some rows of the participants' mean, with NaN for a word or text that it lacks."""
        own = self.places[rows]
        return np.where((own >= 0)[:, None] & (self.places >= 0), self.mean[np.ix_(own, self.places)], np.nan)

    def similarity(self, keep: Keep) -> Similarity:
        """It is scaled to the range of cosines, so that no unit of measurement is too small for float32."""
        pairs = self.mean[np.tri(len(self.mean), k=-1, dtype=bool)]
        centre, scale = pairs.mean(), np.ptp(pairs) or 1
        return Similarity(
            lambda rows: ((self.values(rows) - centre) / scale).astype(np.float32), self.places >= 0, keep
        )


def as_given(table: pa.Table, names: list[str], *, are_words: bool) -> Given | None:
    """Returns None if the stored matrix has too few of these words, or of the texts with these ids."""
    labels = table["label"].unique().to_pylist()
    places = np.array(own_places(names, labels, any_case=are_words), np.int64)
    if (places >= 0).sum() < MIN_WORDS:
        return None
    values = table["similarities"].combine_chunks().flatten().to_numpy().reshape(-1, len(labels), len(labels))
    return Given(values, values.mean(axis=0), places)


class GivenMatrices(Input):
    reads = ("matrices", "items")

    def start(self) -> None:
        tables, facts = by_reference(self.read("matrices")), self.work.facts
        ids = [each for shard in self.read("items") if tables for each in shard.read()["item"].to_pylist()]
        labels = {label for table in tables.values() for label in table["label"].unique().to_pylist()}
        self.texts = Items(each for each in ids if each in labels)
        """Only these texts are compared, so a study may have many more than a matrix could hold."""
        self.of_words = {
            name: each._replace(places=each.places[facts.is_sampled])
            for name, table in tables.items()
            if (each := as_given(table, facts.words, are_words=True))
        }
        self.of_texts = {
            name: each for name, table in tables.items() if (each := as_given(table, self.texts, are_words=False))
        }
        self.word_references, self._text_references = (
            {name: each.similarity(self.work.shelve) for name, each in given.items()}
            for given in (self.of_words, self.of_texts)
        )

    def of(self, states: States) -> dict[str, Similarity]:
        """States that were taken with the instruction masked are of other texts than a matrix is about."""
        if states.is_of_words:
            return self.word_references
        return {} if states.key["is_masked"] else self._text_references

    def keyed(self, states: States) -> list[tuple[Document, Similarity]]:
        """Returns them with the columns that name each in a table of references."""
        return [({"reference": name, "condition": None}, each) for name, each in self.of(states).items()]

    def cosines(self, layer: Layer) -> Similarity:
        """Returns the layer's side of a comparison. It is centred on all the words or texts that have a state."""
        if layer.states.is_of_words:
            return layer.cosines
        return layer.remember(self, lambda: self._of_texts(layer))

    def rsa(self, layer: Layer, reference: Similarity) -> Estimate:
        return layer.remember(reference, lambda: correlate(self.cosines(layer), reference))

    def _of_texts(self, layer: Layer) -> Similarity:
        ids, has_state = layer.states.stored.items, ~np.isnan(layer.vectors[:, 0])
        mean = layer.vectors.sum(axis=0, dtype=np.float64, where=has_state[:, None]) / max(1, has_state.sum())
        centered = self.texts.arrange(ids, layer.vectors) - mean.astype(np.float32)
        has = self.texts.mask(ids) & ~np.isnan(centered[:, 0])
        found = cosines(np.nan_to_num(centered @ centered.T), has)
        if has.sum() > 1 and not found.has.any():
            found.why_empty = "every text has the same state"
        return found


def unmasked(key: Document) -> Document:
    """Returns a row's columns for a table that has no place for masked states."""
    return {name: value for name, value in key.items() if name != "is_masked"}
