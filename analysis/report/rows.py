"""Query results as rows, and the few ways in which the report picks and groups them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from string import Template
from textwrap import dedent
from typing import Any

import duckdb
import pyarrow as pa

from semlake.lake.sql import literal

Row = dict[str, Any]
Rows = Sequence[Row]
Columns = tuple[str, ...]
Key = tuple[Any, ...]

REASONS = "string_agg(distinct reason, '; ' order by reason) as reason"
"""Carries the reasons for null values through a `group by`."""


def _constant(value: str | int | bool | None) -> str:
    if isinstance(value, str):
        return literal(value)
    return "null" if value is None else str(value).lower()


@dataclass(frozen=True)
class Source:
    """One study's tables. Queries name it as `$study`."""

    sql: Callable[[str], duckdb.DuckDBPyRelation]
    study: str

    def spell_out(self, query: str, **values: Any) -> str:
        """The query with literals in its slots, so that a reader can run it as it stands."""
        literals = {name: _constant(value) for name, value in {"study": self.study, **values}.items()}
        return Template(dedent(query).strip()).substitute(literals)

    def table(self, query: str, **values: Any) -> pa.Table:
        return self.sql(self.spell_out(query, **values)).to_arrow_table()

    def rows(self, query: str, **values: Any) -> list[Row]:
        return self.table(query, **values).to_pylist()


def key_of(row: Row, columns: Columns) -> Key:
    return tuple(row[column] for column in columns)


def group(rows: Iterable[Row], *columns: str) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key_of(row, columns), []).append(row)
    return groups


def where(rows: Iterable[Row], **values: Any) -> list[Row]:
    return [row for row in rows if all(row[column] == value for column, value in values.items())]


def defined(rows: Iterable[Row], column: str) -> list[Row]:
    return [row for row in rows if row[column] is not None]


def highest(rows: Iterable[Row], column: str) -> Row:
    return max(defined(rows, column), key=lambda row: row[column])


def lowest(rows: Iterable[Row], column: str) -> Row:
    return min(defined(rows, column), key=lambda row: row[column])


def require_unique(rows: Rows, columns: Columns) -> None:
    """Two rows on one mark would hide one of them."""
    for key, same in group(rows, *columns).items():
        if len(same) > 1:
            raise ValueError(f"{len(same)} rows fall on one mark: {dict(zip(columns, key, strict=True))}")


def mean(rows: Rows, column: str) -> float:
    return sum(row[column] for row in rows) / len(rows)
