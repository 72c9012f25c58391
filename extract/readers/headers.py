"""Which lines of a table name its columns, and what they are called once the user's `columns` are applied."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.layouts import Layout, MissingColumnsError, find_layout, listed, name_key
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

LINES_SEARCHED = 100
FILE_NAME = "@file"
"""In a user's `columns`, this stands for one more column that holds the file's name."""
_NUMBER = re.compile(r"\s*(?:[+-]?[\d.,]+(?:[eE][+-]?\d+)?)\s*")
_IMPORT_ID = re.compile(r'"?\{"+ImportId"')
_NAME = re.compile(r"(?!\s*(?:n/?a|nan|null|none|inf)\s*$)\s*[^\W\d].*", re.IGNORECASE)


class Header(NamedTuple):
    layout: Layout
    cells: list[str]
    delimiter: str
    n_lines_above_rows: int
    line: str
    """This is the header, or else the first row. It shows how the file is quoted."""


def named(file: InputFile, cells: Sequence[str]) -> list[str]:
    """Returns a header's cells under the names that the user gives them, or [] if these do not fit."""
    if isinstance(file.columns, list):
        return file.columns if len(file.columns) == len(cells) else []
    given = file.columns or {}
    cells, ours = [*cells, *{FILE_NAME}.intersection(given.values())], {}
    for name, theirs in given.items():
        alike = [cell for cell in cells if name_key(cell) == name_key(theirs)]
        if len(found := [cell for cell in alike if cell.strip() == theirs] or alike) > 1:
            raise SemlakeError(f"{file}: `{theirs}` could be each of the columns {listed(found)}. Name one exactly.")
        if not found:
            return []
        ours[found[0]] = name
    taken = set(map(name_key, given))
    return [ours.get(cell, f"other {cell}" if name_key(cell) in taken else cell) for cell in cells]


def find_header(file: InputFile, lines: Sequence[str], delimiters: str, layouts: Sequence[Layout]) -> Header:
    """Returns the first of `lines` that names a layout's columns. Titles and comments may stand above it."""
    if isinstance(file.columns, list):
        return _listed_header(file, file.columns, lines, delimiters, layouts)
    rejected, above = [], ""
    for number, (line, below) in enumerate(pairwise([*lines, ""])):
        # Some published files put the header itself in a comment.
        splits = {each: _names(line.removeprefix("# "), below, each) for each in delimiters}
        widest_first = sorted(splits, key=lambda delimiter: (delimiter == " ", -len(splits[delimiter][0])))
        for delimiter in widest_first:
            cells, height = splits[delimiter]
            layout = find_layout(layouts, named(file, cells))
            # A title or a comment may well have one or two of our names among its words.
            if not layout or (line.startswith("# ") and _filled(cells) < 3):
                continue
            if delimiter == " " and (len(layout.needed) < 2 or line.startswith("#")):
                continue
            # Below a row as wide as itself this is data, such as the word "word" under another header.
            if 1 < _filled(cells) <= _filled(_split(above, delimiter)):
                raise SemlakeError(
                    f"{file}, line {number + 1} could be the header, but so could the line above it. "
                    f"Name the columns {', '.join(layout.needed)} in the first row, or delete the title."
                )
            return Header(layout, cells, delimiter, number + max(height, _qualtrics_height(lines[number:])), line)
        rejected += [cells for cells, _ in [splits[widest_first[0]]] if _filled(cells)]
        above = "" if line.startswith("#") else line
    raise missing_columns(file, layouts, rejected)


def _names(line: str, below: str, delimiter: str) -> tuple[list[str], int]:
    """Returns the names in a header, and how many lines it has. `Word,VAL,` above `,M,SD` is Word, VAL_M, VAL_SD."""
    top, lower = _split(line, delimiter), _split(below, delimiter)
    has_gap = len(top) == len(lower) and any(under and not name for name, under in zip(top, lower, strict=True))
    if not has_gap or lower[0] or not top[0] or any(map(_NUMBER.fullmatch, lower)):
        return top, 1
    groups: Iterator[str] = accumulate(top, lambda group, name: name or group)
    return [f"{group}_{under}" if under else name for name, group, under in zip(top, groups, lower, strict=True)], 2


def _qualtrics_height(lines: Sequence[str]) -> int:
    """Under its names, Qualtrics writes a row of the questions' texts, and in a CSV file a row of their ids."""
    with_ids = (place for place, line in enumerate(lines, start=1) if _IMPORT_ID.match(line))
    has_texts = len(lines) > 1 and all(
        map(str.startswith, (line.lstrip('"') for line in lines), ("StartDate", "Start Date"))
    )
    return next(with_ids, 2 if has_texts else 1)


def _listed_header(
    file: InputFile, names: list[str], lines: Sequence[str], delimiters: str, layouts: Sequence[Layout]
) -> Header:
    """The user lists the columns. The first row is then data, unless it shows that it is a header."""
    filled = {number: line for number, line in enumerate(lines) if line.strip() and not line.startswith("# ")}
    if not filled or not (layout := find_layout(layouts, names)):
        raise missing_columns(file, layouts, [names] if filled else [])
    number, line = next(iter(filled.items()))
    for delimiter in sorted(delimiters, key="\t".__ne__):  # a cell is least likely to have a tab of its own
        cells, height = _names(line.rstrip(" \r\n"), filled.get(number + 1, ""), delimiter)
        if fits := len(cells) >= len(names) and not _filled(cells[len(names) :]):
            break
    if not fits or _filled(first := cells[: len(names)]) < min(len(names), 2):
        raise SemlakeError(
            f"{file}, line {number + 1} does not have the {len(names)} cells that `columns` names. "
            "If it is a title, delete it or put `# ` before it."
        )
    rest = (_split(each, delimiter)[: len(names)] for each in list(filled.values())[height:])
    below = zip(*(row for row in rest if len(row) == len(names)), strict=True)
    over_numbers = [cell for cell, column in zip(first, below, strict=False) if all(map(_NUMBER.fullmatch, column))]
    is_ours = list(map(name_key, first)) == list(map(name_key, names))
    is_header = is_ours or (bool(over_numbers) and all(map(_NAME.fullmatch, over_numbers)))
    if not is_ours and len(names) > 1 and (is_header or not any(map(_NUMBER.fullmatch, first))):
        role = "a header" if is_header else "data"
        log.warning("%s: line %s (%s) is read as %s.", file, number + 1, listed(first), role)
    return Header(layout, names, delimiter, number + height * is_header, line)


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
