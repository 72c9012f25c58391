"""Copies a study into another lake."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from semlake.lake import imports
from semlake.lake.anonymity import Anonymity
from semlake.lake.catalog import Catalog
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import RECORD
from semlake.lake.manifest import Key, Part, publish, published_parts, stage_tables
from semlake.lake.records import Description
from semlake.lake.removal import Removal
from semlake.lake.sealed import Document, digest, flush, replace_file, serialize
from semlake.lake.shards import Shard
from semlake.lake.sharing import HEADING, own_tables, readme
from semlake.lake.status import data_digest, is_project, shard_records, sources_digest
from semlake.lake.store import KINDS, Store


@dataclass(frozen=True)
class Copy:
    """It says what one shard is to be in the other lake."""

    kind: str
    shard: Shard
    """It has the files."""
    record: bytes
    """Unless it names a path, it is copied byte for byte, because the stamps know the data by it."""


def export_study(source: Store, name: str, target: Store, is_identified: bool = False) -> list[str]:
    """Returns sentences on what was left out. The study appears last, and repeating a stopped export finishes it."""
    with source.removals.guarding(name), TemporaryDirectory(prefix="semlake-export-") as folder:
        catalog, study = Catalog(source, dict, lambda _: None), Contents.load(source, name)
        anonymity = None if is_identified else Anonymity.of(study)
        described = study.description.document()
        description = Description.of(anonymity.description(described)) if anonymity else study.description
        copies = dict(_copies(study, anonymity, Store(Path(folder, "anonymous"))))
        folders = {old: target.layout.shard(each.kind, each.shard.key) for old, each in copies.items()}
        wanted = {folders[old]: each for old, each in copies.items()}
        there = _already_copied(source, description, wanted, target)
        with _undone_on_failure(target, name), target.removals.guarding(name), target.scratch(name) as scratch:
            for place in sorted(wanted.keys() - there):
                _copy_shard(wanted[place], target, place)
            data = data_digest(shard_records(target, name))
            is_same = (data, description) == (study.data, study.description)
            parts = list[Part]()
            for key, part in _parts(catalog.parts, name, target, with_report=is_same):
                files = dict(_copy_tables(source, part, anonymity, scratch / str(len(parts))))
                inputs = [folders[source.root / path] for path in part["inputs"] if source.root / path in folders]
                parts.append(Part(key, part["fingerprint"], files, inputs, part.get("notes", {})))
            if anonymity:
                parts = [_restamped(part, study, description, data, anonymity) for part in parts]
            project, notes = _project(catalog, name, anonymity, target, scratch / "project")
            _copy_documents(source, name, target, anonymity, with_report=is_same)
            source.removals.check(name)
            target.update_study(name, lambda _: description)
            publish(target, parts, withdraw=lambda part: part["key"][1:2] == [name])
            if project.files:
                sources = sources_digest(published_parts(target))
                publish(target, [replace(project, notes=project.notes | {"sources": sources})])
            _add_to_readme(target, readme(study, anonymity, [*project.files], is_lake=True))
    return notes


def _copies(study: Contents, anonymity: Anonymity | None, aside: Store) -> Iterator[tuple[Path, Copy]]:
    """Yields each shard's folder with its copy. Shards that hold people are first written anew, into `aside`."""
    records = shard_records(study.store, study.name)
    if data_digest(records) != study.data:
        raise SemlakeError("Another command has changed the study meanwhile. Repeat this one.")
    for kind in KINDS:
        for original in study.stored[kind]:
            shard, record = original, records[kind][original.folder] or b""
            if anonymity and kind in imports.KINDS and imports.participants(shard):
                change = partial(anonymity.raw_rows, kind, shard)
                if (anonymous := imports.rewritten(aside, kind, shard, change)) is None:
                    continue
                shard = anonymous
                record = aside.storage.read(aside.storage.record_path(shard.folder)) or b""
            if anonymity:
                record = serialize(anonymity.document(shard.storage.parse(shard.folder / RECORD, record)))
            yield original.folder, Copy(kind, shard, record)


def _already_copied(source: Store, description: Description, wanted: Mapping[Path, Copy], target: Store) -> set[Path]:
    """Returns the shards that the target has. Raises if it cannot take the study."""
    if target.root.resolve() == source.root.resolve():
        raise SemlakeError(f"{target.address} is the lake itself. Give another folder or bucket.")
    target.create()
    there = {place: record for own in shard_records(target, description.name).values() for place, record in own.items()}
    is_part = all(place in wanted and wanted[place].record == record for place, record in there.items())
    if not is_part or target.find_study(description.name) not in (None, description):
        raise SemlakeError(
            f"The lake {target.address} already has a study {description.name!r} with other data or settings. Remove "
            "it there first, or export to another folder."
        )
    return set(there)


