"""Finds damaged files, and sets them aside so that the next run redoes only those."""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from semlake.lake.errors import DamagedFileError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.manifest import publish, read_manifest
from semlake.lake.records import Description, PlanPart
from semlake.lake.schemas.raw import REFERENCE_KINDS
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.store import KINDS, Store

FILES_AT_ONCE = 8


@dataclass
class Findings:
    n_files: int = 0
    damage: dict[Path, str] = field(default_factory=dict)
    """It says what is wrong with each damaged file."""
    units: dict[Path, Path] = field(default_factory=dict)
    """It says what must be set aside for each: the file itself, or its whole shard."""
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
    shards = {path for path in going if layout.key_of(path)}
    for path in going - shards:
        store.storage.set_aside(path, quarantine)
    store.mark()
    _note_lost_imports(store, shards)  # first, so that a kill cannot make the lake forget them
    for path in shards:
        store.storage.set_aside(path, quarantine)
    gone = {layout.relative(path) for path in going}

    def is_affected(part: Document) -> bool:
        """Every stamp goes, so that the next command looks at each part again."""
        files = (file["path"] for file in part["files"].values())
        return part["key"][0] == "stamp" or not gone.isdisjoint([*part["inputs"], *files])

    if store.storage.find(layout.tables) or read_manifest(store)["parts"]:
        publish(store, [], withdraw=is_affected)
    return store.storage.name_of(quarantine)


def _note_lost_imports(store: Store, shards: Collection[Path]) -> None:
    """No run makes an import again, so its study is incomplete without it."""
    by_study = defaultdict(list)
    for folder in sorted(shards):
        key, kind = store.layout.key_of(folder), store.layout.relative(folder).removeprefix("raw/").partition("/")[0]
        by_study[key["study"]].append({"kind": kind, **key})
    for study, entries in by_study.items():
        described = store.find_study(study)
        if lost := [each for each in entries if _is_import(each, described)]:
            with store.removals.during_upkeep():
                store.update_study(study, partial(_with_lost, study, lost))


def _is_import(key: Document, described: Description | None) -> bool:
    """The shard's record may be what is damaged, so it is told by its name and by what the study file makes."""
    part, is_named_so = PlanPart.of(key).as_named, key.get("shard", "").startswith("import-")
    if is_named_so or described is None:
        return is_named_so
    if key["kind"] == "items":
        return "texts" not in described.identity
    is_planned = part in {each.as_named for each in described.plan}
    return key["kind"] in (ACTIVATIONS, *REFERENCE_KINDS) and not is_planned


def _with_lost(study: str, lost: list[Document], before: Description | None) -> Description:
    before = before or Description(study)
    return replace(before, lost=[*before.lost, *(each for each in lost if each not in before.lost)])
