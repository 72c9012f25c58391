"""Rows as the text of a table's cells."""

from dataclasses import dataclass, field
from typing import Any

from semlake.analysis.report.rows import Columns, Row, Rows, split
from semlake.analysis.report.wording import CONDITIONS, UNDEFINED, name, number, percent, varies
from semlake.lake.schemas.raw import DEFAULT_CONDITION

MAX_ROWS = 400
_SHARES = ("share", "compliance")
_MEASURES = (*_SHARES, "r2", "r2_own", "r2_other", "advantage", "reliability", "ceiling", "f1", "per_cue")
"""In columns with these endings, null is an undefined result, rather than something that does not apply."""
_COUNTS = {"trials", "attempts", "asked", "usable", "distinct_words", "n"}
_ONLY_SOME_HAVE = ("subset", "strength", "kl", "instructed_effect", "broken_share", "if_unchanged")
_BLANK = "–"
_HEADINGS = {"p_value": "p", "reason": "Undefined because", "n_items": "Texts", "n_models": "Models"}


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = ""


@dataclass(frozen=True)
class Table:
    columns: str
    """They are written as `model | n_items: Texts`, with a heading where the name is none. The CSV has the rest."""
    if_null: dict[str, str] = field(default_factory=dict)
    """It says what null means in a column, where the query has no `reason` to say so."""
    settings: Columns = ""
    """These columns are named below the table, to save width, if all rows agree."""

    def lay_out(self, rows: Rows) -> tuple[list[Cell], list[list[Cell]]]:
        parts = (each.partition(": ") for each in self.columns.split(" | "))
        headings = {column: own or _HEADINGS.get(column, column.capitalize()) for column, _, own in parts}
        columns = [column for column in headings if _says_something(rows, column)]
        columns = [column for column in columns if column not in split(self.settings) or varies(rows, column)]
        kinds = {column: _kind(rows, column) for column in columns}
        head = [Cell(headings[column], kinds[column]) for column in columns]
        body = [[self._cell(row, column, kinds[column]) for column in columns] for row in rows[:MAX_ROWS]]
        return head, body

    def _cell(self, row: Row, column: str, kind: str) -> Cell:
        value = row[column]
        if value is None:
            absent = name(column, None) or (UNDEFINED if column.endswith(_MEASURES) else _BLANK)
            return Cell(self.if_null.get(column, absent), f"{kind} absent")
        text = _write(column, value)
        if (low := row.get(f"{column}_low")) is not None:
            text += f" [{number(low, 3)}, {number(row[f'{column}_high'], 3)}]"
        return Cell(text, kind)


def _says_something(rows: Rows, column: str) -> bool:
    if column in CONDITIONS:
        return any(row[column] not in (None, DEFAULT_CONDITION) for row in rows)
    if column in ("rank", "is_masked", "seed"):
        return varies(rows, column) or bool(rows[0][column])
    if column in ("reason", "step", *_ONLY_SOME_HAVE):
        return any(row[column] is not None for row in rows)
    return True


def _kind(rows: Rows, column: str) -> str:
    present = [row[column] for row in rows if row[column] is not None]
    if any(isinstance(value, list) for value in present) or column in (
        "reason",
        "verdict",
        "example",
        "id",
        "before",
        "after",
    ):
        return "prose"
    return "" if any(isinstance(value, str | bool) for value in present) else "number"


def _write(column: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(name(column, part) for part in value)
    if isinstance(value, str | bool):
        return name(column, value)
    if column.endswith(_SHARES):
        return percent(value)
    if isinstance(value, int) or column in _COUNTS:
        return f"{value:,.0f}"
    if column in ("p_value", "p_adjusted") and value < 0.001:
        return "< 0.001"
    if column in ("runs", "strength"):
        return f"{value:g}"
    return f"{value:,.1f}" if column.endswith("per_cue") else number(value, 3)