@contextmanager
def _undone_on_failure(target: Store, name: str) -> Iterator[None]:
    """Shards with no study beside them would be hidden from `list`, and the source may be gone for good."""
    try:
        yield
    except Exception:
        with suppress(SemlakeError, OSError):  # a lost server must not hide the first error
            if target.find_study(name) is None:
                Removal(target, name, {}).carry_out()
        raise


def _copy_shard(copy: Copy, target: Store, folder: Path) -> None:
    with target.scratch(copy.shard.key["study"]) as staging:
        with copy.shard.laid_out(copy.shard.files) as files:
            for name in copy.shard.files:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                flush(shutil.copyfile(files / name, staging / name))
        replace_file(staging / RECORD, copy.record)
        target.storage.add_shard(staging, folder)


def _parts(parts: Mapping[Key, Document], name: str, target: Store, with_report: bool) -> list[tuple[Key, Document]]:
    lacks_columns = ("columns",) not in published_parts(target)
    return [
        (key, part)
        for key, part in parts.items()
        if (key == ("columns",) and lacks_columns)
        or (key[1:2] == (name,) and not is_project(key) and (with_report or key != ("stamp", name, "report")))
    ]


def _copy_tables(
    source: Store, part: Document, anonymity: Anonymity | None, folder: Path
) -> Iterator[tuple[str, Path]]:
    folder.mkdir()
    for table, file in part["files"].items():
        path = source.storage.checked(source.root / file["path"], file["sha256"])
        if anonymity and anonymity.changes(table, pq.read_schema(path).names):
            rows = pq.ParquetFile(path).read()
            if not (changed := anonymity.rows(table, rows)).equals(rows):
                yield from stage_tables(folder, {table: changed}).items()
                continue
        yield table, shutil.copyfile(path, folder / table)


def _restamped(part: Part, study: Contents, description: Description, data: str, anonymity: Anonymity) -> Part:
    """The copy gives the same results, so a stage that was current stays so. It watches no file of this machine."""
    if part.key[0] != "stamp":
        return replace(part, notes=anonymity.document(part.notes))
    before, after = (digest(each.read_up_to(part.key[2])) for each in (study.description, description))
    notes = part.notes | {"watched": {}}
    notes |= {"data": data} if notes["data"] == study.data else {}
    notes |= {"settings": after} if notes["settings"] == before else {}
    if "failed" in notes:
        notes["failed"] = {step: anonymity.prose(cause) for step, cause in notes["failed"].items()}
    return replace(part, fingerprint=digest(notes), notes=notes)


def _project(
    catalog: Catalog, name: str, anonymity: Anonymity | None, target: Store, folder: Path
) -> tuple[Part, list[str]]:
    """Returns the study's rows of the user's dbt tables as one part, and sentences on those that are left out."""
    queries, notes = own_tables(catalog, name, anonymity)
    key = ("project exported", name)
    for other, part in published_parts(target).items():
        for table in queries.keys() & part["files"].keys() if other[0] != key[0] else ():
            notes.append(f"Your table {table} is left out, because the other lake has a table of that name.")
            del queries[table]
    tables = {table: catalog.connection.sql(query).to_arrow_table() for table, query in queries.items()}
    about: Document = {"name": f"exported with {name}", "results_of": [], "reads": {}, "descriptions": {}}
    for table in tables:
        own = catalog.projects[table]["notes"]
        about["descriptions"][table] = own.get("descriptions", {}).get(table)
        about["reads"][table] = own.get("reads", {}).get(table)
        about["results_of"] = about["results_of"] or [name] * (name in own.get("results_of", ()))
    return Part(key, digest(about), stage_tables(folder, tables), notes=about), notes


def _copy_documents(source: Store, name: str, target: Store, anonymity: Anonymity | None, with_report: bool) -> None:
    report = source.report_files(name) if with_report else []
    for path in (*report, *source.storage.find(source.layout.runs(name))):
        if path.suffix != ".tmp" and (content := source.storage.read(path)) is not None:
            if anonymity and path not in report:
                run = source.storage.parse(path, content)
                content = serialize(run | {"study_file": anonymity.prose(run.get("study_file"))})
            target.storage.write(target.root / source.layout.relative(path), content)


def _add_to_readme(target: Store, section: str) -> None:
    """A README that someone else wrote is left alone."""
    text = (target.storage.read(path := target.root / "README.md") or HEADING.encode()).decode(errors="replace")
    if text.startswith(HEADING):
        title = section.partition("\n")[0]
        others = [
            each for each in text.removeprefix(HEADING).split("\n## ")[1:] if f"## {each}".split("\n")[0] != title
        ]
        target.storage.write(path, "".join([HEADING, *(f"\n## {each}" for each in others), "\n", section]).encode())
