"""What every step works with: a study's inputs, a shelf for large arrays, and the rows of results."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semlake.analysis.settings import AnalysisSettings
from semlake.analysis.stats.similarity import Stored, in_memory
from semlake.lake.activations import Activations
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store

SHELVED_FROM_BYTES = 1 << 20


class Workspace:
    def __init__(self, store: Store, study: str, scratch: Path) -> None:
        self.store, self.study, self.description = store, study, store.study(study)
        self.settings = AnalysisSettings.model_validate(self.description["analysis"])
        self.tables = Snapshot(store, memory_limit="1GB", temp_directory=str(scratch / "spill"))
        self.words: list[str] = [row["word"] for row in self.description["vocabulary"]]
        self.states = {
            (shard.key["model"], shard.key["strategy"]): Activations(shard)
            for shard in store.shards(ACTIVATIONS, study=study)
        }
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._scratch, self._numbers = scratch, itertools.count()

    @cached_property
    def places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def mask(self, words: Sequence[str]) -> np.ndarray:
        found = np.zeros(len(self.words), bool)
        found[[self.places[word] for word in words]] = True
        return found

    def in_word_order(self, words: Sequence[str], values: np.ndarray) -> np.ndarray:
        """Rows of 0 stand for the words that are not there."""
        if list(words) == self.words:
            return values
        spread = np.zeros((len(self.words), *values.shape[1:]), values.dtype)
        spread[[self.places[word] for word in words]] = values
        return spread

    def add(self, table: str, **columns: Any) -> None:
        self.rows[table].append(columns)

    def leave_out(self, is_missing: np.ndarray, reason: str, **source: str | None) -> None:
        for place in np.flatnonzero(is_missing):
            self.add("left_out", word=self.words[place], reason=reason, **source)

    def shelve(self, array: np.ndarray) -> Stored:
        """On disk, and mapped only while in use. So memory does not grow with models or references."""
        if array.nbytes < SHELVED_FROM_BYTES:
            return in_memory(array)
        path = self._scratch / f"{next(self._numbers)}.npy"
        np.save(path, array)

        def fetch() -> np.ndarray:
            return np.asarray(np.load(path, mmap_mode="r"))

        weakref.finalize(fetch, path.unlink, missing_ok=True)
        return fetch
