"""Which line of a table names its columns, and what they are called once the user's `columns` are applied."""

import csv
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.layouts import Layout, MissingColumnsError, find_layout, listed, name_key
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

LINES_SEARCHED = 100
_NUMBER = re.compile(r"\s*(?:[+-]?[\d.,]+(?:[eE][+-]?\d+)?)\s*")
_NAME = re.compile(r"(?!\s*(?:n/?a|nan|null|none|inf)\s*$)\s*[^\W\d].*", re.IGNORECASE)


class Header(NamedTuple):
    layout: Layout
    cells: list[str]
    delimiter: str
    n_lines_above_rows: int
    line: str
    """This is the header, or else the first row. It shows how the file is quoted."""


def named(file: InputFile, cells: Sequence[str]) -> list[str]:
    """Returns a header's cells under the names that the user gives them. A column to skip has no name."""
    if isinstance(file.columns, list):
        return file.columns if len(file.columns) == len(cells) else []
    ours = {name_key(theirs): name for name, theirs in (file.columns or {}).items()}
    if not ours.keys() <= set(map(name_key, cells)):
        return []
    taken = set(map(name_key, ours.values()))
    return [ours.get(name_key(cell), f"other {cell}" if name_key(cell) in taken else cell) for cell in cells]


def find_header(file: InputFile, lines: Sequence[str], delimiters: str, layouts: Sequence[Layout]) -> Header:
    """Returns the first of `lines` that names a layout's columns. Titles and comments may stand above it."""
    if isinstance(file.columns, list):
        return _listed_header(file, file.columns, lines, delimiters, layouts)
    rejected, above = [], ""
    for number, line in enumerate(lines, 1):
        # Some published files put the header itself in a comment.
        splits = {delimiter: _split(line.removeprefix("# "), delimiter) for delimiter in delimiters}
        widest_first = sorted(splits, key=lambda delimiter: (delimiter == " ", -len(splits[delimiter])))
        for delimiter in widest_first:
            cells = splits[delimiter]
            layout = find_layout(layouts, named(file, cells))
            # A title or a comment may well have one or two of our names among its words.
            if not layout or (line.startswith("# ") and _filled(cells) < 3):
                continue
            if delimiter == " " and (len(layout.needed) < 2 or line.startswith("#")):
                continue
            # Below a row as wide as itself this is data, such as the word "word" under another header.
            if 1 < _filled(cells) <= _filled(_split(above, delimiter)):
                raise SemlakeError(
                    f"{file}, line {number} could be the header, but so could the line above it. "
                    f"Name the columns {', '.join(layout.needed)} in the first row, or delete the title."
                )
            return Header(layout, cells, delimiter, number, line)
        rejected += [cells for cells in [splits[widest_first[0]]] if _filled(cells)]
        above = "" if line.startswith("#") else line
    raise missing_columns(file, layouts, rejected)


def _listed_header(
    file: InputFile, names: list[str], lines: Sequence[str], delimiters: str, layouts: Sequence[Layout]
) -> Header:
    """The user lists the columns. The first row is then data, unless it shows that it is a header."""
    filled = {number: line for number, line in enumerate(lines) if line.strip() and not line.startswith("# ")}
    if not filled or not (layout := find_layout(layouts, names)):
        raise missing_columns(file, layouts, [names] if filled else [])
    number, line = next(iter(filled.items()))
    splits = {delimiter: _split(line.rstrip(" \r\n"), delimiter) for delimiter in delimiters}
    fitting = [each for each, cells in splits.items() if len(cells) >= len(names) and not _filled(cells[len(names) :])]
    if not fitting or _filled(splits[fitting[0]]) < min(len(names), 2):
        raise SemlakeError(
            f"{file}, line {number + 1} does not have the {len(names)} cells that `columns` names. "
            "If it is a title, delete it or put `# ` before it."
        )
    first, *rest = (_split(each, fitting[0])[: len(names)] for each in filled.values())
    below = zip(*(row for row in rest if len(row) == len(names)), strict=True)
    over_numbers = [cell for cell, column in zip(first, below, strict=False) if all(map(_NUMBER.fullmatch, column))]
    is_ours = list(map(name_key, first)) == list(map(name_key, names))
    is_header = is_ours or (bool(over_numbers) and all(map(_NAME.fullmatch, over_numbers)))
    if not is_ours and len(names) > 1 and (is_header or not any(map(_NUMBER.fullmatch, first))):
        role = "a header" if is_header else "data"
        log.warning("%s: line %s (%s) is read as %s.", file, number + 1, listed(first), role)
    return Header(layout, names, fitting[0], number + is_header, line)


def missing_columns(file: InputFile, layouts: Sequence[Layout], headers: Sequence[Sequence[str]]) -> SemlakeError:
    """Returns the message for a file in no layout, about whichever possible header comes closest to one."""
    if not headers:
        return MissingColumnsError(f"{file} is empty. It needs the columns {listed(layouts[0].needed)}.")
    if file.columns and not any(named(file, cells) for cells in headers):
        given = list(file.columns.values() if isinstance(file.columns, dict) else file.columns)
        return MissingColumnsError(
            f"`columns` names {listed(given)}, but {file} has {listed(max(headers, key=len)[:12])}."
        )
    names, closest = max(
        ((names, layout) for cells in headers if (names := named(file, cells)) for layout in layouts),
        key=lambda pair: (len(pair[1].needed) - len(pair[1].missing(pair[0])), -len(pair[1].needed)),
    )
    return MissingColumnsError(
        f"{file} has no column {listed(closest.missing(names))}: its header reads {listed(names[:12])}. "
        f"It needs a header row with {'; or '.join(listed(layout.needed) for layout in layouts)}. {closest.advice}"
    )


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
