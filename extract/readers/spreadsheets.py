"""Spreadsheets, as the lines of a tab-separated file, so that one set of rules finds headers and rows in both."""

import csv
from types import SimpleNamespace
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from semlake.extract.readers import limits
from semlake.extract.readers.files import InputFile, open_bytes
from semlake.extract.readers.headers import LINES_SEARCHED
from semlake.lake.errors import SemlakeError

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


class Worksheet(NamedTuple):
    lines: list[str]
    """A row is one line, whatever line breaks it holds."""
    typed_as_text: frozenset[str]
    """These cells begin with a digit, but the spreadsheet holds them as text."""


def read_worksheets(file: InputFile, max_rows: int) -> dict[str, Worksheet]:
    """Returns the visible sheets that have a value, by name."""
    try:
        with open_bytes(file) as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise SemlakeError(
            f'{file} cannot be read as a spreadsheet ({error}). Save it as .xlsx without a password, or as "CSV UTF-8".'
        ) from None
    sizes = {name: sum(row.count("") < len(row) for row in rows) for name, rows in sheets.items()}
    limits.check_limit(max(sizes.values(), default=0) - LINES_SEARCHED, max_rows, "rows", file)
    return {name: _worksheet(rows) for name, rows in sheets.items() if sizes[name]}


def _worksheet(rows: list[list[Any]]) -> Worksheet:
    columns, lines = [cells for cells in zip(*rows, strict=True) if cells.count("") < len(cells)], list[str]()
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter="\t")
    writer.writerows(zip(*(map(_text, cells) for cells in columns), strict=True))
    texts = (cell.strip() for cells in columns for cell in cells if isinstance(cell, str))
    return Worksheet(lines, frozenset(text for text in texts if text.lstrip("+-")[:1].isdigit()))


def _text(value: Any) -> str:
    """A spreadsheet has only fractions, and shows 15 of their digits."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
