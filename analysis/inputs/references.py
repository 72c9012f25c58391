"""The references that come from outside files or BERT."""

from typing import Any

import pyarrow as pa
from scipy import sparse

from semlake.analysis.facts import Facts, by_reference
from semlake.analysis.inputs.given import GivenMatrices
from semlake.analysis.items import matches
from semlake.analysis.stats.counts import ppmi, row_cosines
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Input


class Vectors(Input):
    reads = ("vectors",)

    @classmethod
    def peak_bytes(cls, settings: Any, facts: Facts) -> float:
        return facts.matrix_bytes

    def start(self) -> None:
        self.by_name: dict[str, Similarity] = {}
        for name, table in by_reference(self.read("vectors")).items():
            words, known = self.work.words, table["word"].to_pylist()
            values = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(known), -1 if known else 1)
            self.by_name[name] = Geometry(words.arrange(known, values), words.mask(known)).uncentered(
                keep=self.work.shelve
            )


class Outside(Input):
    """It has the vectors, the matrices of words and the norms, whose PPMI is taken before the cues are picked."""

    reads = (Vectors, "norms", GivenMatrices)

    def start(self) -> None:
        self.by_name = self.read(Vectors).by_name | {
            name: row_cosines(_norm_weights(table, self.work.words), self.work.shelve)
            for name, table in self.read("norms").items()
        }
        self.by_name |= self.read(GivenMatrices).word_references


def _norm_weights(norms: pa.Table, words: list[str]) -> sparse.csr_array:
    cues, responses = (norms[column].combine_chunks().dictionary_encode() for column in ("cue", "response"))
    cells = (cues.indices.to_numpy(), responses.indices.to_numpy())
    shape = (len(cues.dictionary) + 1, len(responses.dictionary))  # the last row is empty, for place -1
    return ppmi(sparse.csr_array((norms["n"].to_numpy(), cells), shape=shape))[
        matches(words, cues.dictionary.to_pylist())
    ]
