"""The tables as users see them: with the live ones, described, and with a warning about any that is out of date."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from statistics import fmean

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake.contents import Contents
from semlake.lake.errors import RemovedError
from semlake.lake.filters import Mention, mentions
from semlake.lake.layout import is_name
from semlake.lake.manifest import Key, parts_in, read_manifest
from semlake.lake.runs import is_running, read_runs
from semlake.lake.schemas.design import DESIGN, LIVE
from semlake.lake.sealed import Document
from semlake.lake.sql import CATALOG_WORDS, Snapshot, literal, quoted
from semlake.lake.status import FAILED, REASONS, is_project, sources_digest, stale_notice, why_stale
from semlake.lake.storage.interface import Entry
from semlake.lake.store import Store

Studies = frozenset[str] | None
"""None stands for all of the lake's studies."""


class Present:
    """It looks at each study's own files when they are first asked about, and then remembers what it saw."""

    def __init__(self, store: Store, parts: Mapping[Key, Document]) -> None:
        self.store, self._parts = store, parts
        self._listed: dict[str | None, Store] = {}
        self._names: dict[Studies, list[str]] = {}
        self._reasons: dict[tuple[str, str], str | None] = {}

    def of(self, study: str | None) -> Store:
        """Returns the lake for reading about this study, or all. In a bucket that takes one listing."""
        if self._listed.keys().isdisjoint((None, study)):
            self._listed[study] = self.store.listed_once(study)
        return self._listed.get(None) or self._listed[study]

    def described(self, studies: Studies) -> list[str]:
        """Returns those of these studies that the lake has."""
        if studies not in self._names:
            found = self.of(None).study_names() if studies is None else filter(self._has, sorted(studies))
            self._names[studies] = list(found)
        return self._names[studies]

    def why_stale(self, study: str, stage: str) -> str | None:
        if (study, stage) not in self._reasons:
            self._reasons[study, stage] = why_stale(self.of(study), self._parts, study, stage)
        return self._reasons[study, stage]

    def _has(self, study: str) -> bool:
        """The name is compared because some file systems ignore case."""
        found = self.of(study).find_study(study) if is_name(study) else None
        return found is not None and found.name == study


