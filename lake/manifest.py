"""The manifest names the parts that make up the tables now. Replacing it publishes them together.

All that is derived is a part, with a fingerprint of what it was made from. A stage lists the parts
that it wants: those with another fingerprint in the lake are made again, and the rest are withdrawn.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake.errors import RemovedError
from semlake.lake.layout import FORMAT, table_owner, tag_of
from semlake.lake.sealed import Document, checksum, digest, flush, serialize
from semlake.lake.storage.interface import Entry
from semlake.lake.store import Store

KEEP_SUPERSEDED_SECONDS = 24 * 3600
Key = tuple[str, ...]
"""A key has a part's kind, its study, and whatever else tells it from the study's other parts."""


@dataclass(frozen=True)
class Part:
    """A part holds rows of several tables that are built together, such as one model's in one paradigm."""

    key: Key
    fingerprint: str
    """It covers everything that the rows were built from."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """Each table has a private Parquet file."""
    inputs: list[Path] = field(default_factory=list)
    """These are the raw shards among its sources, so that `verify` misses them when they are gone."""
    notes: Document = field(default_factory=dict)


def read_manifest(store: Store) -> Document:
    return _parse(store, store.storage.read(store.layout.manifest))


def _parse(store: Store, content: bytes | None) -> Document:
    if content is None:
        return {"format": FORMAT, "tables": {}, "parts": [], "superseded": {}}
    return store.storage.parse(store.layout.manifest, content, is_exact=False)


def published_parts(store: Store) -> dict[Key, Document]:
    return _by_key(read_manifest(store))


def parts_in(store: Store, manifest: bytes | None) -> dict[Key, Document]:
    return _by_key(_parse(store, manifest))


def _by_key(manifest: Document) -> dict[Key, Document]:
    return {tuple(part["key"]): part for part in manifest["parts"]}


def outdated(published: Mapping[Key, Document], wanted: Mapping[Key, str]) -> set[Key]:
    """Returns the wanted parts, given with their fingerprints, that the lake lacks or has with another."""
    return {key for key, fingerprint in wanted.items() if published.get(key, {}).get("fingerprint") != fingerprint}


def unwanted(study: str, kinds: Collection[str], wanted: Collection[Key]) -> Callable[[Document], bool]:
    """Picks the study's parts of these kinds that a fresh lake would not have."""
    return lambda part: part["key"][0] in kinds and part["key"][1:2] == [study] and tuple(part["key"]) not in wanted


def is_project(key: Sequence[str]) -> bool:
    """Says whether the part is a user's own dbt project, which belongs to no one study."""
    return key[0].startswith("project ")


def stage_tables(folder: Path, tables: Mapping[str, pa.Table]) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
    return {name: folder / f"{name}.parquet" for name in tables}


def publish(
    store: Store,
    parts: list[Part],
    withdraw: Callable[[Document], bool] = lambda _: False,
    check: Callable[[Mapping[Key, Document]], None] = lambda _: None,
) -> None:
    """Replaces the parts that have the same keys, and takes out those that `withdraw` picks.

    `check` sees the parts of the very manifest that is being replaced, and may refuse by raising.
    """
    entries: list[Document] = []
    moves = {}
    for part in parts:
        files = {}
        for table, path in part.files.items():
            flush(path)
            sha256 = checksum(path)
            moves[path] = store.layout.table_file(table, _owner(part.key), sha256)
            files[table] = {"path": store.layout.relative(moves[path]), "sha256": sha256, **_measured(path)}
        inputs = [store.layout.relative(folder) for folder in part.inputs]
        entries.append(
            {"key": [*part.key], "fingerprint": part.fingerprint, "files": files, "inputs": inputs, "notes": part.notes}
        )

    replaced = {part.key for part in parts}

    def refuse_removed() -> None:
        store.removals.check(*{key[1] for key in replaced if len(key) > 1})
        if None in map(_owner, replaced):
            store.removals.check_all()

    def merged(content: bytes | None) -> bytes:
        refuse_removed()
        before = _parse(store, content)
        check(_by_key(before))
        kept = [old for old in before["parts"] if tuple(old["key"]) not in replaced and not withdraw(old)]
        after = sorted(entries + kept, key=lambda entry: entry["key"])
        files = dict.fromkeys((table, file["path"]) for entry in after for table, file in entry["files"].items())
        tables = defaultdict(list)
        for table, path in files:
            tables[table].append(path)
        superseded = _retire(store, {path for _, path in files}, before["superseded"])
        # Each removal changes the manifest, so in a bucket a command that checked just before it must check again.
        removals = sum(map(len, store.removals.now().values()))
        return serialize(
            {"format": FORMAT, "tables": tables, "parts": after, "superseded": superseded, "removals": removals}
        )

    with store.locked():
        refuse_removed()
        # Table files with no manifest beside them mean that it was lost.
        store.storage.update(store.layout.manifest, lambda content: serialize(_parse(store, content)))
        store.storage.add(moves)
        try:
            store.storage.update(store.layout.manifest, merged)
        except RemovedError:  # in a bucket, it can come between the upload and the publication
            removed = {"", *store.removals.changed()}
            _delete_unpublished(store, [path for path in moves.values() if table_owner(path) in removed])
            raise


def erase(store: Store, study: str, withdraw: Callable[[Document], bool]) -> list[Path]:
    """Takes out the parts that `withdraw` picks, and deletes and returns the superseded files of the study.

    Files with no owner go too, since they may have its rows.
    """
    own = [path for path in _table_files(store) if table_owner(path) in ("", tag_of(study))]
    publish(store, [], withdraw)
    with store.locked():
        return _delete_unpublished(store, own)


def _delete_unpublished(store: Store, paths: Collection[Path]) -> list[Path]:
    current = {store.root / name for names in read_manifest(store)["tables"].values() for name in names}
    store.storage.delete(going := [path for path in paths if path not in current])
    return going


def _owner(key: Key) -> str | None:
    return key[1] if len(key) > 1 else None if is_project(key) else key[0]


def _table_files(store: Store) -> dict[Path, Entry]:
    found = store.storage.find(store.layout.tables, "*/*.parquet")
    return {path: entry for path, entry in found.items() if table_owner(path) is not None}


def _measured(path: Path) -> Document:
    """With these, a query need not open a file to know its size, or that its columns are those of another."""
    footer = pq.read_metadata(path)
    columns = digest([(field.name, str(field.type)) for field in footer.schema.to_arrow_schema()])
    return {"rows": footer.num_rows, "bytes": path.stat().st_size, "columns": columns[:16]}


def _retire(store: Store, current: set[str], since: dict[str, float]) -> dict[str, float]:
    """A superseded file stays a day, for readers that still hold an older manifest, unless a removal takes it."""
    now, superseded, expired = time.time(), {}, []
    for path, entry in _table_files(store).items():
        name = store.layout.relative(path)
        if name in current:
            continue
        # A file that was written again may be about to be published by another command.
        if now - max(since.get(name, now), entry.modified) > KEEP_SUPERSEDED_SECONDS:
            expired.append(path)
        else:
            superseded[name] = since.get(name, now)
    if expired:
        store.storage.delete(expired)
    return superseded
