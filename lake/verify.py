"""Finds damaged files, and sets them aside so that the next run redoes only those."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from semlake.lake.errors import DamagedFileError
from semlake.lake.manifest import publish, read_manifest
from semlake.lake.sealed import Document, check_file, read_document
from semlake.lake.shards import Shard
from semlake.lake.store import KINDS, Store


@dataclass
class Findings:
    n_files: int = 0
    damage: dict[Path, str] = field(default_factory=dict)
    """What is wrong with each damaged file."""
    to_set_aside: set[Path] = field(default_factory=set)
    """Files, and the whole folders of damaged shards."""

    @contextmanager
    def noting(self, unit: Path) -> Iterator[None]:
        self.n_files += 1
        try:
            yield
        except DamagedFileError as error:
            self.damage[error.path] = error.problem
            self.to_set_aside.add(unit)


def verify(store: Store) -> Findings:
    findings, layout = Findings(), store.require().layout
    documents = {layout.marker, *layout.study_files(), *store.root.glob("studies/*/runs/*.json")}
    for kind in KINDS:
        for folder in layout.shard_folders(kind, {}):
            with findings.noting(folder):
                shard = Shard.open(folder)
                documents.add(layout.study_file(shard.key["study"]))
                for name in shard.files:
                    with findings.noting(folder):
                        shard.checked(name)
    for path in sorted(documents):
        with findings.noting(path):
            read_document(path)
    if layout.manifest.exists() or layout.tables.exists():
        with findings.noting(layout.manifest):
            for part in read_document(layout.manifest)["parts"]:
                _verify_part(store, part, findings)
    return findings


def _verify_part(store: Store, part: Document, findings: Findings) -> None:
    for file in part["files"].values():
        with findings.noting(store.root / file["path"]):
            check_file(store.root / file["path"], file["sha256"])
    for folder in (store.root / name for name in part["inputs"]):
        if not folder.exists():
            findings.damage[folder] = "is missing"
            findings.to_set_aside.add(folder)


def repair(store: Store, findings: Findings) -> Path:
    """Moves what is damaged into a new folder, and withdraws the table rows that rest on it."""
    layout = store.layout
    quarantine = layout.quarantine / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    for path in findings.to_set_aside:
        if path.exists():
            target = quarantine / layout.relative(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    gone = {layout.relative(path) for path in findings.to_set_aside}

    def is_affected(part: Document) -> bool:
        """Every stamp goes, so that the next command looks at each part again."""
        files = (file["path"] for file in part["files"].values())
        return part["key"][0] == "stamp" or not gone.isdisjoint([*part["inputs"], *files])

    store.create()
    if layout.tables.exists() or read_manifest(store)["parts"]:
        publish(store, [], withdraw=is_affected)
    return quarantine
