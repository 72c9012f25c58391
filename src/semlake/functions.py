"""The SQL functions `state` and `similarity`. Nothing is read, and the analysis is not imported, until one is used."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import duckdb
import numpy as np
import pyarrow as pa

from semlake.lake.contents import Contents
from semlake.lake.store import Store

if TYPE_CHECKING:
    from semlake.analysis.matrices import Matrices, Matrix
    from semlake.lake.activations import Activations

MACROS = """
    create macro state(study, model, strategy, layer, item) as semlake_state(study, model, strategy, layer, item);
    create macro similarity(study, model, source, layer, word, other, condition := 'default', strategy := null) as
        semlake_similarity(study, model, source, layer, coalesce(condition, 'default'), strategy, word, other);
    comment on macro state is 'The hidden state of a word or text, as a list of floats.';
    comment on macro similarity is 'The cosine of two words in a layer, a paradigm, a reference or the consensus.'"""
LAYER_BYTES, BLOCK_BYTES, ROW_BYTES = 1 << 29, 1 << 28, 1 << 27
"""A connection keeps so much of the layers that it read last, of blocks of similarities, and of single rows."""
ROWS_AT_ONCE = 64
Column: TypeAlias = pa.ChunkedArray


class Recent:
    """It keeps the values that were used last, up to a size. The very last always stays."""

    def __init__(self, limit_bytes: int) -> None:
        self._room, self._kept = limit_bytes, OrderedDict[Hashable, tuple[Any, int]]()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def get(self, key: Hashable, n_bytes: int, make: Callable[[], Any]) -> Any:
        if key not in self._kept:
            while self._kept and self._room < n_bytes:
                self._room += self._kept.popitem(last=False)[1][1]
            self._kept[key] = make(), n_bytes
            self._room -= n_bytes
        self._kept.move_to_end(key)
        return self._kept[key][0]


class Study:
    """It has what the functions know of one study, at one moment."""

    def __init__(self, held: Contents, warn: Callable[[str], None]) -> None:
        self.held, self._warn = held, warn
        self.serial = object()
        """This names it in what is kept, without keeping it alive."""
        self._stored: dict[tuple[str, str], tuple[Activations, dict[str, int]]] = {}
        self._found: dict[tuple[Any, ...], Matrix] = {}

    def warn_again(self) -> None:
        self._stored.clear()
        self._found.clear()

    def states(self, model: str, strategy: str) -> tuple["Activations", dict[str, int]]:
        """Returns the states, and each item's place among them."""
        from semlake.lake.activations import find_activations

        if (model, strategy) not in self._stored:
            stored = find_activations(self.held, model, strategy, self._warn)
            self._stored[model, strategy] = stored, {item: place for place, item in enumerate(stored.items)}
        return self._stored[model, strategy]

    def matrix(self, *asked: Any) -> "Matrix":
        if asked not in self._found:
            self._found[asked] = self._matrices.find(*asked)
        return self._found[asked]

    @cached_property
    def _matrices(self) -> "Matrices":
        from semlake.analysis.matrices import Matrices

        return Matrices(self.held, self._warn)