class Catalog(Snapshot):
    """Its tables are those of one manifest. Whether they are out of date is found anew for each query."""

    def __init__(
        self, store: Store, result_schemas: Callable[[], Mapping[str, pa.Schema]], warn: Callable[[str], None]
    ) -> None:
        self.manifest = store.storage.read(store.layout.manifest)
        super().__init__(store, result_schemas, parts_in(store, self.manifest))
        self._files |= {name: [] for name in LIVE}
        self.warn, self._now = warn, Present(store, self.parts)
        self._named = frozenset(key[1] for key in self.parts if len(key) > 1)
        self._users = {table: part for key, part in self.parts.items() if is_project(key) for table in part["files"]}
        self.projects = {
            table: part for table, part in self._users.items() if any(is_project(key) for key, _ in self._files[table])
        }
        """These are the tables of the user's own dbt projects, each with its project's part."""
        self._narrow: dict[tuple[str, Studies], tuple[list[Document], str | None]] = {}
        self._commented: dict[str, str] = {}
        self._is_as_made = True

    def look_again(self) -> None:
        self._now = Present(self._now.store, self.parts)

    def sql(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        self.look_again()
        return self.sql_as_last_seen(query, parameters)

    def sql_as_last_seen(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        """Where the query keeps only some studies' rows of a table, no other study is opened, checked or warned of."""
        # After a statement such as `set` or `create`, a table's name or a comparison may mean something else.
        self._is_as_made &= {each.type.name for each in self.connection.extract_statements(query)} <= {"SELECT", "COPY"}
        if CATALOG_WORDS.search(query):
            self.open_all()
            return self._bound(query, parameters)
        if self._is_as_made and (found := mentions(self.connection, query, parameters, self._is_by_study)) is not None:
            # If it fails, the query as it was written gives the clearer message.
            with suppress(duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException):
                return self._bound(self._narrowed(query, found), parameters)
        return super().sql(query, parameters)

    def open(self, tables: Iterable[str]) -> None:
        for table in sorted(set(tables)):
            self._define(table, self.rows(table))

    def open_all(self) -> None:
        """Opens every table, with the descriptions as comments."""
        self.open(self.tables)
        for table in self.tables:
            if self._commented.get(table) != self._views[table]:
                self.comment("view", quoted(table), table)
                self._commented[table] = self._views[table]

    def comment(self, kind: str, place: str, table: str) -> None:
        """Describes the `view` or `table` at `place`, which has the rows of the lake's `table`."""
        from semlake.lake.descriptions import comments

        columns = self.connection.sql(f"from {place}").columns
        if statements := comments(kind, place, table, self.meanings[table], columns):
            self.connection.execute(statements)

    @cached_property
    def meanings(self) -> dict[str, tuple[str, dict[str, str]]]:
        """It says for each table what one row is, and the meaning of each column. A user's table may have neither."""
        from semlake.lake.descriptions import of_marts, of_schemas

        known = of_marts() | of_schemas({**LIVE, **DESIGN, **self._result_schemas()})
        known |= {table: part["notes"].get("descriptions", {}).get(table) for table, part in self.projects.items()}
        return {table: known.get(table) or ("", {}) for table in self.tables}

    def n_rows(self, table: str) -> int:
        """A manifest of an earlier release lacks the numbers, so its files are asked."""
        if table in LIVE:
            return self.connection.sql(f"select count(*) from ({self.rows(table)})").fetchall()[0][0]
        return sum(
            file["rows"]
            if "rows" in file
            else pq.read_metadata(self._storage.checked(self._root / file["path"], file["sha256"])).num_rows
            for file in self._own_files(table, None)
        )

    def stale(self, stage: str, studies: Studies = None) -> dict[str, str]:
        """Returns the studies whose `tables` or `results` are out of date, each with the reason."""
        known = {*self._now.described(studies), *(self._named if studies is None else self._named & studies)}
        return {study: reason for study in sorted(known) if (reason := self._now.why_stale(study, stage))}

    def is_project_stale(self, table: str) -> bool:
        notes = self.projects[table]["notes"]
        results_of = frozenset(notes.get("results_of", ()))
        return notes["sources"] != self._sources or bool(self.stale("tables") or self.stale("results", results_of))

    def copy_into(self, database: Path, schema: str, tables: Iterable[str]) -> None:
        """It makes views of the lake's own files, or tables where there are none."""
        self.connection.execute(f"attach {literal(database)} as copied; create schema copied.{schema}")
        for table in tables:
            kind = "view" if self._files.get(table) else "table"
            self.connection.execute(f"create {kind} copied.{schema}.{quoted(table)} as {self.rows(table)}")
        self.connection.execute("detach copied")

    def rows(self, table: str, studies: Studies = None) -> str:
        """Returns a query that has at least these studies' rows of a table, and warns of those that are out of date."""
        if table in self._users and table not in self.projects:
            self.warn(
                f"The dbt project {self._users[table]['notes']['name']} has a model {table}, and that is now the name "
                "of one of semlake's tables, which is the one shown. Rename the model, and run `semlake dbt build`."
            )
        if table in LIVE:
            rows = [row for name in self._now.described(studies) for row in getattr(self, f"_{table}")(name)]
            return self._constant(pa.Table.from_pylist(rows, LIVE[table]))
        query = self._rows_of(table, studies)
        if table in self.projects:
            if self.is_project_stale(table):
                self.warn(
                    f"The tables of the dbt project {self.projects[table]['notes']['name']} are out of "
                    "date: the lake has changed. Run `semlake dbt build` with its folder."
                )
            return query
        files = self._files.get(table)
        is_results = files[0][0][0] == "results" if files else table not in DESIGN
        stale = self.stale(stage := "results" if is_results else "tables", studies)
        for study, reason in stale.items():
            self.warn(stale_notice(self._now.of(study), study, stage, reason))
        changed = [literal(study) for study, why in stale.items() if not why.startswith((REASONS["code"], FAILED))]
        if is_results and changed:
            is_complete = f"is_complete and study not in ({', '.join(changed)})"
            return f"select * replace ({is_complete} as is_complete) from ({query})"
        return query

    def own_rows(self, table: str, study: str) -> str:
        """Returns the query for one study's rows, with no column that only another study has."""
        if table in LIVE or table in self.projects:
            rows = self.rows(table, frozenset([study]))
        else:
            own = [file for key, file in self._files.get(table, ()) if key[1:2] in ((), (study,))]
            rows = self._rows_in(table, own)
        return f"from ({rows}) where study::varchar = {literal(study)}"

    def _is_by_study(self, table: str) -> bool:
        return table not in self.projects and (table in self._files or table in self.tables)

    def _narrowed(self, query: str, found: list[Mention]) -> str:
        """Returns the query with each table that is tied to some studies replaced by the reading of their files."""
        self.open({each.table for each in found if each.studies is None} & {*self._files, *self._views})
        text = bytearray(query.encode())
        for each in sorted(found, key=lambda each: -each.span.start):
            if each.studies is not None:
                text[each.span] = f"({self.rows(each.table, each.studies)}) as {quoted(each.alias)}".encode()
        return text.decode()

    def _own_files(self, table: str, studies: Studies) -> list[Document]:
        every = self._files.get(table, [])
        own = (file for key, file in every if studies is None or len(key) == 1 or key[1] in studies)
        return list({file["path"]: file for file in own}.values())

    def _rows_of(self, table: str, studies: Studies) -> str:
        """Reads the studies' files, with the columns that the whole table has."""
        if (table, studies) not in self._narrow:
            own, every = self._own_files(table, studies), self._own_files(table, None)
            self._narrow[table, studies] = own, None if [*_kinds(own)] == [*_kinds(every)] else self._no_rows(table)
        own, no_rows = self._narrow[table, studies]
        if no_rows is None:
            return self._rows_in(table, own)
        return f"from ({no_rows} union all by name {self._rows_in(table, own)})" if own else no_rows

    def _no_rows(self, table: str) -> str:
        """Returns a query with the table's columns. It opens no file, so other studies may be removed beside it."""
        files = self._own_files(table, None)
        while True:
            try:
                whole = self.connection.sql(self._rows_in(table, _kinds(files).values()))
                break
            except RemovedError:
                tables = read_manifest(self._now.store)["tables"]
                files = [file for file in files if file["path"] in tables.get(table, ())]
        columns = (f"null::{kind} as {quoted(name)}" for name, kind in zip(whole.columns, whole.types, strict=True))
        return f"from (select {', '.join(columns)} where false)"

    @cached_property
    def _sources(self) -> str:
        return sources_digest(self.parts)

    @cached_property
    def _table_files(self) -> dict[Path, Entry]:
        return self._storage.find(self._storage.layout.tables, "*/*.parquet")

    def _n_bytes(self, file: Document) -> int:
        """A manifest of an earlier release lacks the sizes, so its files are listed."""
        if "bytes" in file:
            return file["bytes"]
        return entry.n_bytes if (entry := self._table_files.get(self._root / file["path"])) else 0

    def _studies(self, name: str) -> list[Document]:
        held, reason = Contents.load(self._now.of(name), name), self._now.why_stale(name, "results")
        shards = list(held.every_stored())
        named = {"models": "model", "paradigms": "paradigm", "strategies": "strategy", "references": "reference"}
        own = (part for key, part in self.parts.items() if key[1:2] == (name,))
        n_bytes = sum({file["path"]: self._n_bytes(file) for part in own for file in part["files"].values()}.values())
        n_bytes += held.store.storage.shard_bytes([shard.folder for shard in shards])
        row = {
            column: sorted({shard.key[part] for shard in shards if part in shard.key}) for column, part in named.items()
        }
        runs, parts = self._runs(name), held.completeness
        return [
            {
                **row,
                "study": name,
                "question": held.description.question,
                "is_running": any(map(is_running, runs)),
                "progress": fmean([min(part["done"] / max(part["planned"], 1), 1) for part in parts] or [1]),
                "missing": [part for part in parts if not part["is_complete"]],
                "is_current": reason is None,
                "reason": reason,
                "is_complete": all(part["is_complete"] for part in parts),
                "n_bytes": n_bytes,
                "updated_at": max((run["started_at"] for run in runs if run["outcome"] != "refused"), default=None),
            }
        ]

    def _runs(self, name: str) -> list[Document]:
        return [
            {
                **run,
                "study": name,
                **{at: datetime.fromisoformat(run[at]) for at in ("started_at", "ended_at") if at in run},
            }
            for run in read_runs(self._now.of(name), name)
        ]


def _kinds(files: Iterable[Document]) -> dict[str, Document]:
    """Returns the first file with each set of columns. One of an earlier release counts as a set of its own."""
    firsts: dict[str, Document] = {}
    for file in files:
        firsts.setdefault(file.get("columns") or file["path"], file)
    return firsts
