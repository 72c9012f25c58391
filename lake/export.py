"""Query results as text for other programs."""

import csv
import io
import json
import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: pa.Table) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_cell, table.column_names))
    writer.writerows(map(_cell, row) for row in rows(table))
    return buffer.getvalue()


def to_json(table: pa.Table) -> str:
    objects = [dict(zip(table.column_names, map(_json_value, row), strict=True)) for row in rows(table)]
    return json.dumps(objects, ensure_ascii=False, default=str)


def rows(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist(maps_as_pydicts="strict") for column in table.columns), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "'" + value if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _json_value(value: Any) -> Any:
    if isinstance(value, Decimal):  # DuckDB sums integers into these
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
