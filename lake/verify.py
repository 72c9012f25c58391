"""Finds damaged files, and sets them aside so that the next run redoes only those."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from semlake.lake.errors import DamagedFileError
from semlake.lake.manifest import publish, read_manifest
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.store import KINDS, Store

FILES_AT_ONCE = 8


@dataclass
class Findings:
    n_files: int = 0
    damage: dict[Path, str] = field(default_factory=dict)
    """What is wrong with each damaged file."""
    units: dict[Path, Path] = field(default_factory=dict)
    """What must be set aside for each: the file itself, or its whole shard."""
    checksums: dict[Path, str] = field(default_factory=dict)

    @contextmanager
    def noting(self, unit: Path) -> Iterator[None]:
        self.n_files += 1
        try:
            yield
        except DamagedFileError as error:
            self.damage[error.path], self.units[error.path] = error.problem, unit


def verify(store: Store) -> Findings:
    """Reads the lake's own files, never a cache of them."""
    findings, layout, storage = Findings(), store.require().layout, store.storage
    parts, units = list[Document](), dict[Path, Path]()
    # The manifest is read first, so that every shard that it rests on is there by the time they are listed.
    if storage.find(layout.tables) or storage.exists(layout.manifest):
        with findings.noting(layout.manifest):
            parts = storage.document(layout.manifest)["parts"]
    documents = {layout.marker, *store.study_files(), *storage.find(layout.studies, "*/runs/*.json")}
    folders = [folder for records in storage.records(KINDS, {}).values() for folder in records]
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        for folder, record in zip(folders, pool.map(storage.read, map(storage.record_path, folders)), strict=True):
            with findings.noting(folder):
                shard = Shard.of(storage, folder, record)
                documents.add(layout.study_file(shard.key["study"]))
                for name, sha256 in shard.files.items():
                    findings.checksums[shard.data / name], units[shard.data / name] = sha256, folder
    findings.checksums |= {store.root / f["path"]: f["sha256"] for part in parts for f in part["files"].values()}
    for path in sorted(documents):
        with findings.noting(path):
            storage.document(path)
    _check_files(store, findings, units)
    for folder in sorted({store.root / name for part in parts for name in part["inputs"]}.difference(folders)):
        findings.damage[folder], findings.units[folder] = "is missing", folder
    if findings.damage:
        store.removals.check_all()  # what a removal took meanwhile is no damage
    return findings


def _check_files(store: Store, findings: Findings, units: dict[Path, Path]) -> None:
    pool = ThreadPoolExecutor(FILES_AT_ONCE)
    try:
        checks = {path: pool.submit(store.storage.check, path, each) for path, each in findings.checksums.items()}
        for path, check in checks.items():
            with findings.noting(units.get(path, path)):
                check.result()
    finally:
        pool.shutdown(cancel_futures=True)


def restore(store: Store, findings: Findings) -> int:
    """Mends the files of which this machine has a sound copy, and takes them out of the findings."""
    known = [path for path in findings.damage if path in findings.checksums]
    mended = [path for path in known if store.storage.restore(path, findings.checksums[path])]
    for path in mended:
        del findings.damage[path], findings.units[path]
    return len(mended)


def repair(store: Store, findings: Findings) -> str:
    """Moves what is damaged into a new folder, which it names, and withdraws the table rows that rest on it."""
    layout, going = store.layout, set(findings.units.values())
    quarantine = layout.quarantine / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    for path in going:
        store.storage.set_aside(path, quarantine)
    gone = {layout.relative(path) for path in going}

    def is_affected(part: Document) -> bool:
        """Every stamp goes, so that the next command looks at each part again."""
        files = (file["path"] for file in part["files"].values())
        return part["key"][0] == "stamp" or not gone.isdisjoint([*part["inputs"], *files])

    store.mark()
    if store.storage.find(layout.tables) or read_manifest(store)["parts"]:
        publish(store, [], withdraw=is_affected)
    return store.storage.name_of(quarantine)
