"""A shard: a folder of files with their checksum record, which appears at once and never changes."""

import errno
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake.sealed import Document, check_file, checksum, digest, flush, read_document, write_document

RECORD = "record.json"
DATA = "data.parquet"


@dataclass(frozen=True)
class Shard:
    folder: Path
    key: dict[str, str]
    identity: Document
    """The settings that produced the data, by their names in a study file."""
    notes: Document
    """What the data covers, such as its runs and its number of trials."""
    files: dict[str, str]

    @classmethod
    def open(cls, folder: Path) -> "Shard":
        return cls(folder, **read_document(folder / RECORD))

    @property
    def fingerprint(self) -> str:
        return digest([self.key, self.files])

    def checked(self, name: str = DATA) -> Path:
        return check_file(self.folder / name, self.files[name])

    def read(self) -> pa.Table:
        return pq.ParquetFile(self.checked()).read()


def seal(staging: Path, key: dict[str, str], identity: Document, notes: Document) -> None:
    files = {}
    for path in sorted(path for path in staging.rglob("*") if path.is_file()):
        flush(path)
        files[path.relative_to(staging).as_posix()] = checksum(path)
    write_document(staging / RECORD, {"key": key, "identity": identity, "notes": notes, "files": files})


def move_into_place(staging: Path, folder: Path) -> Shard:
    """Renaming onto a folder that has files fails, so if another worker was first, theirs stands."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        staging.rename(folder)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
    return Shard.open(folder)
