"""The tables as users see them: with the live ones, and with a warning about any that is out of date."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path

import pyarrow as pa

from semlake.lake.contents import Contents
from semlake.lake.runs import read_runs
from semlake.lake.schemas.design import LIVE
from semlake.lake.sealed import Document
from semlake.lake.sql import Snapshot, literal
from semlake.lake.status import FAILED, REASONS, is_project, sources_digest, why_stale
from semlake.lake.storage.interface import Entry
from semlake.lake.store import Store


class Catalog(Snapshot):
    def __init__(
        self, store: Store, result_schemas: Callable[[], Mapping[str, pa.Schema]], warn: Callable[[str], None]
    ) -> None:
        super().__init__(store, result_schemas)
        self._store, self._warn = store.listed_once(), warn
        self._files |= {name: {} for name in LIVE}
        self._of_results = {table for key, part in self.parts.items() if key[0] == "results" for table in part["files"]}
        self.stale = cache(self._find_stale)

    @property
    def state(self) -> object:
        """Two catalogs with equal states show the same."""
        runs = self._store.storage.find(self._store.layout.studies, "*/runs/*.json")
        return self.parts, runs, self.stale("tables"), self.stale("results")

    def open(self, tables: Iterable[str]) -> None:
        super().open(tables := set(tables))
        tables -= LIVE.keys()
        of_projects = {key: part for key, part in self.parts.items() if is_project(key)}
        for stage in sorted(
            {self._stage(table) for table in tables if not any(table in part["files"] for part in of_projects.values())}
        ):
            for study, reason in self.stale(stage).items():
                command = (
                    f"analyze {shlex.quote(study)}" if stage == "results" and self._store.find_study(study) else "build"
                )
                self._warn(f"The {stage} of the study {study!r} are out of date: {reason}. Run `semlake {command}`.")
        for part in of_projects.values():
            if tables & part["files"].keys() and (
                part["notes"]["sources"] != sources_digest(self.parts) or self.stale("tables")
            ):
                self._warn(
                    f"The tables of the dbt project {part['notes']['name']} are out of "
                    "date: the lake has changed. Run `semlake dbt build`."
                )

    def copy_into(self, database: Path, schema: str, tables: Iterable[str]) -> None:
        """It makes views of the lake's own files, or tables where there are none."""
        self.connection.execute(f"attach {literal(database)} as copied; create schema copied.{schema}")
        for table in tables:
            kind = "view" if self._files.get(table) else "table"
            self.connection.execute(f'create {kind} copied.{schema}."{table}" as {self._rows_of(table)}')
        self.connection.execute("detach copied")

    def _rows_of(self, table: str) -> str:
        if table in LIVE:
            rows = [row for name in self._store.study_names() for row in getattr(self, f"_{table}")(name)]
            return self._constant(table, pa.Table.from_pylist(rows, LIVE[table]))
        stale = self.stale("results") if table in self._of_results else {}
        if changed := [
            literal(study) for study, reason in stale.items() if not reason.startswith((REASONS["code"], FAILED))
        ]:
            is_complete = f"is_complete and study not in ({', '.join(changed)}) as is_complete"
            return f"select * replace ({is_complete}) {super()._rows_of(table)}"
        return super()._rows_of(table)

    def _stage(self, table: str) -> str:
        return "results" if table in self._of_results or table not in self._files else "tables"

    def _find_stale(self, stage: str) -> dict[str, str]:
        studies = sorted({*self._store.study_names(), *(key[1] for key in self.parts if len(key) > 1)})
        return {study: reason for study in studies if (reason := why_stale(self._store, self.parts, study, stage))}

    @cached_property
    def _table_files(self) -> dict[Path, Entry]:
        return self._store.storage.find(self._store.layout.tables, "*/*.parquet")

    def _studies(self, name: str) -> list[Document]:
        held, reason = Contents.load(self._store, name), self.stale("results").get(name)
        shards = list(held.every_stored())
        named = {"models": "model", "paradigms": "paradigm", "strategies": "strategy", "references": "reference"}
        storage, own = self._store.storage, (part for key, part in self.parts.items() if key[1:2] == (name,))
        tables = {self._store.root / file["path"] for part in own for file in part["files"].values()}
        n_bytes = storage.shard_bytes([shard.folder for shard in shards])
        n_bytes += sum(self._table_files[path].n_bytes for path in tables & self._table_files.keys())
        row = {
            column: sorted({shard.key[part] for shard in shards if part in shard.key}) for column, part in named.items()
        }
        return [
            {
                **row,
                "study": name,
                "is_current": reason is None,
                "reason": reason,
                "is_complete": all(part["is_complete"] for part in held.completeness),
                "n_bytes": n_bytes,
                "updated_at": max(
                    (run["started_at"] for run in self._runs(name) if run["outcome"] != "refused"), default=None
                ),
            }
        ]

    def _runs(self, name: str) -> list[Document]:
        return [
            {
                **run,
                "study": name,
                **{at: datetime.fromisoformat(run[at]) for at in ("started_at", "ended_at") if at in run},
            }
            for run in read_runs(self._store, name)
        ]
