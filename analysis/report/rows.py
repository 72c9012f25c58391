"""Query results as rows, and the few ways in which the report picks and groups them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from string import Template
from textwrap import dedent
from typing import Any

import duckdb
import pyarrow as pa

from semlake.lake.sql import literal

Row = dict[str, Any]
Rows = Sequence[Row]
Columns = str
"""Several columns are written as `model+strategy`, and none as an empty string."""
Key = tuple[Any, ...]

REASONS = "string_agg(distinct reason, '; ' order by reason) as reason"
"""This carries the reasons for null values through a `group by`."""


def select(table: str, columns: str = "*", where: str = "") -> str:
    """Returns the query for a table's rows in one study, ordered by its columns."""
    return f"select {columns}\nfrom {table} where study = $study{f' and {where}' if where else ''}\norder by all"


def _constant(value: str | int | bool | None) -> str:
    if isinstance(value, str):
        return literal(value)
    return "null" if value is None else str(value).lower()


@dataclass(frozen=True)
class Source:
    """A source reads one study's tables, and runs each query once. Queries name the study as `$study`."""

    sql: Callable[[str], duckdb.DuckDBPyRelation]
    study: str
    _results: dict[str, pa.Table] = field(default_factory=dict)

    def spell_out(self, query: str, **values: Any) -> str:
        """Returns the query with literals in its slots, so that a reader can run it as it stands."""
        literals = {name: _constant(value) for name, value in {"study": self.study, **values}.items()}
        return Template(dedent(query).strip()).substitute(literals)

    def table(self, query: str, **values: Any) -> pa.Table:
        if (query := self.spell_out(query, **values)) not in self._results:
            self._results[query] = self.sql(query).to_arrow_table()
        return self._results[query]

    def rows(self, query: str, **values: Any) -> list[Row]:
        return self.table(query, **values).to_pylist()


def split(*columns: Columns) -> list[str]:
    return [column for each in columns for column in each.split("+") if column]


def key_of(row: Row, *columns: Columns) -> Key:
    return tuple(row[column] for column in split(*columns))


def group(rows: Iterable[Row], *columns: Columns) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    names = split(*columns)
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def where(rows: Iterable[Row], **values: Any) -> list[Row]:
    return [row for row in rows if all(row[column] == value for column, value in values.items())]


def alike(rows: Iterable[Row], row: Row, columns: Columns) -> list[Row]:
    return group(rows, columns).get(key_of(row, columns), [])


def defined(rows: Iterable[Row], column: str) -> list[Row]:
    return [row for row in rows if row[column] is not None]


def highest(rows: Iterable[Row], column: str) -> Row:
    return max(defined(rows, column), key=lambda row: row[column])


def lowest(rows: Iterable[Row], column: str) -> Row:
    return min(defined(rows, column), key=lambda row: row[column])


def require_unique(rows: Rows, *columns: Columns) -> None:
    """Two rows on one mark would hide one of them."""
    for key, same in group(rows, *columns).items():
        if len(same) > 1:
            raise ValueError(f"{len(same)} rows fall on one mark: {dict(zip(split(*columns), key, strict=True))}")


def mean(rows: Rows, column: str) -> float:
    return sum(row[column] for row in rows) / len(rows)
