"""The build stage: finds the tables that are out of date, has them made and tested, and publishes them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from semlake.flows.runtime.progress import bar
from semlake.flows.tables import dbt
from semlake.flows.tables.design import design_tables, paradigm_rows, server_replies
from semlake.flows.tables.imported import imported_attempts
from semlake.flows.tables.reading import Reading
from semlake.lake.contents import Contents
from semlake.lake.manifest import Part, outdated, publish, published_parts, stage_tables, unwanted
from semlake.lake.observations import Known
from semlake.lake.runs import recorded_run
from semlake.lake.sealed import Document, digest
from semlake.lake.shards import Shard
from semlake.lake.status import STAGES, code_digest, stamp, unless_overtaken
from semlake.lake.store import Store

KINDS_OF_PART = ("design", "trials", "texts")
# Starting dbt costs seconds, so small parts are built together. Large ones go alone, to bound memory.
ROWS_PER_DBT_RUN = 3_000_000


@dataclass
class Unit:
    """A unit holds the raw shards behind one part of dbt's tables."""

    key: tuple[str, ...]
    tables: Sequence[str]
    where: dict[str, str] | None
    count_with: str = ""
    reading: Reading | None = None
    """It is None if the part reads no answers, so that it can be built beside any other."""
    series: list[Document] = field(default_factory=list)
    prompts: list[Document] = field(default_factory=list)
    shards: dict[str, list[Shard]] = field(default_factory=lambda: defaultdict(list))
    spellings: Known = None
    """These are the words whose spelling its imported trials take."""

    @property
    def all_shards(self) -> list[Shard]:
        return [shard for shards in self.shards.values() for shard in shards]

    @property
    def n_rows(self) -> int:
        return sum(shard.notes.rows for shard in self.all_shards)

    @property
    def fingerprint(self) -> str:
        sources = [shard.fingerprint for shard in self.all_shards]
        settings = [self.count_with, self.reading and astuple(self.reading), self.spellings and sorted(self.spellings)]
        return digest([code_digest(*STAGES["tables"]), settings, self.series, self.prompts, sources])


def build(store: Store, studies: Sequence[Contents]) -> int:
    """Brings the tables of `studies` up to date. Returns how many parts were rebuilt."""
    published, columns = published_parts(store.require()), Unit(("columns",), dbt.MARTS, None)
    units = [columns, *(unit for study in studies for unit in units_of(study))]
    stamps = [stamp(study.name, "tables", study.description, study.data) for study in studies]
    wanted = {unit.key: unit.fingerprint for unit in units}
    wanted |= {key: part.fingerprint for part in stamps for key in (part.key, ("design", part.key[1]))}
    if not (stale := outdated(published, wanted)):
        return 0
    with store.scratch(*(study.name for study in studies)) as scratch:
        parts = []
        for number, study in enumerate(studies):
            _ = study.identity  # raises if its shards disagree
            if (key := ("design", study.name)) in stale:
                files = stage_tables(scratch / f"design{number}", design_tables(study))
                parts.append(Part(key, wanted[key], files, [shard.folder for shard in study.every()]))
        if units := [unit for unit in units if unit.key in stale]:
            with bar("Building tables", sum(unit.n_rows for unit in units), "rows") as progress:
                for number, batch in enumerate(_batches(units)):
                    parts += _build_batch(batch, scratch / f"dbt{number}")
                    progress(sum(unit.n_rows for unit in batch))
        is_unwanted = [unwanted(study.name, KINDS_OF_PART, wanted) for study in studies]
        kept = {key: wanted[key] for key in wanted.keys() - stale}
        check = unless_overtaken(store, "tables", [study.description for study in studies], kept)
        publish(store, parts + stamps, lambda part: any(picks(part) for picks in is_unwanted), check)
    return len(parts)


def is_built(study: Contents) -> bool:
    published, wanted = published_parts(study.store), stamp(study.name, "tables", study.description, study.data)
    return ("columns",) in published and not outdated(published, {wanted.key: wanted.fingerprint})


def build_lake(store: Store, names: Sequence[str] | None = None) -> int:
    """Builds these studies, or all. What was derived from a study that is gone is withdrawn."""
    return _build_lake(store, names) if names else store.despite_removals(_build_lake)


