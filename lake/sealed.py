"""Files that are written whole or not at all, and checked before they are read."""

import hashlib
import json
import os
import re
import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from semlake.lake.errors import DamagedFileError

Document = dict[str, Any]
TEMPORARY = re.compile(r"[0-9a-f]{32}\.tmp")


def digest(value: Any) -> str:
    """Returns a fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_checksum(path: Path) -> str:
    """An unchanged file is hashed once a process."""
    status = path.stat()
    return _checksum_of_version(path, status.st_size, status.st_ctime_ns, status.st_ino)


def check_file(path: Path, expected: str) -> Path:
    """Returns the path, once its content is known to be sound."""
    try:
        found = remembered_checksum(path)
    except FileNotFoundError:
        raise DamagedFileError(path, "is missing") from None
    if found != expected:
        raise DamagedFileError(path, "does not match its checksum")
    return path


@lru_cache(maxsize=1 << 16)
def _checksum_of_version(path: Path, *version: int) -> str:
    return checksum(path)


def flush(path: Path) -> None:
    """Without this, a power cut can leave an empty file under a name that was renamed into place."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def replace_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def prune(folder: Path) -> None:
    """Deletes what `replace_file` left in this tree when it was killed, and then the folders that are empty."""
    for parent, _, names in os.walk(folder, topdown=False):
        for name in filter(TEMPORARY.fullmatch, names):
            Path(parent, name).unlink(missing_ok=True)
        with suppress(OSError):
            Path(parent).rmdir()


def write_document(path: Path, document: Document) -> None:
    replace_file(path, serialize(document))


def read_document(path: Path) -> Document:
    try:
        return parse_document(path, path.read_bytes())
    except FileNotFoundError:
        raise DamagedFileError(path, "is missing") from None


def serialize(document: Document) -> bytes:
    """Returns JSON that carries its own checksum."""
    return json.dumps({**document, "checksum": digest(document)}, indent=1).encode()


def parse_document(path: Path, content: bytes | None, *, is_exact: bool = True) -> Document:
    """Unless it `is_exact`, only the values are checked and not the spacing. That is much quicker."""
    if content is None:
        raise DamagedFileError(path, "is missing")
    try:
        document = json.loads(content)
        stated = document.pop("checksum")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedFileError(path, "cannot be read") from None
    if (serialize(document) != content) if is_exact else (digest(document) != stated):
        raise DamagedFileError(path, "does not match its checksum")
    return document
