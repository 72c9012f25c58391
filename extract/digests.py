"""Tells whether outside files have changed."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import platformdirs

from semlake.lake.errors import DamagedFileError
from semlake.lake.sealed import checksum, digest, read_document, write_document
from semlake.lake.upgrade import sampled_digest

CACHED_FROM_BYTES = 1 << 20
SETTLED_AFTER_SECONDS = 2  # a file that was just written could change again within its clock's tick


class Content(str):
    """This is the value of a setting that stands for files. It also knows what format 1 would have recorded."""

    earlier: Callable[[], list[str]]

    @classmethod
    def of(cls, prefix: str, length: int, files: Sequence[Path], *also_sampled: Sequence[Path]) -> "Content":
        """`also_sampled` are other lists of files that format 1 may have taken for these."""
        content = cls(prefix + digest([file_digest(path) for path in files])[:length])
        content.earlier = partial(_sampled_values, prefix, length, [files, *also_sampled])
        return content


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of every byte. A large file is read once, until its size or one of its times changes."""
    status = path.stat()
    if status.st_size < CACHED_FROM_BYTES:
        return checksum(path)
    version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    entry = platformdirs.user_cache_path("semlake") / "digests" / digest(str(path.resolve()))
    with suppress(DamagedFileError, OSError):
        if (known := read_document(entry))["version"] == version:
            return known["sha256"]
    has_settled, sha256 = time.time() - status.st_ctime > SETTLED_AFTER_SECONDS, checksum(path)
    if has_settled:
        with suppress(OSError):  # a home folder that cannot be written only costs time
            write_document(entry, {"version": version, "sha256": sha256})
    return sha256


def _sampled_values(prefix: str, length: int, lists: Iterable[Sequence[Path]]) -> list[str]:
    return [prefix + sampled_digest(paths)[:length] for paths in lists]
