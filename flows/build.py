"""The build stage: finds the tables that are out of date, has them made and tested, and publishes them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from semlake.flows import transform
from semlake.flows.design_tables import design_tables
from semlake.flows.identity import recorded_identity
from semlake.flows.progress import bar
from semlake.lake.manifest import Part, publish, published_fingerprints, stage_tables
from semlake.lake.sealed import digest
from semlake.lake.shards import Shard
from semlake.lake.store import Store

# Starting dbt costs seconds, so small parts are built together. Large ones go alone, to bound memory.
ROWS_PER_DBT_RUN = 3_000_000


@dataclass
class Unit:
    """The raw shards behind one part of dbt's tables."""

    key: tuple[str, ...]
    tables: Sequence[str]
    where: dict[str, str] | None
    count_with: str = ""
    shards: dict[str, list[Shard]] = field(default_factory=lambda: defaultdict(list))

    @property
    def all_shards(self) -> list[Shard]:
        return [shard for shards in self.shards.values() for shard in shards]

    @property
    def n_rows(self) -> int:
        return sum(shard.notes["rows"] for shard in self.all_shards)

    @property
    def fingerprint(self) -> str:
        sources = [shard.fingerprint for shard in self.all_shards]
        return digest([transform.project_fingerprint(), self.count_with, sources])


def build(store: Store, studies: Sequence[str] | None = None) -> int:
    """Brings the tables of `studies`, or of all, up to date. Returns how many parts were rebuilt."""
    published = published_fingerprints(store.require())
    units, parts = [Unit(("columns",), transform.MARTS, None)], []
    with store.scratch() as scratch:
        for number, name in enumerate(store.study_names() if studies is None else studies):
            description, shards = store.study(name), store.study_shards(name)
            recorded_identity(name, shards)
            units += _units(name, description["count_with"], shards)
            every = [shard for found in shards.values() for shard in found]
            fingerprint = digest([description, [shard.fingerprint for shard in every]])
            if published.get(("design", name)) != fingerprint:
                files = stage_tables(scratch / f"design{number}", design_tables(description, shards))
                parts.append(Part(("design", name), fingerprint, files, [shard.folder for shard in every]))
        if stale := [unit for unit in units if published.get(unit.key) != unit.fingerprint]:
            with bar("Building tables", sum(unit.n_rows for unit in stale), "rows") as progress:
                for number, batch in enumerate(_batches(stale)):
                    parts += _build_batch(batch, scratch / f"dbt{number}")
                    progress(sum(unit.n_rows for unit in batch))
        if parts:
            publish(store, parts)
    return len(parts)


def _units(study: str, count_with: str, shards: dict[str, list[Shard]]) -> list[Unit]:
    units: dict[tuple[str, ...], Unit] = {}
    for kind in transform.SOURCES:
        for shard in shards[kind]:
            if "paradigm" in shard.key:
                where = {part: shard.key[part] for part in ("study", "model", "paradigm")}
                unit = Unit(("trials", *where.values()), transform.TRIAL_TABLES, where, count_with)
            else:
                unit = Unit(("texts", study), transform.TEXT_TABLES, {"study": study}, count_with)
            units.setdefault(unit.key, unit).shards[kind].append(shard)
    return list(units.values())


def _batches(units: Sequence[Unit]) -> Iterator[list[Unit]]:
    batch: list[Unit] = []
    for unit in units:
        n_rows = sum(member.n_rows for member in batch)
        if n_rows and n_rows + unit.n_rows > ROWS_PER_DBT_RUN:
            yield batch
            batch = []
        batch.append(unit)
    yield batch


def _build_batch(units: Sequence[Unit], folder: Path) -> list[Part]:
    shards = {kind: [s for unit in units for s in unit.shards.get(kind, [])] for kind in transform.SOURCES}
    transform.prepare_sources(folder, shards, {u.where["study"]: u.count_with for u in units if u.where})
    transform.run_dbt(folder, "build", "--exclude-resource-type=unit_test")
    parts = []
    for number, unit in enumerate(units):
        files = transform.export(folder, unit.tables, unit.where, folder / f"part{number}")
        parts.append(Part(unit.key, unit.fingerprint, files, [shard.folder for shard in unit.all_shards]))
    (folder / transform.DATABASE).unlink()
    return parts
