"""Copies a study into another lake."""

import shutil
from pathlib import Path

from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import RECORD
from semlake.lake.manifest import Part, publish, published_parts
from semlake.lake.sealed import flush, replace_file
from semlake.lake.shards import Shard
from semlake.lake.store import KINDS, Store


def export_study(source: Store, name: str, target: Store) -> None:
    """Each file is checked as it is copied. The study appears last, and repeating a stopped export finishes it."""
    published, study = published_parts(source), Contents.load(source, name)
    copied = _already_copied(study, target)
    for kind, records in source.storage.records(KINDS, {"study": name}).items():
        wanted = {shard.folder: shard for shard in study.stored[kind] if shard.fingerprint not in copied}
        for folder, shard in wanted.items():
            _copy_shard(shard, records.get(folder), target, target.layout.shard(kind, shard.key))
    with target.scratch() as scratch:
        parts, had = list[Part](), published_parts(target)
        for key, part in published.items():
            if key[1:2] == (name,) or (key == ("columns",) and key not in had):
                files = {table: scratch / f"{len(parts)}-{table}" for table in part["files"]}
                for table, file in part["files"].items():
                    _copy(source.storage.checked(source.root / file["path"], file["sha256"]), files[table])
                inputs = [target.root / path for path in part["inputs"]]
                parts.append(Part(key, part["fingerprint"], files, inputs, part.get("notes", {})))
        for path in (*source.storage.find(source.layout.report(name)), *source.storage.find(source.layout.runs(name))):
            if path.suffix != ".tmp" and (content := source.storage.read(path)) is not None:
                target.storage.write(target.root / source.layout.relative(path), content)
        target.update_study(name, lambda _: study.description)
        publish(target, parts, withdraw=lambda part: part["key"][1:2] == [name])


def _already_copied(study: Contents, target: Store) -> set[str]:
    """Returns the fingerprints of the shards that the target has. Raises if it cannot take the study."""
    if target.root.resolve() == study.store.root.resolve():
        raise SemlakeError(f"{target.address} is the lake itself. Give another folder or bucket.")
    if not target.storage.exists(target.layout.marker) and _has_files(target):
        raise SemlakeError(
            f"{target.address} has other files and is not a lake. Give a new or empty folder, or a lake."
        )
    there = Contents.load(target, study.name, must_exist=False)
    copied = {shard.fingerprint for shard in there.every_stored()}
    is_part = copied <= {shard.fingerprint for shard in study.every_stored()}
    if not is_part or target.find_study(study.name) not in (None, study.description):
        raise SemlakeError(
            f"The lake {target.address} already has a study {study.name!r} with other data or settings. Remove it "
            "there first, or export to another folder."
        )
    return copied


def _has_files(target: Store) -> bool:
    if target.storage.is_folder:
        return target.root.exists() and any(target.root.iterdir())
    return any(path.parent != target.layout.scratch for path in target.storage.find(target.root))


def _copy_shard(shard: Shard, record: bytes | None, target: Store, folder: Path) -> None:
    """The record is copied byte for byte, because the stamps know the data by it."""
    if record is None or Shard.of(shard.storage, shard.folder, record) != shard:
        raise SemlakeError("Another command has changed the study meanwhile. Repeat this one.")
    with target.scratch() as staging:
        with shard.laid_out(shard.files) as files:
            for name in shard.files:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                _copy(files / name, staging / name)
        replace_file(staging / RECORD, record)
        target.storage.add_shard(staging, folder)


def _copy(source: Path, target: Path) -> None:
    flush(shutil.copyfile(source, target))
