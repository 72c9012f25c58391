"""A table's cells as text, and how a reader refuses one of them."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.layouts import Layout
from semlake.lake.errors import SemlakeError

_TALLY = b"tally"


@dataclass(frozen=True)
class Sheet:
    """A sheet holds a file's cells. An empty or missing cell is "", and no text stands for null."""

    path: InputFile
    layout: Layout
    header: list[str]
    cells: pa.Table
    places: np.ndarray
    unit: str
    delimiter: str | None
    is_na_a_word: bool
    """If the file has another way to mark a missing value, an NA that is left is surely the word."""
    typed_as_text: frozenset[str] | None
    """In a spreadsheet, these cells look like numbers but are text, so their marks are open to doubt."""

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, column: str) -> bool:
        return column in self.cells.column_names

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        return self.cells[column]

    def where(self, is_kept: Any) -> "Sheet":
        return replace(self, cells=self.cells.filter(is_kept), places=self.places[np.asarray(is_kept)])

    def with_column(self, name: str, cells: Any) -> "Sheet":
        return replace(self, cells=self.cells.set_column(self.cells.column_names.index(name), name, cells))

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def refuse(self, is_bad: Any, column: str, fault: str) -> None:
        """Stops at the first row that is marked, if there is one."""
        marks = np.asarray(is_bad)
        if marks.any():
            row = int(marks.argmax())
            value = self[column][row].as_py()
            raise SemlakeError(f"{self.path}, {self.place(row)}: `{column}` is {value[:80]!r}, {fault}")

    def refuse_repeats(self, keys: dict[str, Any], fix: str) -> None:
        """Stops at the first row whose keys an earlier row has too."""
        table = pa.table(keys)
        if table.group_by(list(keys)).aggregate([]).num_rows == len(self):
            return
        frame = table.to_pandas()
        row = int(frame.duplicated().argmax())
        first = int((frame == frame.iloc[row]).all(axis=1).argmax())
        key = ", ".join(f"{name} {table[name][row].as_py()!r}" for name in keys)
        raise SemlakeError(f"{self.path}, {self.place(row)} repeats {key} of {self.place(first)}. {fix}")


class Tally(NamedTuple):
    """A tally says how much a reader was given, and how many rows it skipped."""

    rows: int
    files: int = 1
    without_item: int = 0
    without_answer: int = 0
    other_files: str = ""
    """These are a folder's entries that are no tables, counted by ending, such as "2 .log, 1 .txt"."""
    text_columns: str = ""
    """These columns cannot be averaged over participants."""


def with_tally(table: pa.Table, tally: Tally) -> pa.Table:
    return table.replace_schema_metadata({_TALLY: json.dumps(tally)})


def tally_of(table: pa.Table) -> Tally:
    recorded = (table.schema.metadata or {}).get(_TALLY)
    return Tally(*json.loads(recorded)) if recorded else Tally(len(table))
