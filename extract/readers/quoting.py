"""What the quotation marks of a text table show about the program that wrote it."""

import re
from collections.abc import Iterable, Sequence

_PART_OF_A_QUOTED_CELL = re.compile(r' *"?(?:[^"]|"")*+"? *')
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')


def quotes_all_text(line: str, delimiter: str) -> bool:
    """Says whether all text is quoted, as R does it. A bare NA is then a missing value, and "NA" the word."""
    cell = r' *(?:"(?:[^"]|"")*+"|[\d.eE+-]*|NA)'
    return '"' in line and bool(re.fullmatch(rf"(?>{cell})(?:{delimiter}(?>{cell}))*+\s*", line))


def has_bare_quotes(lines: Iterable[str]) -> bool:
    """Says whether a tab-separated file has quotation marks where no program that quotes cells would put them."""
    cells = [cell for line in lines if '"' in line for cell in line.rstrip("\r\n").split("\t") if '"' in cell]
    is_stray = (not _PART_OF_A_QUOTED_CELL.fullmatch(cell) and cell.replace('""', "").strip() != '"' for cell in cells)
    return any(is_stray) and not any(map(_WITH_DOUBLED_QUOTES.fullmatch, cells))


def swallows_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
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
