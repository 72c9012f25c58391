"""A lake in a folder, where everything commits by a rename."""

import errno
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from semlake.lake.layout import RECORD, Layout, last_part
from semlake.lake.sealed import TEMPORARY, check_file, replace_file
from semlake.lake.storage import lock
from semlake.lake.storage.interface import Entry, Keep, Records, Storage, keep_all
from semlake.lake.storage.scratch import private_folder

CHECKSUM_BYTES = 80
NOTHING_TO_KEEP = re.compile(rf"\..*|lost\+found|{TEMPORARY.pattern}")


class Folder(Storage):
    is_folder = True

    def __init__(self, root: Path) -> None:
        self.layout, self.address = Layout(root), str(root)
        self._manifest: tuple[bytes | None, bytes] = None, b""

    def read(self, path: Path) -> bytes | None:
        try:
            return self._read_manifest() if path == self.layout.manifest else path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _read_manifest(self) -> bytes:
        """The manifest grows with the lake and ends in its own checksum, so its end tells whether it is new."""
        with self.layout.manifest.open("rb") as file:
            status, (version, content) = os.fstat(file.fileno()), self._manifest
            file.seek(max(0, status.st_size - CHECKSUM_BYTES))
            if (now := b"%d %d %b" % (status.st_size, status.st_ctime_ns, file.read())) != version:
                file.seek(0)
                self._manifest = now, (content := file.read())
            return content

    def exists(self, path: Path) -> bool:
        return path.exists()

    def find(self, folder: Path, pattern: str = "**/*") -> dict[Path, Entry]:
        found = {}
        for path in sorted(folder.glob(pattern)):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.stat()).st_mode):
                    found[path] = Entry(status.st_size, status.st_mtime, str(status.st_mtime_ns))
        return found

    def other_file(self) -> str | None:
        names = sorted(path.name for path in self.layout.root.iterdir()) if self.layout.root.exists() else []
        return next((name for name in names if not NOTHING_TO_KEEP.fullmatch(name)), None)

    def write(self, path: Path, content: bytes) -> None:
        replace_file(path, content)

    def locked(self, limit_seconds: float) -> AbstractContextManager[None]:
        return lock.held(self.layout.lock, limit_seconds)

    def update(self, path: Path, change: Callable[[bytes | None], bytes]) -> None:
        before = self.read(path)
        if (after := change(before)) != before:
            self.write(path, after)

    def add(self, sources: Mapping[Path, Path]) -> None:
        for source, path in sources.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            source.replace(path)

    def check(self, path: Path, sha256: str) -> None:
        check_file(path, sha256)

    def checked(self, path: Path, sha256: str) -> Path:
        with self.telling_removal():
            return check_file(path, sha256)

    @contextmanager
    def laid_out(self, folder: Path, files: Mapping[str, str]) -> Iterator[Path]:
        with self.telling_removal(), ThreadPoolExecutor(4) as pool:
            list(pool.map(check_file, (folder / name for name in files), files.values()))
        yield folder

    def records(self, kinds: Sequence[str], key: Mapping[str, str], keep: Keep = keep_all) -> Records:
        found = {kind: sorted(filter(keep, _shards(self.layout.shard(kind, key), last_part(kind)))) for kind in kinds}
        records = {kind: {shard: self.read(shard / RECORD) for shard in own} for kind, own in found.items()}
        # A shard that has gone since the listing was removed, and has not lost its record.
        return {
            kind: {shard: record for shard, record in own.items() if record is not None or shard.exists()}
            for kind, own in records.items()
        }

    def has_shard_of(self, path: Path) -> bool:
        return next(folder for folder in (path, *path.parents) if "=" in folder.name).exists()

    def record_path(self, shard: Path) -> Path:
        return shard / RECORD

    def data_folder(self, shard: Path, record: bytes) -> Path:
        return shard

    def add_shard(self, staging: Path, shard: Path) -> bytes | None:
        """Renaming onto a folder that has files fails, so if another worker was first, theirs stands."""
        shard.parent.mkdir(parents=True, exist_ok=True)
        try:
            staging.rename(shard)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
        return self.read(shard / RECORD)

    def shard_bytes(self, shards: Collection[Path]) -> int:
        return sum(entry.n_bytes for shard in shards for path, entry in self.find(shard).items() if path.name != RECORD)

    def delete(self, paths: Iterable[Path]) -> None:
        with private_folder(self.layout.scratch) as trash:
            for number, path in enumerate(paths):
                with suppress(FileNotFoundError):
                    path.rename(trash / str(number))

    def set_aside(self, path: Path, quarantine: Path) -> None:
        if path.exists():
            self.add({path: quarantine / self.layout.relative(path)})


def _shards(folder: Path, last: str) -> Iterator[Path]:
    """Folders are told by their names, not their records, so that a lost record is noticed."""
    if folder.name.startswith(f"{last}="):
        yield from filter(Path.is_dir, [folder])
        return
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(f"{last}=") and entry.is_dir():
                yield folder / entry.name
            elif "=" in entry.name:
                yield from _shards(folder / entry.name, last)
