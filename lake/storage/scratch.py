"""Private folders for work in progress. Those that dead processes left are cleared away."""

import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    _clear_abandoned(parent)
    folder = parent / f"{uuid.uuid4().hex}@{socket.gethostname()}"
    with _owner(folder):
        try:
            (folder / "work").mkdir(parents=True)
            yield folder / "work"
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob("*@*"):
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
