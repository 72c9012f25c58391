"""The manifest names the parts that make up the tables now. Replacing it publishes them together.

All that is derived is a part, with a fingerprint of what it was made from. A stage lists the parts
that it wants: those with another fingerprint in the lake are made again, and the rest are withdrawn.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake.layout import FORMAT
from semlake.lake.sealed import Document, checksum, digest, flush, serialize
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
            moves[path] = store.layout.tables / table / f"{sha256[:32]}.parquet"
            files[table] = {"path": store.layout.relative(moves[path]), "sha256": sha256, **_measured(path)}
        inputs = [store.layout.relative(folder) for folder in part.inputs]
        entries.append(
            {"key": [*part.key], "fingerprint": part.fingerprint, "files": files, "inputs": inputs, "notes": part.notes}
        )

    replaced = {part.key for part in parts}

    def merged(content: bytes | None) -> bytes:
        before = _parse(store, content)
        check(_by_key(before))
        kept = [old for old in before["parts"] if tuple(old["key"]) not in replaced and not withdraw(old)]
        after = sorted(entries + kept, key=lambda entry: entry["key"])
        files = dict.fromkeys((table, file["path"]) for entry in after for table, file in entry["files"].items())
        tables = defaultdict(list)
        for table, path in files:
            tables[table].append(path)
        superseded = _retire(store, {path for _, path in files}, before["superseded"])
        return serialize({"format": FORMAT, "tables": tables, "parts": after, "superseded": superseded})

    with store.locked():
        # Table files with no manifest beside them mean that it was lost.
        store.storage.update(store.layout.manifest, lambda content: serialize(_parse(store, content)))
        store.storage.add(moves)
        store.storage.update(store.layout.manifest, merged)


def _measured(path: Path) -> Document:
    """With these, a query need not open a file to know its size, or that its columns are those of another."""
    footer = pq.read_metadata(path)
    columns = digest([(field.name, str(field.type)) for field in footer.schema.to_arrow_schema()])
    return {"rows": footer.num_rows, "bytes": path.stat().st_size, "columns": columns[:16]}


def _retire(store: Store, current: set[str], since: dict[str, float]) -> dict[str, float]:
    """A superseded file stays a day, for readers that still hold an older manifest."""
    now, superseded, expired = time.time(), {}, []
    for path, entry in store.storage.find(store.layout.tables, "*/*.parquet").items():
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
