"""A lake in an S3 bucket, where everything commits by a conditional write.

A shard's data goes under a name of its own in `data/`, and creating its record commits it. The records lie
side by side under `studies/`, apart from the data, so that one short listing shows the state of the lake.
"""

import hashlib
import random
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from semlake.lake.errors import BucketError, DamagedFileError, SemlakeError
from semlake.lake.layout import ACTIVATIONS, RECORD, Layout, folder_name, last_part, stays_inside, table_owner, tag_of
from semlake.lake.sealed import checksum, digest
from semlake.lake.storage.access import find_access
from semlake.lake.storage.cache import find_cache
from semlake.lake.storage.client import Found, client_for
from semlake.lake.storage.interface import Entry, Keep, Records, Storage, keep_all
from semlake.lake.storage.scratch import private_folder

REQUESTS_AT_ONCE = 12
CONTENTION_LIMIT_SECONDS = 600
# Servers that keep objects as files allow 255 bytes between two slashes.
LONGEST_NAME = 240


class Bucket(Storage):
    is_folder = False

    def __init__(self, address: str) -> None:
        bucket, prefix = _split(address)
        self.address, self._prefix = f"s3://{bucket}/{prefix}".rstrip("/"), f"{prefix}/" if prefix else ""
        access, self._cache = find_access(), find_cache()
        self._client = client_for(bucket, access)
        self.layout = Layout(self._cache.root / "lakes" / f"{bucket[:63]}-{digest([access.server, self.address])[:12]}")
        self._seen: dict[str, Found] = {}
        self._fixed_folder: str | None = None
        self._fixed_entries: dict[str, Entry] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.address,)

    def read(self, path: Path) -> bytes | None:
        name = self._name(path)
        if self._is_fixed(name):
            entry = self._entries(name.rpartition("/")[0]).get(name)
            return self._documents({name: entry})[name] if entry else None
        found = self._client.get(name, self._seen.get(name))
        if found and path == self.layout.manifest:
            self._seen[name] = found
        return found.content if found else None

    def exists(self, path: Path) -> bool:
        return self._client.exists(self._name(path))

    def find(self, folder: Path, pattern: str = "**/*") -> dict[Path, Entry]:
        start, found = self._name(folder), {}
        for name, entry in self._entries(start).items():
            rest = name.removeprefix(start).lstrip("/")
            if pattern == "**/*" or (rest.count("/") == pattern.count("/") and fnmatchcase(rest, pattern)):
                found[folder / rest] = entry
        return dict(sorted(found.items()))

    def other_file(self) -> str | None:
        def is_other(name: str) -> bool:
            return not re.fullmatch(r"\..*|tmp/[0-9a-f]{32}", name.removeprefix(self._prefix))

        found = self._client.first_name(self._name(self.layout.root), is_other)
        return found and found.removeprefix(self._prefix)

    def write(self, path: Path, content: bytes) -> None:
        self._before_writing()
        self._client.put(self._name(path), content)

    def locked(self, limit_seconds: float) -> AbstractContextManager[None]:
        return nullcontext()

    def update(self, path: Path, change: Callable[[bytes | None], bytes]) -> None:
        self._before_writing()
        name, deadline, pause = self._name(path), time.monotonic() + CONTENTION_LIMIT_SECONDS, 0.025
        while time.monotonic() < deadline:
            before = self._client.get(name)
            after = change(before.content if before else None)
            if (before and after == before.content) or self._client.put_if(name, after, before):
                return
            pause = min(2 * pause, 4)
            time.sleep(random.SystemRandom().uniform(pause / 2, pause))  # so that rivals fall out of step
        raise BucketError(f"Other commands keep changing {self.name_of(path)}. Repeat this one when they are done.")

    def add(self, sources: Mapping[Path, Path]) -> None:
        def upload(source: Path) -> None:
            self._client.put(self._name(sources[source]), source)
            self._cache.keep(self._owner(sources[source]), checksum(source), source)

        self._before_writing()
        _each(upload, sources)

    def check(self, path: Path, sha256: str) -> None:
        self._download(path, sha256, temporary := self._cache.temporary())
        temporary.unlink()

    def checked(self, path: Path, sha256: str) -> Path:
        with self.telling_removal():
            return self._cache.held(self._owner(path), sha256, partial(self._download, path, sha256))

    @contextmanager
    def laid_out(self, folder: Path, files: Mapping[str, str]) -> Iterator[Path]:
        def place(name: str) -> None:
            if not stays_inside(name):
                raise DamagedFileError(folder, f"names a file outside itself, {name}", self.name_of(folder))
            (local / name).parent.mkdir(parents=True, exist_ok=True)
            download = partial(self._download, folder / name, files[name])
            self._cache.place(self._owner(folder), files[name], local / name, download)

        with private_folder(self._cache.scratch) as local:
            with self.telling_removal():
                _each(place, files)
            yield local

    def records(self, kinds: Sequence[str], key: Mapping[str, str], keep: Keep = keep_all) -> Records:
        if len(kinds) == 1 and last_part(kinds[0]) in key:
            record = self.read(self.record_path(shard)) if keep(shard := self.layout.shard(kinds[0], key)) else None
            return {kinds[0]: {} if record is None else {shard: record}}
        studies, shards = self._name(self.layout.studies) + "/", {}
        folder = self.layout.study_file(key["study"]).with_name("shards") if key else self.layout.studies
        starts = {kind: self.layout.shard(kind, key).parts for kind in kinds}
        entries = self._entries(self._name(folder))
        for name in entries:
            kind, shard = _shard_of(self.layout, name.removeprefix(studies))
            if kind in starts and shard.parts[: len(starts[kind])] == starts[kind] and keep(shard):
                shards[name] = kind, shard
        contents = self._documents({name: entries[name] for name in shards})
        records: Records = {kind: {} for kind in kinds}
        for name, (kind, shard) in sorted(shards.items(), key=lambda each: each[1][1].parts):
            if contents[name] is not None:  # else it was removed since the listing
                records[kind][shard] = contents[name]
        return records

    def has_shard_of(self, path: Path) -> bool:
        _, study, kind, *rest = path.relative_to(self.layout.root).parts
        shard = self.layout.kind(kind).joinpath(f"study={study}", *(part for part in rest if "=" in part))
        return self.exists(self.record_path(shard))

    def record_path(self, shard: Path) -> Path:
        study, *rest = self._parts(shard)
        name, pieces = (",".join(rest) + ".json").encode(), []
        while name:
            pieces.append(name[:LONGEST_NAME].decode(errors="ignore"))  # a letter is never cut in two
            name = name.removeprefix(pieces[-1].encode())
        return self.layout.studies.joinpath(study, "shards", *pieces)

    def data_folder(self, shard: Path, record: bytes) -> Path:
        return self._uploads(shard) / hashlib.sha256(record).hexdigest()[:16]

    def add_shard(self, staging: Path, shard: Path) -> bytes | None:
        record, standing = (staging / RECORD).read_bytes(), list[bytes]()
        data = self.data_folder(shard, record)
        self.add({staging / name: data / name for name in self.parse(shard, record)["files"]})
        if self._client.put_if(self._name(self.record_path(shard)), record, None):
            return record

        def keep_theirs(theirs: bytes | None) -> bytes:
            standing.append(record if theirs is None else theirs)
            return standing[-1]

        self.update(self.record_path(shard), keep_theirs)
        if standing[-1] != record:
            self.delete([data])
        return standing[-1]

    def shard_bytes(self, shards: Collection[Path]) -> int:
        uploads = {self._uploads(shard) for shard in shards}
        studies = {self.layout.root / "data" / self._parts(shard)[0] for shard in shards}
        found = (each for study in studies for each in self.find(study).items())
        return sum(entry.n_bytes for path, entry in found if not uploads.isdisjoint(path.parents))

    def delete(self, paths: Iterable[Path]) -> None:
        def delete(path: Path) -> None:
            for names in self._objects(path):
                self._client.delete(names)
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)

        self._before_writing()
        _each(delete, paths)

    def set_aside(self, path: Path, quarantine: Path) -> None:
        def copy_aside(name: str) -> None:
            place = self.layout.root / name.removeprefix(self._prefix)
            if place.is_relative_to(self.layout.studies) and not place.is_relative_to(path):
                place = self._uploads(path) / RECORD  # a record goes beside its data, in folders that name its key
            self._client.copy(name, self._name(quarantine / self.layout.relative(place)))

        self._before_writing()
        groups = self._objects(path)
        _each(copy_aside, [name for names in groups for name in names])
        for names in groups:
            self._client.delete(names)

    def restore(self, path: Path, sha256: str) -> bool:
        if not self._cache.lend(self._owner(path), sha256, copied := self._cache.temporary()):
            return False
        self.add({copied: path})
        copied.unlink()
        return True

    def forget(self, study: str, deleted: Iterable[Path] | None = None) -> None:
        own = self._owner_by_tag(tag_of(study))
        tables = (f"{self._owner(path)}-{path.stem.rpartition('-')[2]}" for path in deleted or ())
        self._cache.forget((own, self._owner_by_tag("")), () if deleted is None else (own, *tables))

    def delete_uncommitted(self, study: str) -> None:
        uploaded = self.find(self.layout.root / "data" / folder_name(study))
        kinds = sorted({path.relative_to(self.layout.root).parts[2] for path in uploaded})
        committed = set()
        for own in self.records(kinds, {"study": study}).values():
            for shard, record in own.items():
                try:
                    self.parse(shard, record)
                    committed.add(self.data_folder(shard, record or b""))
                except DamagedFileError:  # any of its uploads may be the one that it named
                    committed.add(self._uploads(shard))
        self._client.delete([self._name(path) for path in uploaded if committed.isdisjoint(path.parents)])

    def listed_once(self, folder: Path) -> "Bucket":
        if self._is_fixed(name := self._name(folder)):
            return self
        view = object.__new__(Bucket)
        vars(view).update(vars(self), _fixed_folder=f"{name}/", _fixed_entries=None)
        return view

    def _name(self, path: Path) -> str:
        return self._prefix.rstrip("/") if path == self.layout.root else self._prefix + self.layout.relative(path)

    def _owner(self, path: Path) -> str:
        """Returns what the cache knows the file's lake and study by."""
        top, *rest = path.relative_to(self.layout.root).parts
        return self._owner_by_tag(tag_of(unquote(rest[0])) if top in ("data", "studies") else table_owner(path) or "")

    def _owner_by_tag(self, tag: str) -> str:
        return digest([self.layout.root.name, tag])[:12]

    def _parts(self, shard: Path) -> list[str]:
        """Returns the study, the kind, and the rest of the key as in the names of a folder lake."""
        kind, study, *rest = self.layout.relative(shard).removeprefix("raw/").split("/")
        return [study.removeprefix("study="), kind, *rest]

    def _uploads(self, shard: Path) -> Path:
        return self.layout.root.joinpath("data", *self._parts(shard))

    def _objects(self, path: Path) -> list[list[str]]:
        """Returns the objects of a file, a folder or a shard, in the groups in which they must go."""
        if not self.layout.relative(path).startswith(("raw/", f"{ACTIVATIONS}/")):
            return [list(self._entries(self._name(path))) or [self._name(path)]]
        is_shard = path.name.startswith(f"{last_part(self._parts(path)[1])}=")
        return [[self._name(self.record_path(path))] * is_shard, list(self._entries(self._name(self._uploads(path))))]

    def _is_fixed(self, name: str) -> bool:
        return self._fixed_folder is not None and f"{name}/".startswith(self._fixed_folder)

    def _entries(self, folder: str) -> dict[str, Entry]:
        if not self._fixed_folder or not self._is_fixed(folder):
            return self._client.entries(folder)
        if self._fixed_entries is None:
            self._fixed_entries = self._client.entries(self._fixed_folder.rstrip("/"))
        return {name: entry for name, entry in self._fixed_entries.items() if name.startswith(f"{folder}/")}

    def _documents(self, entries: Mapping[str, Entry]) -> dict[str, bytes | None]:
        """A listing gives each one's version, so only those that are new to this machine are fetched."""

        def known_as(name: str, version: str | None) -> tuple[str, str]:
            return self._owner(self.layout.root / name.removeprefix(self._prefix)), digest([name, version])

        def fetch(name: str) -> bytes | None:
            if (found := self._client.get(name)) is None:
                return None
            with suppress(DamagedFileError):  # the reader will say so, and it must not outlast a repair
                self.parse(self.layout.root, found.content)
                if found.version:
                    self._cache.remember(*known_as(name, found.version), found.content)
            return found.content

        contents: dict[str, bytes | None] = {}
        for name, entry in entries.items():
            if (seen := self._seen.get(name)) and entry.version and seen.version == entry.version:
                contents[name] = seen.content
            elif (content := self._cache.recall(*known_as(name, entry.version))) is not None:
                contents[name], self._seen[name] = content, Found(content, entry.version)
        new = [name for name in entries if name not in contents]
        return contents | dict(zip(new, _each(fetch, new), strict=True))

    def _download(self, path: Path, sha256: str, target: Path) -> None:
        for _ in ("once", "and again, in case it was harmed on the way"):
            if not self._client.download(self._name(path), target):
                raise DamagedFileError(path, "is missing", self.name_of(path))
            if checksum(target) == sha256:
                return
            target.unlink()
        raise DamagedFileError(path, "does not match its checksum", self.name_of(path))

    def _before_writing(self) -> None:
        self._client.require_conditional_writes(self._name(self.layout.scratch))


def _split(address: str) -> tuple[str, str]:
    bucket, _, prefix = address.removeprefix("s3://").rstrip("/").partition("/")
    is_odd = prefix and any(part in ("", ".", "..") or not part.isprintable() for part in prefix.split("/"))
    if is_odd or "?" in prefix or not re.fullmatch(r"\w[\w.-]+", bucket, re.ASCII):
        # The address is not repeated, since a key may have been put in it.
        raise SemlakeError("Write a bucket's address as s3://bucket/prefix, with no key, port or options in it.")
    return bucket, prefix


@lru_cache(maxsize=1 << 16)
def _shard_of(layout: Layout, name: str) -> tuple[str | None, Path]:
    """Returns the kind and the shard whose record has this name under `studies/`. Another file has no kind."""
    found = re.fullmatch(r"([^/]+)/shards/(.+)", name)
    if not found or not (flat := found[2].replace("/", "")).endswith(".json"):
        return None, layout.root
    kind, *rest = flat.removesuffix(".json").split(",")
    return kind, layout.kind(kind).joinpath(f"study={found[1]}", *rest)


def _each(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    if len(items := list(items)) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))
