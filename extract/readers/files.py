"""Opening a user's file, with a message for each way in which that fails."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.extract.readers import limits
from semlake.lake.errors import SemlakeError

_MARKS = {codecs.BOM_UTF8[:2]: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


@dataclass(frozen=True)
class InputFile:
    """An input is a file, with what its user says of it."""

    path: Path
    encoding: str | None = None
    columns: list[str] | dict[str, str] | None = None
    """A list names its columns in order. A dict gives, for some of our names, the header in their place."""

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        """Returns `.csv` for both `words.csv` and `WORDS.CSV.GZ`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def stem(self) -> str:
        return self.path.with_suffix("").stem if self.path.suffix.lower() == ".gz" else self.path.stem


FileLike = str | Path | InputFile


def existing_file(path: str | Path) -> Path:
    file = Path(path).expanduser()
    if file.is_dir():
        raise SemlakeError(f"{file} is a folder. Name a file.")
    if not file.exists():
        raise SemlakeError(f"{file} does not exist. Check the path.")
    return file


def as_input(source: FileLike) -> InputFile:
    file = source if isinstance(source, InputFile) else InputFile(Path(source))
    return replace(file, path=file.path.expanduser())


def existing_input(source: FileLike) -> InputFile:
    file = as_input(source)
    return replace(file, path=existing_file(file.path))


def check_encoding(name: str) -> str:
    """Returns Python's own name for it, so that `latin-1` and `Latin1` are one setting."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a text encoding. Common ones are latin-1, cp1252 and gb18030") from None
    return codecs.lookup(name).name


@contextmanager
def explained_failures(path: Path | InputFile) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise SemlakeError(f"{path} is not UTF-8 text throughout. Save it as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SemlakeError(f"{path} is not a whole gzip file ({error}). Copy or download it again.") from None
    except pa.ArrowException as error:
        raise SemlakeError(f"{path} is not a whole Parquet file ({error}). Copy or write it again.") from None
    except OSError as error:
        raise SemlakeError(f"{path} cannot be read: {error.strerror or error}.") from None


@contextmanager
def open_bytes(file: InputFile) -> Iterator[io.BufferedReader]:
    opener: Any = gzip.open if file.path.suffix.lower() == ".gz" else open
    with explained_failures(file), opener(file.path, "rb") as stream:
        yield stream


@contextmanager
def _open_text(file: InputFile, newline: str | None) -> Iterator[io.TextIOWrapper]:
    """A byte-order mark gives the encoding, or else the user does, or it is UTF-8."""
    with open_bytes(file) as stream:
        encoding = _MARKS.get(stream.peek(2)[:2], file.encoding or "utf-8")
        yield io.TextIOWrapper(stream, encoding, "semlake.mark", newline)


def read_blocks(file: InputFile) -> Iterator[bytes]:
    """Yields a table's text as UTF-8 with Unix line endings, for counting."""
    n_bytes = 0
    with _open_text(file, None) as text:
        while block := text.read(2**20).encode(errors="replace"):
            limits.check_limit(n_bytes := n_bytes + len(block), limits.MAX_TABLE_BYTES, "bytes once unpacked", file)
            yield block


def count_rows(file: InputFile, *, has_quoted_cells: bool) -> int:
    """Counts the lines that hold more than delimiters, and that do not end within a quoted cell."""
    n_rows, n_quotes, last = 0, 0, b"\n"
    for block in chain(read_blocks(file), [b"\n"]):
        data = np.frombuffer(last + block.translate(None, b",;\t "), np.uint8)
        ends, quotes = np.flatnonzero(data[1:] == ord("\n")), np.flatnonzero(data[1:] == ord('"'))
        is_quoted = (n_quotes + np.searchsorted(quotes, ends)) % 2 * has_quoted_cells
        n_rows += int(np.sum((data[ends] != ord("\n")) & (is_quoted == 0)))
        n_quotes, last = n_quotes + len(quotes), data[-1:].tobytes()
    return n_rows


def read_lines(file: InputFile, newline: str = "", longest: int | None = None) -> Iterator[str]:
    """Yields each line with its ending."""
    longest, number = longest or limits.MAX_LINE_CHARACTERS, 0
    with _open_text(file, newline) as text:
        while line := text.readline(longest + 1):
            number += 1
            limits.check_limit(len(line), longest, "characters in a line", file)
            # UTF-16 without its mark passes for UTF-8 in which every other character is a zero.
            if _UNDECODED in line or ("\0" in line and line.count("\0") * 4 > len(line)):
                shown = line.replace(_UNDECODED, "\ufffd").strip()[:60]
                raise SemlakeError(
                    f"{file}, line {number} is not {text.encoding.upper().removesuffix('-SIG')} text: {shown!r}. The "
                    'file is binary, or in another encoding. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8"), or name '
                    'its encoding, as in `--encoding cp1252` for an import or `encoding = "cp1252"` in a study file.'
                )
            yield line


# Text is decoded in blocks, so an exception could not name the line. No decoded text has this half of a character.
_UNDECODED = "\udfff"
codecs.register_error("semlake.mark", lambda error: (_UNDECODED, getattr(error, "end", 0)))
