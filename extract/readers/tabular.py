"""The one reader of tables: text, spreadsheets, JSON and Parquet, with every cell as text."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.extract.readers import limits
from semlake.extract.readers.delimited import is_from_r, read_rows
from semlake.extract.readers.files import (
    FileLike,
    InputFile,
    count_rows,
    existing_input,
    explained_failures,
    read_lines,
)
from semlake.extract.readers.headers import LINES_SEARCHED, find_header, missing_columns, named
from semlake.extract.readers.layouts import Layout, find_layout, listed
from semlake.extract.readers.records import JSON_SUFFIXES, as_text, is_json_lines, read_records
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.spreadsheets import SPREADSHEET_SUFFIXES, read_worksheets
from semlake.lake.errors import SemlakeError

PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES, *JSON_SUFFIXES, *SPREADSHEET_SUFFIXES)
BATCH_ROWS = 16_384

Batches = Iterator[tuple[Sequence[int], list[pa.Array]]]
"""A batch has some rows' places in the file, and their columns."""


class _Parsed(NamedTuple):
    header: list[str]
    batches: Batches
    n_rows: int
    """The file has at least so many rows. They are counted without parsing, so that too long a file costs little."""
    unit: str = "row"
    delimiter: str | None = None
    is_na_a_word: bool = False
    typed_as_text: frozenset[str] | None = None


def read_sheet(source: FileLike, layouts: Sequence[Layout], max_rows: int = 0) -> Sheet:
    """Reads a table in the first of `layouts` whose columns it has. The suffix gives the format."""
    file, max_rows = table_file(source), max_rows or limits.MAX_TABLE_ROWS
    with explained_failures(file):
        if file.suffix in PARQUET_SUFFIXES:
            parsed = _parquet(file)
        elif file.suffix in JSON_SUFFIXES:
            parsed = _json(file, layouts, max_rows)
        elif file.suffix in SPREADSHEET_SUFFIXES:
            parsed = _spreadsheet(file, layouts, max_rows)
        else:
            parsed = _text(file, layouts)
        limits.check_limit(parsed.n_rows, max_rows, "rows", file)
        limits.check_limit(len(parsed.header), limits.MAX_COLUMNS, "columns", file)
        if not (layout := find_layout(layouts, names := named(file, parsed.header))):
            raise missing_columns(file, layouts, [parsed.header] if parsed.header else [])
        cells, places = _gather(parsed.batches, layout.rename(names, file), file, max_rows)
    dialect = parsed.unit, parsed.delimiter, parsed.is_na_a_word, parsed.typed_as_text
    return Sheet(file, layout, parsed.header, cells, places, *dialect)


def table_file(source: FileLike) -> InputFile:
    file = existing_input(source)
    limits.check_limit(file.path.stat().st_size, limits.MAX_TABLE_BYTES, "bytes", file)
    return file


def _gather(batches: Batches, names: list[str], file: InputFile, max_rows: int) -> tuple[pa.Table, np.ndarray]:
    kept, places, n_rows, n_bytes = [], [], 0, 0
    for numbers, columns in batches:
        n_rows, n_bytes = n_rows + len(numbers), n_bytes + sum(column.nbytes for column in columns)
        limits.check_limit(n_rows, max_rows, "rows", file)
        limits.check_limit(n_bytes, limits.MAX_TABLE_BYTES, "bytes once unpacked", file)
        # A first column without a name is the row index that pandas and R write, and a user's list skips any.
        for index in () if isinstance(file.columns, list) else range(1, len(columns)):
            if not names[index] and pc.any(pc.not_equal(pc.utf8_trim_whitespace(columns[index]), "")).as_py():
                raise SemlakeError(f"{file}: column {index + 1} has values but no name. Name or delete it.")
        if len(names) > len(columns):  # the user has asked for the file's name
            columns.append(pa.repeat(file.stem, len(numbers)))
        kept.append(pa.table({name: column for name, column in zip(names, columns, strict=True) if name}))
        places.append(np.asarray(numbers))
    if not n_rows:
        raise SemlakeError(f"{file} has a header but no rows.")
    return pa.concat_tables(kept), np.concatenate(places)


def _batches(rows: Iterable[tuple[int, list[str]]]) -> Batches:
    while batch := list(islice(rows, BATCH_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        yield numbers, [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]


def _text(file: InputFile, layouts: Sequence[Layout]) -> _Parsed:
    lines, delimiters = partial(read_lines, file), "\t,; " if file.suffix == ".tsv" else ",;\t "
    header = find_header(file, list(islice(lines(), LINES_SEARCHED)), delimiters, layouts)
    n_rows = count_rows(file, has_quoted_cells=not header.layout.has_bare_quotes) - header.n_lines_above_rows
    batches = _batches(read_rows(file, lines, header))
    return _Parsed(header.cells, batches, n_rows, "line", header.delimiter, is_from_r(header))


def _spreadsheet(file: InputFile, layouts: Sequence[Layout], max_rows: int) -> _Parsed:
    """Returns its one sheet that has the columns. Others may hold notes."""
    sheets, found = read_worksheets(file, max_rows), {}
    for name, sheet in sheets.items():
        with suppress(SemlakeError):
            found[name] = find_header(file, sheet.lines[:LINES_SEARCHED], "\t", layouts)
    if len(found) > 1:
        raise SemlakeError(f"{file} has such a table in each of the sheets {listed([*found])}. Keep one, or join them.")
    if not sheets:
        raise missing_columns(file, layouts, [])
    lines, typed_as_text = sheets[next(iter(found or sheets))]
    header = find_header(file, lines[:LINES_SEARCHED], "\t", layouts)
    n_rows = sum(not line.isspace() for line in lines[header.n_lines_above_rows :])
    return _Parsed(header.cells, _batches(read_rows(file, lines.__iter__, header)), n_rows, typed_as_text=typed_as_text)


def _json(file: InputFile, layouts: Sequence[Layout], max_rows: int) -> _Parsed:
    if is_json_lines(file):
        has_header = next(read_lines(file)).startswith("[")
        limits.check_limit(count_rows(file, has_quoted_cells=False) - has_header, max_rows, "rows", file)
    names: dict[str, None] = {}
    unit = "row"
    for n_rows, (unit, _, record) in enumerate(read_records(file, layouts), 1):  # noqa: B007
        names.update(dict.fromkeys(record))  # any row may bring a new key
        limits.check_limit(len(names), limits.MAX_COLUMNS, "columns", file)
        limits.check_limit(n_rows, max_rows, "rows", file)
    rows = ((number, [as_text(row.get(name)) for name in names]) for _, number, row in read_records(file, layouts))
    return _Parsed(list(names), _batches(rows), 0, unit)


def _parquet(file: InputFile) -> _Parsed:
    def batches() -> Batches:
        first = 1
        for batch in parquet.iter_batches(BATCH_ROWS, columns=names):
            yield range(first, first := first + len(batch)), [_column_as_text(column) for column in batch.columns]

    parquet = pq.ParquetFile(file.path)
    names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    return _Parsed(names, batches(), parquet.metadata.num_rows)


def _column_as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array(map(as_text, column.to_pylist()), pa.string())
    return pc.if_else(column.is_null(nan_is_null=True), "", column.cast(pa.string()))