def _build_lake(store: Store, names: Sequence[str] | None = None) -> int:
    known = store.require().study_names()

    def is_orphan(part: Document) -> bool:
        return len(part["key"]) > 1 and part["key"][1] not in store.study_names()

    if any(key[1] not in known for key in published_parts(store) if len(key) > 1):
        publish(store, [], is_orphan)
    names = names or [name for name in known if not store.removals.is_unfinished(name)]
    studies = [study for name in names if not is_built(study := Contents.load(store, name))]
    with ExitStack() as records:
        for study in studies:
            records.enter_context(recorded_run(store, study.name, "build"))
        return build(store, studies) if studies or not known else 0


def units_of(held: Contents) -> list[Unit]:
    study, count_with, reading = held.name, held.description.count_with, Reading.of(held.description)
    units: dict[tuple[str, ...], Unit] = {(): Unit(("texts", study), dbt.TEXT_TABLES, {"study": study}, count_with)}
    for row in paradigm_rows(held):
        where = {part: row[part] for part in ("study", "model", "paradigm")}
        first = Unit(("trials", *where.values()), dbt.TRIAL_TABLES, where, count_with, reading)
        unit = units.setdefault((row["model"], row["paradigm"]), first)
        unit.series.append(row)
        unit.spellings = held.spellings if row["is_imported"] else None
        unit.prompts += [
            {"study": study, **each}
            for each in held.prompts
            if (each["paradigm"], each["condition"]) == (row["paradigm"], row["condition"])
        ]
    for kind in dbt.SOURCES:
        for shard in held.shards[kind]:
            key = (shard.key["model"], shard.key["paradigm"]) if "paradigm" in shard.key else ()
            units[key].shards[kind].append(shard)
    return [unit for unit in units.values() if unit.shards]


def _batches(units: Sequence[Unit]) -> Iterator[list[Unit]]:
    """One run of dbt reads all of its answers by the same rules."""
    batch: list[Unit] = []
    for unit in units:
        n_rows = sum(member.n_rows for member in batch)
        readings = {member.reading for member in (*batch, unit) if member.reading}
        if len(readings) > 1 or (n_rows and n_rows + unit.n_rows > ROWS_PER_DBT_RUN):
            yield batch
            batch = []
        batch.append(unit)
    yield batch


def prepare_sources(units: Sequence[Unit], folder: Path, stands_alone: bool = False) -> None:
    dbt.prepare_sources(
        folder,
        {
            kind: [shard for unit in units for shard in unit.shards.get(kind, []) if not _is_imported_trials(shard)]
            for kind in dbt.SOURCES
        },
        {unit.where["study"]: unit.count_with for unit in units if unit.where},
        [row for unit in units for row in unit.series],
        [row for unit in units for row in unit.prompts],
        stands_alone,
        (
            imported_attempts(list(shards), unit.spellings)
            for unit in units
            for _, shards in groupby(filter(_is_imported_trials, unit.all_shards), lambda shard: shard.part)
        ),
    )


def _is_imported_trials(shard: Shard) -> bool:
    return shard.notes.is_imported and "paradigm" in shard.key


def _build_batch(units: Sequence[Unit], folder: Path) -> list[Part]:
    prepare_sources(units, folder)
    variables = next((unit.reading.variables for unit in units if unit.reading), {})
    options = ["--exclude-resource-type=unit_test", f"--vars={json.dumps(variables)}"]
    if all(unit.tables == dbt.TEXT_TABLES for unit in units):  # the trials' models take seconds even with no rows
        options += ["--select", *(f"+{table}" for table in dbt.TEXT_TABLES)]
    dbt.run_dbt(folder, "build", *options)
    parts = []
    for number, unit in enumerate(units):
        files = dbt.export(folder, unit.tables, unit.where, folder / f"part{number}")
        if served := [
            server_replies(shard.read()) for shard in unit.shards.get("attempts", ()) if shard.notes.is_served
        ]:
            files |= stage_tables(folder / f"part{number}", {"server_replies": pa.concat_tables(served)})
        parts.append(Part(unit.key, unit.fingerprint, files, [shard.folder for shard in unit.all_shards]))
    (folder / dbt.DATABASE).unlink()
    return parts
