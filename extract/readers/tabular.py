"""The one reader of tables: text, spreadsheets, JSON and Parquet, with every cell as text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.extract.readers import limits
from semlake.extract.readers.delimited import read_rows
from semlake.extract.readers.files import FileLike, InputFile, existing_input, explained_failures, read_lines
from semlake.extract.readers.headers import LINES_SEARCHED, find_header, missing_columns, named
from semlake.extract.readers.layouts import Layout, find_layout, listed
from semlake.extract.readers.quoting import quotes_all_text
from semlake.extract.readers.records import JSON_SUFFIXES, as_text, read_records
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.spreadsheets import SPREADSHEET_SUFFIXES, read_worksheets
from semlake.lake.errors import SemlakeError

PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES, *JSON_SUFFIXES, *SPREADSHEET_SUFFIXES)
BATCH_ROWS = 16_384


class _Parsed(NamedTuple):
    header: list[str]
    batches: Iterable[tuple[Sequence[int], list[pa.Array]]]
    """A batch has some rows' places in the file, and their columns."""
    unit: str = "row"
    delimiter: str | None = None
    is_na_a_word: bool = False


def read_sheet(source: FileLike, layouts: Sequence[Layout], max_rows: int = 0) -> Sheet:
    """Reads a table in the first of `layouts` whose columns it has. The suffix gives the format."""
    file = table_file(source)
    with explained_failures(file), _explained_damage(file):
        if file.suffix in PARQUET_SUFFIXES:
            parsed = _parquet(file)
        elif file.suffix in JSON_SUFFIXES:
            parsed = _json(file, layouts)
        elif file.suffix in SPREADSHEET_SUFFIXES:
            parsed = _spreadsheet(file, layouts)
        else:
            parsed = _text(file, partial(read_lines, file), "\t,; " if file.suffix == ".tsv" else ",;\t ", layouts)
        limits.check_limit(len(parsed.header), limits.MAX_COLUMNS, "columns", file)
        if not (layout := find_layout(layouts, names := named(file, parsed.header))):
            raise missing_columns(file, layouts, [parsed.header] if parsed.header else [])
        cells, places = _gather(parsed, layout.rename(names, file), file, max_rows or limits.MAX_TABLE_ROWS)
    return Sheet(file, layout, cells, places, parsed.unit, parsed.delimiter, parsed.is_na_a_word)


def table_file(source: FileLike) -> InputFile:
    file = existing_input(source)
    limits.check_limit(file.path.stat().st_size, limits.MAX_TABLE_BYTES, "bytes", file)
    return file


@contextmanager
def _explained_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise SemlakeError(f"{file} is not a whole Parquet file ({error}). Copy or write it again.") from None


def _gather(parsed: _Parsed, names: list[str], file: InputFile, max_rows: int) -> tuple[pa.Table, np.ndarray]:
    # A first column without a name is the row index that pandas and R write, and a user's list skips any.
    unnamed = (
        [] if isinstance(file.columns, list) else [index for index, name in enumerate(names) if index and not name]
    )
    kept, places, n_rows, n_bytes = [], [], 0, 0
    for numbers, columns in parsed.batches:
        n_rows, n_bytes = n_rows + len(numbers), n_bytes + sum(column.nbytes for column in columns)
        limits.check_limit(n_rows, max_rows, "rows", file)
        limits.check_limit(n_bytes, limits.MAX_TABLE_BYTES, "bytes once unpacked", file)
        for index in unnamed:
            if pc.any(pc.not_equal(pc.utf8_trim_whitespace(columns[index]), "")).as_py():
                raise SemlakeError(f"{file}: column {index + 1} has values but no name. Name or delete it.")
        kept.append(pa.table({name: column for name, column in zip(names, columns, strict=True) if name}))
        places.append(np.asarray(numbers))
    if not n_rows:
        raise SemlakeError(f"{file} has a header but no rows.")
    return pa.concat_tables(kept), np.concatenate(places)


def _batches(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
    while batch := list(islice(rows, BATCH_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        yield numbers, [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]


def _text(file: InputFile, lines: Callable[[], Iterator[str]], delimiters: str, layouts: Sequence[Layout]) -> _Parsed:
    header = find_header(file, list(islice(lines(), LINES_SEARCHED)), delimiters, layouts)
    rows, is_from_r = read_rows(file, lines, header), quotes_all_text(header.line, header.delimiter)
    return _Parsed(header.cells, _batches(rows), "line", header.delimiter, is_from_r)


def _spreadsheet(file: InputFile, layouts: Sequence[Layout]) -> _Parsed:
    """Returns its one sheet that has the columns. Others may hold notes."""
    sheets, tables = read_worksheets(file), {}
    for name, lines in sheets.items():
        with suppress(SemlakeError):
            tables[name] = _text(file, lines.__iter__, "\t", layouts)
    if len(tables) > 1:
        raise SemlakeError(
            f"{file} has such a table in each of the sheets {listed([*tables])}. Keep one, or join them."
        )
    parsed = tables.popitem()[1] if tables else _text(file, next(iter(sheets.values()), []).__iter__, "\t", layouts)
    return parsed._replace(unit="row")


def _json(file: InputFile, layouts: Sequence[Layout]) -> _Parsed:
    names: dict[str, None] = {}
    unit = "row"
    for unit, _, record in read_records(file, layouts):  # any row may bring a new key  # noqa: B007
        names.update(dict.fromkeys(record))
        limits.check_limit(len(names), limits.MAX_COLUMNS, "columns", file)
    rows = (
        (number, [as_text(record.get(name)) for name in names]) for _, number, record in read_records(file, layouts)
    )
    return _Parsed(list(names), _batches(rows), unit)


def _parquet(file: InputFile) -> _Parsed:
    def batches() -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
        first = 1
        for batch in parquet.iter_batches(BATCH_ROWS, columns=names):
            yield range(first, first := first + len(batch)), [_column_as_text(column) for column in batch.columns]

    parquet = pq.ParquetFile(file.path)
    names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    return _Parsed(names, batches())


def _column_as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array(map(as_text, column.to_pylist()), pa.string())
    return pc.if_else(column.is_null(nan_is_null=True), "", column.cast(pa.string()))
