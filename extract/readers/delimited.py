"""Comma-, semicolon- and tab-separated text: finding the header, and reading the rows below it."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from semlake.extract.readers import limits
from semlake.extract.readers.files import format_suffix, read_lines
from semlake.extract.readers.layouts import Layout, find_layout, missing_columns
from semlake.lake.errors import SemlakeError

DELIMITERS = ",;\t"
LINES_SEARCHED = 100


@dataclass(frozen=True)
class Header:
    layout: Layout
    names: list[str]
    delimiter: str
    line_number: int
    line: str


def find_header(path: Path, layouts: Sequence[Layout]) -> Header:
    """The first line that names a layout's columns. Titles and comments may stand above it."""
    delimiters = DELIMITERS[::-1] if format_suffix(path) == ".tsv" else DELIMITERS
    rejected: list[list[str]] = []
    above = ""
    for number, line in enumerate(islice(read_lines(path), LINES_SEARCHED), 1):
        # Some published files put the header itself in a comment.
        splits = {delimiter: _split(line.removeprefix("# "), delimiter) for delimiter in delimiters}
        widest_first = sorted(splits.items(), key=lambda split: -len(split[1]))
        for delimiter, names in widest_first:
            if not (layout := find_layout(layouts, names)):
                continue
            # Below a row as wide as itself this is data, such as the word "word" under another header.
            if 1 < _filled(names) <= _filled(_split(above, delimiter)):
                raise SemlakeError(
                    f"{path}, line {number} could be the header, but so could the line above it. "
                    f"Name the columns {', '.join(layout.needed)} in the first row, or delete the title."
                )
            if line.startswith("# ") and _filled(names) < 3:
                continue
            return Header(layout, names, delimiter, number, line)
        if _filled(widest_first[0][1]):
            rejected.append(widest_first[0][1])
        above = "" if line.startswith("#") else line
    raise missing_columns(path, layouts, rejected)


def read_rows(path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row as wide as the header, with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    delimiter, width = header.delimiter, len(header.names)
    is_bare = header.layout.has_bare_quotes and delimiter == "\t" and '"' not in header.line
    reader = csv.reader(
        islice(read_lines(path), header.line_number, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
        skipinitialspace=header.line.count(delimiter + " ") == width - 1 > 0,
        strict=True,  # otherwise an unclosed quote swallows the rows after it
    )
    number = header.line_number + 1
    try:
        for row in reader:
            is_plain = len(row) == width and row[0][:1] not in " #" and row != header.names
            if is_plain or not _is_filler(row, header):
                yield number, row if len(row) == width else _trimmed(row, header, f"{path}, line {number}")
            number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        raise SemlakeError(
            f"{path}, line {number} has a stray or unclosed quotation mark ({error}). "
            'Put the whole cell in quotation marks, and write "" for each one inside it.'
        ) from None


def _is_filler(row: list[str], header: Header) -> bool:
    """Whether a row is blank, a comment, or the header again, as where files were joined."""
    width = len(header.names)
    if len(row) == width == 1 and header.layout.has_prose:
        return False
    if not _filled(row) or (width > 1 and row == header.names):
        return True
    if row[0].startswith("# "):
        return len(row) != width or not header.layout.has_prose
    return row[0].startswith("#") and len(row) == 1 < width


def _trimmed(row: list[str], header: Header, where: str) -> list[str]:
    """A row that differs from the header only in trailing delimiters, at the header's width."""
    width = len(header.names)
    if _filled(row[width:]) or _filled(header.names[len(row) :]):
        raise SemlakeError(
            f"{where} has a cell count of {len(row)}, not {width}. Give each row one cell a column, "
            f"and put quotation marks around a cell that contains {header.delimiter!r} or a line break."
        )
    return (row + [""] * width)[:width]


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
