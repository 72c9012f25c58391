"""The one reader of tables: CSV, TSV, JSON Lines and Parquet, with every cell as text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.extract.readers import limits
from semlake.extract.readers.delimited import find_header, read_rows
from semlake.extract.readers.files import (
    JSON_LINES_SUFFIXES,
    existing_file,
    explained_failures,
    format_suffix,
    read_json_lines,
)
from semlake.extract.readers.layouts import Layout, find_layout, missing_columns
from semlake.lake.errors import SemlakeError

PARQUET_SUFFIXES = (".parquet", ".pq")
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
BATCH_ROWS = 16_384

Batch = tuple[Sequence[int] | np.ndarray, list[pa.Array]]
"""Some rows: their places in the file, and their columns."""


@dataclass(frozen=True)
class Sheet:
    """A file's cells. An empty or missing cell is "", and no text stands for null."""

    path: Path
    layout: Layout
    cells: pa.Table
    places: np.ndarray
    unit: str
    delimiter: str | None

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, column: str) -> bool:
        return column in self.cells.column_names

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        return self.cells[column]

    def where(self, is_kept: Any) -> "Sheet":
        return replace(self, cells=self.cells.filter(is_kept), places=self.places[np.asarray(is_kept)])

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def refuse(self, is_bad: Any, column: str, fault: str) -> None:
        """Stop at the first row that is marked, if there is one."""
        marks = np.asarray(is_bad)
        if marks.any():
            row = int(marks.argmax())
            value = self[column][row].as_py()
            raise SemlakeError(f"{self.path}, {self.place(row)}: `{column}` is {value[:80]!r}, {fault}")

    def refuse_repeats(self, keys: dict[str, Any], fix: str) -> None:
        """Stop at the first row whose keys an earlier row has too."""
        table = pa.table(keys)
        if table.group_by(list(keys)).aggregate([]).num_rows == len(self):
            return
        frame = table.to_pandas()
        row = int(frame.duplicated().argmax())
        first = int((frame == frame.iloc[row]).all(axis=1).argmax())
        key = ", ".join(f"{name} {table[name][row].as_py()!r}" for name in keys)
        raise SemlakeError(f"{self.path}, {self.place(row)} repeats {key} of {self.place(first)}. {fix}")


def read_sheet(path: str | Path, layouts: Sequence[Layout], max_rows: int | None = None) -> Sheet:
    """Read a table in the first of `layouts` whose columns it has. The suffix gives the format."""
    file = table_file(path)
    max_rows = max_rows or limits.MAX_TABLE_ROWS
    unit, delimiter = "line", None
    with explained_failures(file):
        if format_suffix(file) in PARQUET_SUFFIXES:
            unit = "row"
            names, batches = _read_parquet(file, max_rows)
        elif format_suffix(file) in JSON_LINES_SUFFIXES:
            names, batches = _read_json(file, max_rows)
        else:
            header = find_header(file, layouts)
            names, batches, delimiter = header.names, _batches(read_rows(file, header)), header.delimiter
        if not (layout := find_layout(layouts, names)):
            raise missing_columns(file, layouts, [names] if names else [])
        cells, places = _gather(batches, layout.rename(names, file), file, max_rows)
    return Sheet(file, layout, cells, places, unit, delimiter)


def table_file(path: str | Path) -> Path:
    file = existing_file(path)
    if format_suffix(file) in SPREADSHEET_SUFFIXES:
        raise SemlakeError(f'{file} is a spreadsheet. Save it as "CSV UTF-8".')
    limits.check_limit(file.stat().st_size, limits.MAX_TABLE_BYTES, "bytes", file)
    return file


def _gather(batches: Iterable[Batch], names: list[str], path: Path, max_rows: int) -> tuple[pa.Table, Any]:
    kept, places, n_rows, n_bytes = [], [], 0, 0
    for numbers, columns in batches:
        n_rows += len(numbers)
        n_bytes += sum(column.nbytes for column in columns)
        limits.check_limit(n_rows, max_rows, "rows", path)
        limits.check_limit(n_bytes, limits.MAX_TABLE_BYTES, "bytes once unpacked", path)
        # A first column without a name is the row index that pandas and R write.
        for index, name in enumerate(names[1:], 1):
            if not name and pc.any(pc.not_equal(pc.utf8_trim_whitespace(columns[index]), "")).as_py():
                raise SemlakeError(f"{path}: column {index + 1} has values but no name. Name or delete it.")
        kept.append(pa.table({name: column for name, column in zip(names, columns, strict=True) if name}))
        places.append(np.asarray(numbers))
    if not n_rows:
        raise SemlakeError(f"{path} has a header but no rows.")
    return pa.concat_tables(kept), np.concatenate(places)


def _batches(rows: Iterator[tuple[int, list[str]]]) -> Iterator[Batch]:
    while batch := list(islice(rows, BATCH_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        yield numbers, [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]


def _read_json(path: Path, max_rows: int) -> tuple[list[str], Iterator[Batch]]:
    names: dict[str, None] = {}
    for count, (_, record) in enumerate(read_json_lines(path), 1):  # any line may bring a new key
        names.update(dict.fromkeys(record))
        limits.check_limit(len(names), limits.MAX_COLUMNS, "columns", path)
        limits.check_limit(count, max_rows, "rows", path)
    records = read_json_lines(path, parse_float=str, parse_int=str)  # numbers keep their spelling
    rows = ((number, [_as_text(record.get(name)) for name in names]) for number, record in records)
    return list(names), _batches(rows)


def _read_parquet(path: Path, max_rows: int) -> tuple[list[str], Iterator[Batch]]:
    def damaged(error: Exception) -> SemlakeError:
        return SemlakeError(f"{path} is not a whole Parquet file ({error}). Copy or write it again.")

    def batches() -> Iterator[Batch]:
        first = 1
        try:
            for batch in file.iter_batches(BATCH_ROWS, columns=names):
                yield np.arange(first, first + len(batch)), [_column_as_text(c) for c in batch.columns]
                first += len(batch)
        except pa.ArrowException as error:
            raise damaged(error) from None

    try:
        file = pq.ParquetFile(path)
    except pa.ArrowException as error:
        raise damaged(error) from None
    limits.check_limit(file.metadata.num_rows, max_rows, "rows", path)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    return names, batches()


def _column_as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array(map(_as_text, column.to_pylist()), pa.string())
    return column.cast(pa.string()).fill_null("")


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
