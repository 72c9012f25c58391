"""Query results as text for other programs."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from semlake.lake.sql import quoted

ROWS_A_CHUNK = 10_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER = r"[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?%? *"
DURATION = r"(-?\d+ (year|month|day)s? ?){0,3}(-?\d+:\d\d:\d\d(\.\d+)?)?"
SIGNED_VALUE = re.compile(f"{NUMBER}|{DURATION}", re.ASCII)
"""These begin as a formula does, and can do nothing in a spreadsheet."""
PLAIN_TYPES = re.compile(r"boolean|u?(tinyint|smallint|integer|bigint)|hugeint|float|double|decimal")


def printable(relation: duckdb.DuckDBPyRelation) -> pa.Table:
    """Returns the rows with every value that is no number, flag, list, map or struct in DuckDB's own text for it."""
    return _cast(relation).to_arrow_table().rename_columns(relation.columns)


def csv_chunks(relation: duckdb.DuckDBPyRelation) -> Iterator[str]:
    """Yields the same text as `to_csv`, without holding all the rows."""
    batches = _cast(relation).to_arrow_reader(ROWS_A_CHUNK)
    yield _lines([relation.columns])
    yield from (_lines(rows(batch)) for batch in batches)


def to_csv(table: pa.Table) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return _lines([table.column_names, *rows(table)])


def to_json(table: pa.Table) -> str:
    """An object has each key once, so a column whose name is taken gets a number after it."""
    names: list[str] = []
    for name in table.column_names:
        numbered = (f"{name}_{n}" for n in itertools.count(1) if f"{name}_{n}" not in (*names, *table.column_names))
        names.append(next(numbered) if name in names else name)
    return as_json([dict(zip(names, row, strict=True)) for row in rows(table)])


def as_json(value: Any) -> str:
    return json.dumps(_json_value(value), ensure_ascii=False, default=str)


def rows(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist(maps_as_pydicts="strict") for column in table.columns), strict=True))


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _cast(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    return relation.project(", ".join(f"#{place}::{_printable(kind)}" for place, kind in enumerate(relation.types, 1)))


def _printable(kind: Any) -> str:
    if kind.id in ("list", "array"):
        return f"{_printable(kind.children[0][1])}[]"
    if kind.id == "map":
        return f"map(varchar, {_printable(kind.children[1][1])})"
    if kind.id == "struct" and kind.children:
        return f"struct({', '.join(f'{quoted(name)} {_printable(child)}' for name, child in kind.children)})"
    return str(kind) if PLAIN_TYPES.fullmatch(kind.id) else "varchar"


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return as_json(value)
    is_formula = isinstance(value, str) and value.startswith(FORMULA_STARTS) and not SIGNED_VALUE.fullmatch(value)
    return "'" + value if is_formula else value


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_json_value, value))
    if isinstance(value, Decimal):  # DuckDB sums integers into these
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
