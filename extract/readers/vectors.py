"""Word vectors in the text formats of fastText, word2vec and GloVe."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from semlake.extract.readers import limits
from semlake.extract.readers.cells import normalize_word
from semlake.extract.readers.files import existing_file, format_suffix, read_lines
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import VECTORS

# Only these part a row's fields: fastText has words that contain a no-break space.
_GAP = re.compile(r"[ \t]+")
_PADDING = " \t\r\n"
_LARGEST = float(np.finfo(np.float32).max)

Row = tuple[int, str]
"""A line's number and its text."""


def read_vectors(path: str | Path, words: Sequence[str]) -> pa.Table:
    """The vectors of those `words` that the file has, in their order and spelling.

    A word takes the first row with its exact spelling, or else the first that differs only in case.
    """
    file = existing_file(path)
    if format_suffix(file) in (".bin", ".ftz", ".npy", ".npz", ".kv", ".model", ".zip"):
        raise SemlakeError(f"{file} is a binary file. Use the vectors' text format (.vec or .txt, or its .gz).")
    wanted = {normalize_word(word) for word in words}
    folded = {word.casefold() for word in wanted}
    exact: dict[str, Row] = {}
    caseless: dict[str, Row] = {}
    width, rows = _open(file)
    for row in rows:
        word = _word_of(row[1], width)
        if word.casefold() in folded:
            caseless.setdefault(word.casefold(), row)
            if word in wanted:
                exact.setdefault(word, row)

    vectors = {}
    for word in words:
        key = normalize_word(word)
        if found := exact.get(key) or caseless.get(key.casefold()):
            vectors[word] = _parse(found, width, file)
    return pa.table({"word": list(vectors), "vector": list(vectors.values())}, schema=VECTORS)


def _open(path: Path) -> tuple[int, Iterator[Row]]:
    """The number of dimensions, and the rows."""
    lines: Iterator[Row] = ((n, line) for n, line in enumerate(read_lines(path, "\n"), 1) if not line.isspace())
    if not (first := next(lines, None)):
        raise SemlakeError(f"{path} is empty.")
    fields = _GAP.split(first[1].strip(_PADDING))
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 19 for field in fields):
        n_declared, width = map(int, fields)
        limits.check_limit(n_declared, limits.MAX_VECTOR_ROWS, "vectors", path)
    else:
        n_declared, width, lines = None, len(fields) - 1, chain([first], lines)
    if width < 2 or not all(map(_is_number, fields[1:])):
        raise SemlakeError(
            f"{path}, line {first[0]} is neither a header such as `2000000 300` nor a word and its numbers, "
            "separated by spaces. Use the text format of fastText, word2vec or GloVe."
        )
    limits.check_limit(width, limits.MAX_VECTOR_DIMENSIONS, "dimensions", path)
    return width, _to_the_end(lines, n_declared, width, path)


def _to_the_end(rows: Iterator[Row], n_declared: int | None, width: int, path: Path) -> Iterator[Row]:
    """Pass the rows on, and then refuse a file that was cut short."""
    count, row = 0, None
    for count, row in enumerate(rows, 1):
        limits.check_limit(count, limits.MAX_VECTOR_ROWS, "vectors", path)
        yield row
    if n_declared is not None and count != n_declared:
        raise SemlakeError(
            f"{path} has {count:,} vectors, but its header says {n_declared:,}. "
            "If it is truncated, download it again. If you changed it on purpose, correct the header."
        )
    if row and len(_GAP.split(row[1].strip(_PADDING))) <= width:
        raise SemlakeError(f"{path} is truncated in line {row[0]}. Copy or download it again.")


def _word_of(line: str, width: int) -> str:
    word, _, rest = line.lstrip(" ").partition(" ")
    if "\t" in word:
        return normalize_word(word.partition("\t")[0])
    if rest[:1] not in "-0123456789":  # GloVe has a few words with spaces, such as ". . ."
        fields = _GAP.split(line.strip(_PADDING))
        if len(fields) > width + 1 and not _is_number(fields[1]):
            word = " ".join(fields[:-width])
    return normalize_word(word) if word == word.strip() else word


def _parse(row: Row, width: int, path: Path) -> np.ndarray:
    number, line = row
    word = _word_of(line, width)
    fields = _GAP.split(line.strip(_PADDING))[len(word.split(" ")) :]
    where = f"{path}, line {number}: the vector of {word!r}"
    if len(fields) != width:
        raise SemlakeError(f"{where} has {len(fields)} numbers, not {width}. Mend or delete the row.")
    for field in fields:
        if not _is_number(field) or not abs(float(field)) <= _LARGEST:
            raise SemlakeError(f"{where} has {field[:40]!r}, which is not a finite number such as 0.25.")
    return np.array(fields, np.float32)


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
