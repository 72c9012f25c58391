"""The rows below the header of a text table."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from semlake.extract.readers import limits
from semlake.extract.readers.files import InputFile
from semlake.extract.readers.headers import Header
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

_QUOTE_IT = 'Put the whole cell in quotation marks and write "" for each one inside it, or save the table as .xlsx.'
_COMMENT_OR_TAGS = re.compile(r"#.*|\s*(?:<[^<>]*>\s*)+|\x1a")
_PART_OF_A_QUOTED_CELL = re.compile(r' *"?(?:[^"]|"")*+"? *')
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')


def read_rows(file: InputFile, lines: Callable[[], Iterator[str]], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yields each row as wide as the header, with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    delimiter, width = header.delimiter, len(header.cells)
    quotes_all = is_from_r(header)
    is_bare = delimiter == "\t" and not quotes_all and (header.layout.has_bare_quotes or _has_bare_quotes(lines()))
    options = {
        "delimiter": delimiter,
        "quoting": csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
        "skipinitialspace": delimiter == " " or header.line.count(delimiter + " ") == width - 1 > 0,
        "strict": True,  # otherwise an unclosed quote swallows the rows after it
    }
    raw: list[str] = []
    number, skipped = header.n_lines_above_rows + 1, []
    try:
        for row in csv.reader(_recorded(islice(lines(), header.n_lines_above_rows, None), raw), **options):  # type: ignore[arg-type]
            if len(raw) > 1 and not quotes_all and _swallows_rows(raw, delimiter, width):
                raise csv.Error(f"it makes one cell of {len(raw)} lines that look like rows")
            if quotes_all and "NA" in row:
                [marked] = csv.reader([line.replace('"NA"', '"word"') for line in raw], **options)  # type: ignore[arg-type]
                row = ["" if mark == "NA" else cell for cell, mark in zip(row, marked, strict=True)]
            if raw[0].startswith("# ") and len(row) == width and not header.layout.has_prose:
                skipped.append(number)
            elif not _is_filler(row, raw[0], header):
                yield number, row if len(row) == width else _trimmed(row, header, f"{file}, line {number}")
            number += len(raw)
            raw.clear()
    except csv.Error as error:
        raise SemlakeError(
            f"{file}, line {number} has a stray or unclosed quotation mark ({error}). {_QUOTE_IT}"
        ) from None
    if skipped and width > 1:
        log.warning("%s: skipped %s rows that begin with `# `, first in line %s.", file, len(skipped), skipped[0])


def _recorded(lines: Iterator[str], raw: list[str]) -> Iterator[str]:
    for line in lines:
        raw.append(line)
        yield line


def _is_filler(row: list[str], line: str, header: Header) -> bool:
    """Says whether a row is blank, a comment, the tags of a web page, or the header again, as in joined files."""
    width = len(header.cells)
    if width == 1 and header.layout.has_prose:
        return not row
    if not "".join(row).strip():
        return True
    if width > 1 and row[-1] == header.cells[-1] and [row[0].strip('\ufeff"'), *row[1:]] == header.cells:
        return True
    return len(row) != width and (line.startswith("# ") or (len(row) == 1 and bool(_COMMENT_OR_TAGS.fullmatch(row[0]))))


def _trimmed(row: list[str], header: Header, where: str) -> list[str]:
    """Returns a row that differs from the header only in trailing delimiters, at the header's width."""
    width = len(header.cells)
    if "".join([*row[width:], *header.cells[len(row) :]]).strip() or (width == 1 and header.layout.has_prose):
        raise SemlakeError(
            f"{where} has a cell count of {len(row)}, not {width}. Give each row one cell a column, "
            f"and put quotation marks around a cell that contains {header.delimiter!r} or a line break."
        )
    return (row + [""] * width)[:width]


def is_from_r(header: Header) -> bool:
    """Says whether all text is quoted, as R does it. A bare NA is then a missing value, and "NA" the word."""
    cell = r' *(?:"(?:[^"]|"")*+"|[\d.eE+-]*|NA)'
    return '"' in header.line and bool(re.fullmatch(rf"(?>{cell})(?:{header.delimiter}(?>{cell}))*+\s*", header.line))


def _has_bare_quotes(lines: Iterable[str]) -> bool:
    """Says whether a tab-separated file has quotation marks where no program that quotes cells would put them."""
    cells = [cell for line in lines if '"' in line for cell in line.rstrip("\r\n").split("\t") if '"' in cell]
    is_stray = (not _PART_OF_A_QUOTED_CELL.fullmatch(cell) and cell.replace('""', "").strip() != '"' for cell in cells)
    return any(is_stray) and not any(map(_WITH_DOUBLED_QUOTES.fullmatch, cells))


def _swallows_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Says whether one quoted cell's lines look like rows, as when one text opens a quotation and another ends it."""
    first, *rest = (line.rstrip("\r\n").split(delimiter) for line in lines if line.strip())
    if width == 1 or not rest or any(len(row) != width for row in (first, *rest)):
        return False
    # Prose has commas of its own, so there a line must also have a number or a label where the first row has.
    return delimiter == "\t" or any(
        one == other or (one.isdigit() and other.isdigit())
        for row in rest
        if not any(cell.startswith(" ") for cell in row)
        for one, other in zip(first, row, strict=True)
        if one
    )
