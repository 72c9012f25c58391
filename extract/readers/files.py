"""Opening a user's file, with a message for each way in which that fails."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semlake.extract.readers import limits
from semlake.lake.errors import SemlakeError

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")


def existing_file(path: str | Path) -> Path:
    file = Path(path).expanduser()
    if file.is_dir():
        raise SemlakeError(f"{file} is a folder. Name a file.")
    if not file.exists():
        raise SemlakeError(f"{file} does not exist. Check the path.")
    return file


def format_suffix(path: Path) -> str:
    """`.csv` for both `words.csv` and `WORDS.CSV.GZ`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def explained_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _not_text(path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SemlakeError(f"{path} is not a whole gzip file ({error}). Copy or download it again.") from None
    except OSError as error:
        raise SemlakeError(f"{path} cannot be read: {error.strerror or error}.") from None


def read_lines(path: Path, newline: str = "") -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped or not, each with its own ending."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with explained_failures(path), opener(path, "rt", encoding="utf-8-sig", newline=newline) as file:
        while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
            limits.check_limit(len(line), limits.MAX_LINE_CHARACTERS, "characters in a line", path)
            if "\0" in line and line.count("\0") * 4 > len(line):  # UTF-16 can pass for UTF-8
                raise _not_text(path)
            yield line


def read_json_lines(path: Path, **options: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. `options` go to `json.JSONDecoder`."""
    decode = json.JSONDecoder(**options).decode
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace():
            continue
        try:
            record = decode(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long a value")
            raise _not_an_object(path, number, f"is not valid JSON ({cause})") from None
        if not isinstance(record, dict):
            raise _not_an_object(path, number, "is not a JSON object")
        yield number, record


def _not_an_object(path: Path, number: int, fault: str) -> SemlakeError:
    return SemlakeError(f"{path}, line {number} {fault}. JSON Lines has one whole object on each line.")


def _not_text(path: Path) -> SemlakeError:
    return SemlakeError(
        f"{path} is not UTF-8 text: it is binary, or in another encoding. "
        'Save it as UTF-8 text (in a spreadsheet, "CSV UTF-8").'
    )
