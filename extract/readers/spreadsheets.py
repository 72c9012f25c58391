"""Spreadsheets, as the lines of a tab-separated file, so that one set of rules finds headers and rows in both."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from semlake.extract.readers.files import InputFile, open_bytes
from semlake.extract.readers.records import as_text
from semlake.lake.errors import SemlakeError

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


def read_worksheets(file: InputFile) -> dict[str, list[str]]:
    """Returns the visible sheets that have a value, by name. A row is one line, whatever line breaks it holds."""
    try:
        with open_bytes(file) as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise SemlakeError(
            f'{file} cannot be read as a spreadsheet ({error}). Save it as .xlsx without a password, or as "CSV UTF-8".'
        ) from None
    used = {name: [cells for cells in zip(*rows, strict=True) if set(cells) != {""}] for name, rows in sheets.items()}
    return {name: list(map(_line, zip(*columns, strict=True))) for name, columns in used.items() if columns}


def _line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter="\t").writerow(map(_text, cells))
    return line.getvalue()


def _text(value: Any) -> str:
    """A spreadsheet has only fractions, and shows 15 of their digits."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return as_text(value) if isinstance(value, bool) else str(value)
