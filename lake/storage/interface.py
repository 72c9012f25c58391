"""What a lake needs of the place that holds it.

Files are named by the paths of `Layout`. In a folder, those are the files. For a bucket they are only names,
under a local folder that holds work in progress and copies of the reports.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from semlake.lake.errors import DamagedFileError, RemovedError
from semlake.lake.layout import Layout
from semlake.lake.sealed import Document, parse_document

Records = dict[str, dict[Path, bytes | None]]
"""Records come by kind and by shard, in the order of their folders. None stands for a record that was lost."""
Keep = Callable[[Path], bool]
"""It is asked once about each shard's folder."""


def keep_all(_shard: Path) -> bool:
    return True


class Entry(NamedTuple):
    n_bytes: int
    modified: float
    version: str | None


class Storage(ABC):
    layout: Layout
    address: str
    is_folder: bool

    @abstractmethod
    def read(self, path: Path) -> bytes | None:
        """Returns None if there is no such file."""

    @abstractmethod
    def exists(self, path: Path) -> bool: ...

    @abstractmethod
    def find(self, folder: Path, pattern: str = "**/*") -> dict[Path, Entry]:
        """Returns the files that match, in order."""

    @abstractmethod
    def other_file(self) -> str | None:
        """Returns the name of something at the root that is neither hidden nor work in progress, if there is any."""

    @abstractmethod
    def write(self, path: Path, content: bytes) -> None:
        """Writes the file whole or not at all."""

    @abstractmethod
    def locked(self, limit_seconds: float) -> AbstractContextManager[None]:
        """Holds the lock that `update`, `add` and `add_shard` need. A bucket needs none, and has none."""

    @abstractmethod
    def update(self, path: Path, change: Callable[[bytes | None], bytes]) -> None:
        """No other command's change is lost. To that end, `change` may be called again on newer content."""

    @abstractmethod
    def add(self, sources: Mapping[Path, Path]) -> None:
        """Takes private files, each to its path."""

    @abstractmethod
    def check(self, path: Path, sha256: str) -> None:
        """Raises unless the lake's own copy is sound."""

    @abstractmethod
    def checked(self, path: Path, sha256: str) -> Path:
        """Returns a sound local file with that content, which stays while this process runs."""

    @abstractmethod
    def laid_out(self, folder: Path, files: Mapping[str, str]) -> AbstractContextManager[Path]:
        """Opens a local folder that has these files, sound and under their names."""

    @abstractmethod
    def records(self, kinds: Sequence[str], key: Mapping[str, str], keep: Keep = keep_all) -> Records:
        """Returns the records of the shards whose key begins with `key`. Those that `keep` refuses are not read."""

    @abstractmethod
    def has_shard_of(self, path: Path) -> bool:
        """Says whether the shard that this data file belongs to is still in the lake."""

    @abstractmethod
    def record_path(self, shard: Path) -> Path: ...

    @abstractmethod
    def data_folder(self, shard: Path, record: bytes) -> Path: ...

    @abstractmethod
    def add_shard(self, staging: Path, shard: Path) -> bytes | None:
        """Commits a sealed folder. Returns the record that stands, which is another worker's if that was first."""

    @abstractmethod
    def shard_bytes(self, shards: Collection[Path]) -> int:
        """Returns the size of the shards' data."""

    @abstractmethod
    def delete(self, paths: Iterable[Path]) -> None:
        """Deletes files, folders and shards. A shard goes at once, as it came."""

    @abstractmethod
    def set_aside(self, path: Path, quarantine: Path) -> None:
        """Moves a file or a shard, if it is there."""

    def restore(self, path: Path, sha256: str) -> bool:
        """Mends a damaged file, if a sound copy is at hand."""
        return False

    def forget(self, study: str, deleted: Iterable[Path] | None = None) -> None:  # noqa: B027 (a folder has no cache)
        """Deletes what this machine has cached of the study.

        A removal passes the files of tables that it `deleted`. Then even the copies that a process holds go.
        """

    def delete_uncommitted(self, study: str) -> None:  # noqa: B027 (a folder has them in its scratch space)
        """Deletes the study's data files that belong to no shard."""

    @contextmanager
    def telling_removal(self) -> Iterator[None]:
        """A file that is missing is no damage if the lake has since given it up."""
        try:
            yield
        except DamagedFileError as error:
            if error.path.is_relative_to(self.layout.tables):
                manifest = self.parse(self.layout.manifest, self.read(self.layout.manifest), is_exact=False)
                stands = self.layout.relative(error.path) in manifest["tables"].get(error.path.parent.name, ())
            else:
                stands = self.has_shard_of(error.path)
            if stands:
                raise
            raise RemovedError(
                f"Another command has meanwhile removed data that this one was reading, {self.name_of(error.path)}. "
                "Repeat this one to read what the lake has now."
            ) from None

    def listed_once(self, folder: Path) -> "Storage":
        """Returns a view for reading much of one folder, which may go on showing it as it first found it."""
        return self

    def name_of(self, path: Path) -> str:
        return f"{self.address}/{self.layout.relative(path)}"

    def document(self, path: Path) -> Document:
        return self.parse(path, self.read(path))

    def parse(self, path: Path, content: bytes | None, *, is_exact: bool = True) -> Document:
        try:
            return parse_document(path, content, is_exact=is_exact)
        except DamagedFileError as error:
            raise DamagedFileError(path, error.problem, self.name_of(path)) from None
