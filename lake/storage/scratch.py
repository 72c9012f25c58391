"""Private folders for work in progress. Those that dead processes left are cleared away."""

import shutil
import socket
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
TAGS = "tags"
TAGGED_WITHIN_SECONDS = 60
"""A folder that has no tags after this long was left half deleted, or by an earlier release."""


@contextmanager
def private_folder(parent: Path, tags: Iterable[str] = ()) -> Iterator[Path]:
    """`tags` say which studies' data it may hold."""
    _clear_abandoned(parent)
    folder = parent / f"{uuid.uuid4().hex}@{socket.gethostname()}"
    with _owner(folder):
        try:
            (folder / "work").mkdir(parents=True)
            (folder / TAGS).write_text(" ".join(tags))
            yield folder / "work"
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def delete_holding(parent: Path, tag: str) -> None:
    """A command that still works in such a folder fails, and then finds that a removal is the cause."""
    for folder in holding(parent, tag):
        shutil.rmtree(folder / "work", ignore_errors=True)


def holding(parent: Path, tag: str) -> Iterator[Path]:
    """Yields the folders that may hold data with this tag, whichever machine made them."""
    _clear_abandoned(parent)
    for folder in _folders(parent):
        with suppress(FileNotFoundError):
            if (folder / TAGS).exists():
                if tag in (folder / TAGS).read_text().split():
                    yield folder
            elif time.time() - folder.stat().st_mtime > TAGGED_WITHIN_SECONDS:
                yield folder


def _folders(parent: Path) -> list[Path]:
    return list(parent.glob("[0-9a-f]" * 32 + "@*"))


def _clear_abandoned(parent: Path) -> None:
    for folder in _folders(parent):
        with suppress(Timeout, OSError):
            # Only this host can tell that a process of its own has died, so another's folder goes by its age.
            # So does one whose owner died before it could write its name.
            is_old = time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS
            if is_old and (socket.gethostname() not in folder.name or _owner(folder).pid is None):
                _owner(folder).break_lock()
            with _owner(folder).acquire(timeout=0):
                shutil.rmtree(folder)


def _owner(folder: Path) -> SoftFileLock:
    """The process that works in a folder holds this lock. It comes free when that process has died."""
    return SoftFileLock(folder.with_name(folder.name.partition("@")[0] + ".owner"), thread_local=False)
