"""A shard: a folder of files with their checksum record, which appears at once and never changes."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake import upgrade
from semlake.lake.layout import RECORD
from semlake.lake.records import Notes, PlanPart
from semlake.lake.sealed import Document, checksum, digest, flush, write_document
from semlake.lake.storage.interface import Storage

DATA = "data.parquet"


@dataclass(frozen=True)
class Shard:
    folder: Path
    """Its name in the lake. Only in a folder lake do its files lie there, so read them through the methods."""
    key: dict[str, str]
    identity: Document
    """The settings that produced the data, by their names in a study file."""
    notes: Notes
    files: dict[str, str]
    storage: Storage = field(compare=False, repr=False)
    data: Path = field(compare=False, repr=False)

    @classmethod
    def of(cls, storage: Storage, folder: Path, record: bytes | None) -> "Shard":
        document = upgrade.record(storage.parse(storage.record_path(folder), record))
        document["notes"] = Notes.of(document["notes"])
        return cls(folder, **document, storage=storage, data=storage.data_folder(folder, record or b""))

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.key, self.files])

    @cached_property
    def part(self) -> PlanPart:
        return PlanPart.of(self.key)

    def checked(self, name: str = DATA) -> Path:
        return self.storage.checked(self.data / name, self.files[name])

    def laid_out(self, names: Iterable[str]) -> AbstractContextManager[Path]:
        """Gives a local folder that has these files, checked, for as long as it is open."""
        return self.storage.laid_out(self.data, {name: self.files[name] for name in names})

    def read(self) -> pa.Table:
        return upgrade.rows(pq.ParquetFile(self.checked()).read())


def seal(staging: Path, key: dict[str, str], identity: Document, notes: Notes) -> None:
    files = {}
    for path in sorted(path for path in staging.rglob("*") if path.is_file()):
        flush(path)
        files[path.relative_to(staging).as_posix()] = checksum(path)
    write_document(staging / RECORD, {"key": key, "identity": identity, "notes": notes.document(), "files": files})
