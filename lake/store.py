"""Reads and writes a lake's raw data and study descriptions."""

import copy
import html
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake import shards, upgrade
from semlake.lake.errors import BucketError, DamagedFileError, RemovedError, SemlakeError
from semlake.lake.identity import refuse_rival
from semlake.lake.layout import ACTIVATIONS, FORMAT, PAGE, RECORD, stays_inside, tag_of
from semlake.lake.overlap import Removals, read_marker
from semlake.lake.records import Description, Notes
from semlake.lake.schemas.raw import OPTIONAL, RAW
from semlake.lake.sealed import Document, prune, replace_file, serialize
from semlake.lake.shards import Shard
from semlake.lake.storage.folder import Folder
from semlake.lake.storage.interface import Storage
from semlake.lake.storage.scratch import private_folder

KINDS = (*RAW, ACTIVATIONS)
LOCK_LIMIT_SECONDS = 180
Result = TypeVar("Result")


class Store:
    """A store is one command's hold on a lake. Nothing is created before the first write."""

    def __init__(self, address: str | os.PathLike[str] | None = None) -> None:
        self.storage = _open(os.fspath(address or _default_address()))
        marker = read_marker(self.storage)
        self.layout, self.removals = self.storage.layout, Removals(self.storage, marker)
        self._format: int | None = marker.get("format")
        if (self._format or FORMAT) > FORMAT:
            raise SemlakeError(
                f"The lake {self.address} has format {self._format}, and this semlake reads up to "
                f"format {FORMAT}. Upgrade semlake."
            )

    @property
    def root(self) -> Path:
        """This is the lake's folder, or for a bucket the local folder that its files are named under."""
        return self.layout.root

    @property
    def address(self) -> str:
        """With this, `--lake` opens the lake from any folder. It never holds a key."""
        return self.storage.address

    @property
    def option(self) -> str:
        """A command that is printed for the user to paste needs this, unless it would find the lake by itself."""
        is_default = self.address in (default := _default_address(), str(Path(default).expanduser().absolute()))
        return "" if is_default else f" --lake={shlex.quote(self.address)}"

    def listed_once(self, study: str | None = None) -> "Store":
        """Returns a view that reads much about one study, or all, with few requests. It may miss later writes."""
        view, folder = copy.copy(self), self.layout.studies if study is None else self.layout.study_file(study).parent
        view.storage = self.storage.listed_once(folder)
        return view

    def despite_removals(self, work: Callable[["Store"], Result]) -> Result:
        """Does work that spans all studies. If a removal makes it fail, it begins again with what is left."""
        while True:
            store = Store(self.address)
            try:
                return work(store)
            except Exception:
                if not store.removals.changed():
                    raise

    def require(self) -> "Store":
        if not self._is_lake():
            raise SemlakeError(f"There is no lake at {self.address}. Pass --lake, or run a study first.")
        return self

    def require_room(self) -> None:
        """Raises unless the place is a lake, or may become one."""
        # The second look is for another command that has just made the lake.
        if not self._is_lake() and (other := self.storage.other_file()) and not self._is_lake():
            raise SemlakeError(
                f"{self.address} has other files and is not a lake. One of them is {other}. Give a lake, or a folder "
                "that is new or empty."
            )

    def _is_lake(self) -> bool:
        """A lake whose marker is damaged is told by its other files."""
        if self._format or read_marker(self.storage) or self.study_files():
            return True
        with suppress(DamagedFileError, IsADirectoryError):
            return bool(self.storage.document(self.layout.manifest))
        return False

    def create(self) -> None:
        """The first write raises a lake's format, since an earlier release would misread the rest."""
        if self._format != FORMAT:
            self.require_room()
            self.mark()

    def mark(self) -> None:
        """Writes the marker anew, unless another command has done so, and may since have added a removal."""

        def marked(content: bytes | None) -> bytes:
            is_current = read_marker(self.storage).get("format") == FORMAT
            return content if content and is_current else serialize({"format": FORMAT})

        self.storage.update(self.layout.marker, marked)
        self._format = FORMAT

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the lock that goes around each commit, and each change of the manifest or of a description."""
        self.create()
        with self.storage.locked(LOCK_LIMIT_SECONDS):
            yield

    @contextmanager
    def scratch(self, *studies: str) -> Iterator[Path]:
        """Gives a private local folder, from which files can be moved into the lake.

        A removal from one of `studies` deletes it, even if it was left by a machine that died.
        """
        self.create()
        with private_folder(self.layout.scratch, map(tag_of, studies)) as folder:
            yield folder

    def shards(self, kind: str, **key: str) -> list[Shard]:
        """Returns the shards whose key begins with `key`."""
        return [Shard.of(self.storage, *each) for each in self.storage.records([kind], key)[kind].items()]

    def read(self, kind: str, **key: str) -> pa.Table:
        tables = [shard.read() for shard in self.shards(kind, **key)]
        return pa.concat_tables([RAW[kind].empty_table(), *tables], promote_options="default")

    def write(self, kind: str, key: dict[str, str], table: pa.Table, identity: Document, /, **notes: Any) -> Shard:
        """Commits a table. `key` runs from `study` to `shard`, and `notes` are fields of `Notes`."""
        schema = RAW[kind]
        if "study" not in table.column_names:
            table = table.append_column("study", pa.repeat(key["study"], len(table)))
        for field in (field for field in schema if field.name in OPTIONAL - {*table.column_names}):
            table = table.append_column(field, pa.nulls(len(table), field.type))
        with self.scratch(key["study"]) as staging:
            pq.write_table(table.select(schema.names).cast(schema), staging / shards.DATA, compression="zstd")
            return self.commit(staging, kind, key, identity, Notes(**notes | {"rows": len(table)}))

    def commit(self, staging: Path, kind: str, key: dict[str, str], identity: Document, notes: Notes) -> Shard:
        """Makes a shard of the files in `staging`, unless another command has removed or changed the study."""
        shards.seal(staging, key, identity, notes)
        study, folder = key["study"], self.layout.shard(kind, key)
        own_data = self.storage.data_folder(folder, (staging / RECORD).read_bytes())

        def check() -> None:
            self.removals.check(study)
            refuse_rival(study, self._identity(study), identity)

        with self.locked():
            check()
            standing = Shard.of(self.storage, folder, self.storage.add_shard(staging, folder))
        refuse_rival(study, standing.identity, identity)
        # With no lock, a commit and a removal or change of settings each look again, so one sees the other.
        if not self.storage.is_folder:
            try:
                check()
            except (BucketError, DamagedFileError):
                raise
            except SemlakeError:
                if standing.data == own_data:
                    self.storage.delete([self.storage.record_path(folder)])
                    self.storage.delete([own_data])
                raise
        return standing

    def _identity(self, study: str) -> Document:
        return (self.find_study(study) or Description(study)).identity

    def study_files(self) -> list[Path]:
        return list(self.storage.find(self.layout.studies, "*/study.json"))

    def study_names(self) -> list[str]:
        return [self.storage.document(path)["name"] for path in self.study_files()]

    def find_study(self, name: str) -> Description | None:
        return self._described(name, self.storage.read(self.layout.study_file(name)))

    def _described(self, name: str, content: bytes | None) -> Description | None:
        if content is None:
            return None
        return Description.of(upgrade.description(self.storage.parse(self.layout.study_file(name), content)))

    def study(self, name: str) -> Description:
        found = self.require().find_study(name)
        if found is None:
            known = ", ".join(self.study_names()) or "none"
            raise SemlakeError(f"The lake {self.address} has no study named {name!r}. Its studies: {known}.")
        return found

    def update_study(self, name: str, change: Callable[[Description | None], Description]) -> Description:
        """Returns what it wrote. `change` may be called more than once, and may refuse by raising."""
        path, tried = self.layout.study_file(name), list[tuple[Description | None, Description]]()

        def changed(content: bytes | None) -> bytes:
            self.removals.check(name)
            before = self._described(name, content)
            tried.append((before, after := change(before)))
            return content if content and after == before else serialize(after.document())

        with self.locked():
            self.storage.update(path, changed)
        before, after = tried[-1]
        if not self.storage.is_folder and before and before.identity != after.identity:
            try:
                change(after)  # the second look that `commit` counts on
            except SemlakeError:
                ours, theirs = serialize(after.document()), serialize(before.document())
                self.storage.update(path, lambda now: now if now and now != ours else theirs)
                raise
        return after

    def write_report(self, study: str, files: Mapping[str, bytes]) -> Path:
        """Returns a local folder that has the files."""
        folder = self.layout.report(study)
        self.removals.check(study)
        self.storage.delete(set(self.report_files(study)) - {folder / name for name in files})
        self.write_report_files(study, files)
        return folder

    def report_files(self, study: str) -> list[Path]:
        """Returns the figures that the page links to, and then the page. Any other file there is the user's."""
        folder = self.layout.report(study)
        page = (self.storage.read(folder / PAGE) or b"").decode(errors="replace")
        linked = map(html.unescape, re.findall(r'href="(figures/[^"/]+\.\w+)"', page))
        return [folder / name for name in (*filter(stays_inside, linked), PAGE)]

    def write_report_files(self, study: str, files: Mapping[str, bytes]) -> None:
        """The page comes first, since it tells which figures are ours."""
        folder = self.layout.report(study)
        self.removals.check(study)
        try:
            with self.removals.guarding(study):
                for name in sorted(files, key=lambda name: name != PAGE):
                    self.storage.write(folder / name, files[name])
                    if not self.storage.is_folder:
                        replace_file(folder / name, files[name])
        except RemovedError:
            self.storage.delete(folder / name for name in files)
            prune(folder)
            raise

    def whole_report(self, study: str, checksums: Mapping[str, str]) -> Path | None:
        """Returns a local folder that has the report's files, or None if the lake's are not these."""
        folder = self.layout.report(study)
        for name, expected in checksums.items():
            content = self.storage.read(folder / name) if stays_inside(name) else None
            if content is None or sha256(content).hexdigest() != expected:
                return None
            if not self.storage.is_folder:
                replace_file(folder / name, content)
        return folder


def _default_address() -> str:
    return os.environ.get("SEMLAKE_LAKE") or "lake-data"


def _open(address: str) -> Storage:
    if address.startswith("s3://"):
        from semlake.lake.storage.bucket import Bucket

        return Bucket(address)
    if found := re.match(r"([A-Za-z][\w+.-]+):/", address):
        raise SemlakeError(
            f"The lake is given as a URL that starts with {found[0]}, and it must be a folder or s3://bucket/prefix. "
            "For a provider other than Amazon, put its address in AWS_ENDPOINT_URL."
        )
    return Folder(Path(address).expanduser().absolute())
