"""Copies a study into another lake."""

import shutil
from pathlib import Path

from semlake.lake import shards
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Part, publish, published_parts
from semlake.lake.sealed import check_file, flush, replace_file
from semlake.lake.store import KINDS, Store


def export_study(source: Store, name: str, target: Store) -> None:
    """Each file is checked as it is copied. The study appears last, and repeating a stopped export finishes it."""
    published, study = published_parts(source), Contents.load(source, name)
    _check_target(study, target)
    with target.scratch() as scratch:
        for kind in KINDS:
            for shard in study.shards[kind]:
                if not (folder := target.layout.shard(kind, shard.key)).exists():
                    for file in shard.files:
                        shard.checked(file)
                    staging = shutil.copytree(shard.folder, scratch / "shard", copy_function=_copy)
                    for copied in (staging, *staging.rglob("*/")):
                        copied.chmod(copied.stat().st_mode | 0o700)  # the source may be read-only
                    shards.move_into_place(staging, folder)
        parts, had = list[Part](), published_parts(target)
        for key, part in published.items():
            if key[1:2] == (name,) or (key == ("columns",) and key not in had):
                files = {table: scratch / f"{len(parts)}-{table}" for table in part["files"]}
                for table, file in part["files"].items():
                    _copy(check_file(source.root / file["path"], file["sha256"]), files[table])
                inputs = [target.root / path for path in part["inputs"]]
                parts.append(Part(key, part["fingerprint"], files, inputs, part.get("notes", {})))
        for path in (*source.layout.report(name).rglob("*"), *source.layout.runs(name).glob("*.json")):
            if path.is_file():
                replace_file(target.root / source.layout.relative(path), path.read_bytes())
        target.update_study(name, lambda _: study.description)
        publish(target, parts, withdraw=lambda part: part["key"][1:2] == [name])


def _check_target(study: Contents, target: Store) -> None:
    if target.root.resolve() == study.store.root.resolve():
        raise SemlakeError(f"{target.root} is the lake itself. Give another folder.")
    if not target.layout.marker.exists() and target.root.exists() and any(target.root.iterdir()):
        raise SemlakeError(f"{target.root} has other files and is not a lake. Give a new or empty folder, or a lake.")
    there = Contents.load(target, study.name, must_exist=False)
    is_part = {shard.fingerprint for shard in there.every()} <= {shard.fingerprint for shard in study.every()}
    if not is_part or there.description not in ({}, study.description):
        raise SemlakeError(
            f"The lake {target.root} already has a study {study.name!r} with other data or settings. Remove it "
            "there first, or export to another folder."
        )


def _copy(source: str | Path, target: str | Path) -> None:
    flush(Path(shutil.copyfile(source, target)))
