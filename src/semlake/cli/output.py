"""Tables for the terminal."""

import sys
from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from semlake.lake.export import as_json, rows

UNLIMITED_WIDTH = 10_000


def print_table(table: pa.Table, title: str | None = None) -> None:
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for field in table.schema:
        is_number = (
            pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)
        )
        shown.add_column(cell(field.name), justify="right" if is_number else "left", overflow="fold")
    for row in rows(table):
        shown.add_row(*map(cell, row))
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    if title:
        console.print(Text(f"\n{title}", style="bold"))
    console.print(shown)


def cell(value: Any) -> Text:
    """Models' text is shown, not obeyed: markup is not read, and control characters are escaped."""
    if value is None:
        return Text("NULL", style="dim")
    if isinstance(value, list | dict):
        value = as_json(value)
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return Text("".join(char if char.isprintable() else repr(char)[1:-1] for char in text))


def print_rows(rows: list[dict], title: str | None = None) -> None:
    print_table(
        pa.Table.from_pylist([{k: f"{v:,}" if isinstance(v, int) else v for k, v in row.items()} for row in rows]),
        title,
    )
