"""Word vectors in the text formats of fastText, word2vec and GloVe, and in the binary one of word2vec."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile

import numpy as np
import pyarrow as pa

from semlake.extract.readers import limits
from semlake.extract.readers.cells import normalize_word
from semlake.extract.readers.files import FileLike, InputFile, existing_input, open_bytes, read_lines
from semlake.extract.readers.sheet import Tally, with_tally
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import VECTORS
from semlake.lake.spelling import lower_forms, places_among

# Only these part a row's fields: fastText has words that contain a no-break space.
_GAP = re.compile(r"[ \t]+")
_PADDING = " \t\r\n"
_LONGEST_WORD = 10_000
_LARGEST = float(np.finfo(np.float32).max)

Row = tuple[int, str]
"""A row is a line's number and its text."""
Entry = tuple[str, Callable[[], np.ndarray]]
"""An entry is a word and what parses its vector, which few of a file's words need."""


def read_vectors(path: FileLike, words: Sequence[str]) -> pa.Table:
    """Returns the vectors of those `words` that the file has, in their order and spelling.

    A word takes the first row with its exact spelling, or else the first that differs only in case.
    """
    file = existing_input(path)
    if file.suffix in (".ftz", ".npy", ".npz", ".kv", ".model", ".zip"):
        raise SemlakeError(f"{file} is a binary file. Use the vectors' text format (.vec or .txt, or its .gz).")
    wanted = [normalize_word(word) for word in words]
    forms = {form for word in wanted for form in lower_forms(word)}
    alike: dict[str, Callable[[], np.ndarray]] = {}
    n_rows = 0
    for word, parse in _binary_entries(file) if _is_binary(file) else _text_entries(file):
        n_rows += 1
        if not forms.isdisjoint(lower_forms(word)):
            alike.setdefault(word, parse)
    parsers = list(alike.values())
    vectors = {word: parsers[at]() for word, at in zip(words, places_among(wanted, alike), strict=True) if at >= 0}
    return with_tally(pa.table([list(vectors), list(vectors.values())], schema=VECTORS), Tally(n_rows))


def _is_binary(file: InputFile) -> bool:
    """Some files named .bin hold text, and the bytes of a row of text can pass for numbers."""
    if file.suffix != ".bin":
        return False
    with open_bytes(file) as stream:
        header, row = stream.readline(100), stream.readline(limits.MAX_LINE_CHARACTERS)
    if not re.fullmatch(rb"\d{1,18} \d{1,18}\s*", header):
        raise SemlakeError(
            f"{file} is not in word2vec's binary format. If it is a model of fastText, use its .vec file, "
            "and if it holds text, name it .txt."
        )
    fields = row.decode("latin-1").split()[1:]
    return len(fields) != int(header.split()[1]) or not all(map(_is_number, fields))


def _binary_entries(file: InputFile) -> Iterator[Entry]:
    """After the header, each row is a word, a space and 32-bit numbers, and perhaps a line break."""
    with open_bytes(file) as stream:
        n_declared, width = map(int, stream.readline().split())
        limits.check_limit(n_declared, limits.MAX_VECTOR_ROWS, "vectors", file)
        limits.check_limit(width, limits.MAX_VECTOR_DIMENSIONS, "dimensions", file)
        for number in range(1, n_declared + 1):
            spelled = b"".join(islice(takewhile(b" ".__ne__, iter(partial(stream.read, 1), b"")), _LONGEST_WORD))
            if len(values := stream.read(4 * width)) < 4 * width:
                raise SemlakeError(f"{file} is truncated in vector {number:,}. Copy or download it again.")
            # word2vec cuts long words, even within a character.
            word = normalize_word(spelled.decode(file.encoding or "utf-8", "replace"))
            yield word, partial(_unpack, values, word, file)
        if stream.read(_LONGEST_WORD).strip():
            raise SemlakeError(f"{file} goes on after the {n_declared:,} vectors that its header announces.")


def _unpack(values: bytes, word: str, file: InputFile) -> np.ndarray:
    if not np.isfinite(vector := np.frombuffer(values, "<f4")).all():
        raise SemlakeError(f"{file}: the vector of {word!r} has a value that is not a finite number.")
    return vector


def _text_entries(file: InputFile) -> Iterator[Entry]:
    lines: Iterator[Row] = ((n, line) for n, line in enumerate(read_lines(file, "\n"), 1) if not line.isspace())
    if not (first := next(lines, None)):
        raise SemlakeError(f"{file} is empty.")
    fields = _GAP.split(first[1].strip(_PADDING))
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 19 for field in fields):
        n_declared, width = map(int, fields)
        limits.check_limit(n_declared, limits.MAX_VECTOR_ROWS, "vectors", file)
    else:
        n_declared, width, lines = None, len(fields) - 1, chain([first], lines)
    if width < 2 or not all(map(_is_number, fields[1:])):
        raise SemlakeError(
            f"{file}, line {first[0]} is neither a header such as `2000000 300` nor a word and its numbers, "
            "separated by spaces. Use the text format of fastText, word2vec or GloVe."
        )
    limits.check_limit(width, limits.MAX_VECTOR_DIMENSIONS, "dimensions", file)
    count, row = 0, None
    for row in lines:
        count += 1
        yield _word_of(row[1], width), partial(_parse, row, width, file)
    if n_declared is not None and count != n_declared:
        raise SemlakeError(
            f"{file} has {count:,} vectors, but its header says {n_declared:,}. "
            "If it is truncated, download it again. If you changed it on purpose, correct the header."
        )
    if row and len(_GAP.split(row[1].strip(_PADDING))) <= width:
        raise SemlakeError(f"{file} is truncated in line {row[0]}. Copy or download it again.")


def _word_of(line: str, width: int) -> str:
    word, _, rest = line.lstrip(" ").partition(" ")
    if "\t" in word:
        return normalize_word(word.partition("\t")[0])
    if rest[:1] not in "-0123456789":  # GloVe has a few words with spaces, such as ". . ."
        fields = _GAP.split(line.strip(_PADDING))
        if len(fields) > width + 1 and not _is_number(fields[1]):
            word = " ".join(fields[:-width])
    return normalize_word(word) if word == word.strip() else word


def _parse(row: Row, width: int, file: InputFile) -> np.ndarray:
    number, line = row
    word = _word_of(line, width)
    fields = _GAP.split(line.strip(_PADDING))[len(word.split(" ")) :]
    where = f"{file}, line {number}: the vector of {word!r}"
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