class Functions:
    """DuckDB calls these with up to 2,048 rows at a time, from any of its threads. They take turns."""

    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self._store, self._warn, self._lock = store, warn, threading.Lock()
        self._studies, self._looked_at = dict[str, Study](), set[str]()
        self._layers, self._blocks, self._rows = Recent(LAYER_BYTES), Recent(BLOCK_BYTES), Recent(ROW_BYTES)

    def add_to(self, connection: duckdb.DuckDBPyConnection) -> None:
        place = ["varchar", "varchar", "varchar", "bigint"]
        create: Any = partial(connection.create_function, type="arrow", null_handling="special")
        create("semlake_state", self._state, [*place, "varchar"], "float[]")
        create("semlake_similarity", self._similarity, [*place, *["varchar"] * 4], "double")
        connection.execute(MACROS)

    def look_again(self) -> None:
        """The next call reads its study as it is then. What was computed from the same data still serves."""
        self._looked_at = set()

    def contents(self, study: str) -> Contents:
        """Returns the study as the functions see it."""
        with self._lock:
            return self._study(study).held

    def _state(self, study: Column, model: Column, strategy: Column, layer: Column, item: Column) -> pa.Array:
        found: list[np.ndarray | None] = [None] * len(item)
        with self._lock:
            for (name, *asked, number), rows, (items,) in _groups([study, model, strategy, layer], [item]):
                stored, places = self._study(name).states(*asked)
                at = _places(items, places)
                distinct, which = np.unique(at[at >= 0], return_inverse=True)
                states = stored.layer(number, distinct)
                for row, place in zip(rows[at >= 0], which, strict=True):
                    found[row] = None if np.isnan(states[place, 0]) else states[place]
        return pa.array(found, pa.list_(pa.float32()))

    def _similarity(
        self,
        study: Column,
        model: Column,
        source: Column,
        layer: Column,
        condition: Column,
        strategy: Column,
        word: Column,
        other: Column,
    ) -> pa.Array:
        values, keys = np.full(len(word), np.nan), [study, model, source, layer, condition, strategy]
        with self._lock:
            for (name, *asked), rows, pairs in _groups(keys, [word, other], may_be_null=(3, 5)):
                matrix = (known := self._study(name)).matrix(*asked)
                first, second = (_places(words, matrix.labels.places) for words in pairs)
                if (has := (first >= 0) & (second >= 0)).any():
                    values[rows[has]] = self._entries((known.serial, *asked), matrix, first[has], second[has])
        # `pa.array` would import pandas, which takes as long as reading a layer.
        is_valid = np.packbits(~np.isnan(values), bitorder="little")
        return pa.Array.from_buffers(pa.float64(), len(values), [pa.py_buffer(is_valid), pa.py_buffer(values)])

    def _study(self, name: str) -> Study:
        if name not in self._looked_at:
            held, known = Contents.load(self._store, name), self._studies.get(name)
            if known and (known.held.data, known.held.description) == (held.data, held.description):
                known.warn_again()
            else:
                self._studies[name] = Study(held, self._warn)
            self._looked_at.add(name)
        return self._studies[name]

    def _entries(self, key: Hashable, matrix: "Matrix", first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Rows outlast their layer, so that a query which goes back and forth among many layers reads each once."""
        n = len(matrix.labels)

        def block_at(start: int) -> np.ndarray:
            return self._layers.get(key, matrix.layer_bytes, matrix.load)(slice(start, min(start + ROWS_AT_ONCE, n)))

        def row_of(word: int) -> np.ndarray:
            start = word - word % ROWS_AT_ONCE
            return self._blocks.get((key, start), 8 * n * ROWS_AT_ONCE, partial(block_at, start))[word - start].copy()

        def n_unread(words: np.ndarray) -> int:
            return sum((key, word) not in self._rows for word in np.unique(words).tolist())

        # A layer's rows equal its columns. Those of other matrices may differ in the last digit.
        if matrix.layer_bytes and n_unread(second) < n_unread(first):
            first, second = second, first
        values = np.empty(len(first))
        for word in np.unique(first).tolist():
            values[first == word] = self._rows.get((key, word), 8 * n, partial(row_of, word))[second[first == word]]
        return values


def udf_cause(error: Exception) -> str:
    """Where `state` or `similarity` refuses, DuckDB puts a few words about Python before the message."""
    return str(error).split("UDF: SemlakeError: ")[-1]


def _places(names: Sequence[str], among: Mapping[str, int]) -> np.ndarray:
    """Returns -1 for an unknown name. It is no error, since DuckDB may call a function before a join has dropped it."""
    return np.array([among.get(name, -1) for name in names])


def _groups(
    keys: Sequence[Column], words: Sequence[Column], may_be_null: Sequence[int] = ()
) -> Iterator[tuple[tuple[Any, ...], np.ndarray, list[tuple[Any, ...]]]]:
    """Yields each value of the keys, with the places of its rows and their words. It skips the rows with a null."""
    columns, n_keys = [*keys, *words], len(keys)
    groups, needed = defaultdict(list), [place for place in range(len(columns)) if place not in may_be_null]
    for number, row in enumerate(zip(*(column.to_pylist() for column in columns), strict=True)):
        if all(row[place] is not None for place in needed):
            groups[row[:n_keys]].append((number, *row[n_keys:]))
    for key, rows in groups.items():
        numbers, *others = zip(*rows, strict=True)
        yield key, np.array(numbers), others
