"""Local copies of buckets' files, named by their owners and checksums. Those used longest ago go first.

A reader gets a hard link of its own. So no other process can take a file from under it, and the number of a
file's links tells whether it is in use.
"""

import atexit
import hashlib
import math
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import platformdirs

from semlake.lake.errors import DamagedFileError, SemlakeError
from semlake.lake.sealed import check_file, checksum
from semlake.lake.storage.scratch import holding, private_folder

SHA256 = re.compile(r"[0-9a-f]{64}")
NAME = re.compile(r"(?:[0-9a-f]{12}-)?[0-9a-f]{64}")
"""An earlier release named a copy by its checksum alone."""
HELD = "held"
DEFAULT_LIMIT_GB = 20
ROOM = 0.1
"""Trimming frees this share of the limit, so that the folder need not be measured for every new file."""
Download = Callable[[Path], None]
"""A download writes the sound file to this path, or raises."""


class Cache:
    def __init__(self, root: Path, limit_bytes: float) -> None:
        self.root, self.scratch, self._files, self._limit = root, root / "tmp", root / "files", limit_bytes
        self._lock, self._at_exit = threading.RLock(), ExitStack()
        self._own_folder: Path | None = None
        self._room = -math.inf

    def held(self, owner: str, sha256: str, download: Download) -> Path:
        """Returns a file that stays until this process ends."""
        path = self._own() / _name(owner, sha256)
        with suppress(DamagedFileError):
            return check_file(path, sha256)
        self.place(owner, sha256, fresh := self.temporary(), download)
        fresh.replace(path)
        fresh.unlink(missing_ok=True)  # renaming one link of a file onto another does nothing
        return check_file(path, sha256)

    def place(self, owner: str, sha256: str, target: Path, download: Download) -> None:
        """Puts the file at `target`, which is private."""
        if not self.lend(owner, sha256, target):
            download(target)
            self.keep(owner, sha256, target)

    def lend(self, owner: str, sha256: str, target: Path) -> bool:
        """Returns False if there is no sound copy."""
        try:
            _link(kept := self._files / _name(owner, sha256), target)
        except FileNotFoundError:
            return False
        if checksum(target) != sha256:
            target.unlink()
            kept.unlink(missing_ok=True)
            return False
        with suppress(OSError):  # it only sets the order of trimming
            os.utime(target)
        return True

    def keep(self, owner: str, name: str, source: Path) -> None:
        self._own()
        self._files.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            _link(source, self._files / _name(owner, name))
        with self._lock:
            self._room -= source.stat().st_size
            if self._room < 0:
                self.trim()

    def recall(self, owner: str, name: str) -> bytes | None:
        """Returns small content whose checksum is not known beforehand, and is therefore stored with it."""
        try:
            stored = (kept := self._files / _name(owner, name)).read_bytes()
        except FileNotFoundError:
            return None
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
        kept.unlink(missing_ok=True)
        return None

    def remember(self, owner: str, name: str, content: bytes) -> None:
        (path := self.temporary()).write_bytes(hashlib.sha256(content).digest() + content)
        self.keep(owner, name, path)
        path.unlink()

    def forget(self, starts: tuple[str, ...], even_held: tuple[str, ...]) -> None:
        """Deletes the copies whose names begin so, and those of an earlier release, which may be of any study."""
        for path in self._files.glob("*"):
            if path.name.startswith(starts) or SHA256.fullmatch(path.name):
                path.unlink(missing_ok=True)
        for folder in holding(self.scratch, HELD):
            with suppress(FileNotFoundError):
                for path in (path for path in folder.glob("work/*") if path.name.startswith(even_held)):
                    path.unlink(missing_ok=True)

    def temporary(self) -> Path:
        return self._own() / uuid.uuid4().hex

    def trim(self) -> None:
        with self._lock:
            found = []
            for path in self._files.glob("*"):
                with suppress(FileNotFoundError):
                    if NAME.fullmatch(path.name):
                        found.append((path.stat(), path))
            n_bytes = sum(status.st_size for status, _ in found)
            for status, path in sorted(found, key=lambda each: each[0].st_mtime_ns):
                if n_bytes > (1 - ROOM) * self._limit and status.st_nlink == 1:
                    path.unlink(missing_ok=True)
                    n_bytes -= status.st_size
            self._room = ROOM * self._limit

    def close(self) -> None:
        """Lets go of the files that this process holds."""
        with self._lock:
            self._at_exit.close()
            self._own_folder = None

    def _own(self) -> Path:
        with self._lock:
            if self._own_folder is None:
                self._at_exit.callback(self._trim_if_grown)
                self._own_folder = self._at_exit.enter_context(private_folder(self.scratch, [HELD]))
                atexit.register(self.close)
            self._own_folder.mkdir(parents=True, exist_ok=True)  # the cache may be deleted at any time
            return self._own_folder

    def _trim_if_grown(self) -> None:
        if self._room > -math.inf:
            self.trim()


def find_cache() -> Cache:
    root = os.environ.get("SEMLAKE_CACHE") or platformdirs.user_cache_path("semlake") / "buckets"
    limit = os.environ.get("SEMLAKE_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", limit):
        raise SemlakeError(f"SEMLAKE_CACHE_GB is {limit!r}, and must be a number of gigabytes, such as 50.")
    return _shared(Path(root).expanduser().absolute(), float(limit) * 1e9)


_shared = cache(Cache)


def _name(owner: str, sha256: str) -> str:
    """A checksum becomes a file's name, and may come from someone else's lake."""
    if not SHA256.fullmatch(sha256):
        raise SemlakeError(f"The lake gives {sha256!r} as a checksum, so semlake did not write it.")
    return f"{owner}-{sha256}"


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except (FileNotFoundError, FileExistsError):
        raise
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)
