"""SQL over the published tables."""

import copy
import json
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from semlake.lake import upgrade
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Key, is_project, published_parts
from semlake.lake.schemas.design import DESIGN, LIVE
from semlake.lake.sealed import Document
from semlake.lake.store import Store

CATALOG_WORDS = re.compile(r"\b(information_schema|duckdb_\w|pg_\w|sqlite_\w|show\b.*\btables\b)", re.I | re.S)


class UnknownTableError(SemlakeError, duckdb.CatalogException):
    """A query names a table that the lake does not have."""


def connect(database: str | Path = ":memory:", **settings: Any) -> duckdb.DuckDBPyConnection:
    """Returns a connection that downloads nothing and prints nothing."""
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False, **settings})
    connection.execute("set enable_progress_bar = false")
    return connection


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def near(name: str, known: Iterable[str]) -> str:
    """Returns a question that offers the few names most like this one, or nothing if none is."""
    spelled, name = {each.lower(): each for each in known}, name.lower()
    longer = sorted((each for each in spelled if len(name) > 2 and name in each), key=len)
    found = list(dict.fromkeys([*get_close_matches(name, spelled), *longer]))[:4]
    return f" Did you mean {' or '.join(repr(spelled[each]) for each in found)}?" if found else ""


def scan(paths: Iterable[Path]) -> str:
    """Returns the SQL that reads exactly these Parquet files."""
    patterns = ", ".join(literal(re.sub(r"([\[*?])", r"[\1]", str(path))) for path in paths)
    return f"read_parquet([{patterns}], union_by_name = true, hive_partitioning = false)"


class Snapshot:
    """It shows the tables as they are now. Later builds do not change what it shows.

    `result_schemas` describes the tables of results, so that one with no rows yet is empty, not unknown.
    It is called only when it is needed, because importing the analysis takes a second.
    """

    def __init__(
        self,
        store: Store,
        result_schemas: Callable[[], Mapping[str, pa.Schema]] = dict,
        parts: Mapping[Key, Document] | None = None,
        **settings: Any,
    ) -> None:
        self.connection, self._result_schemas = connect(**settings), result_schemas
        self._storage, self._root = store.storage, store.root
        self._show(published_parts(store) if parts is None else parts)
        if not self.parts:
            store.require()

    @staticmethod
    def of_study(
        store: Store, study: str, result_schemas: Callable[[], Mapping[str, pa.Schema]] = dict, **settings: Any
    ) -> "Snapshot":
        """Returns a snapshot that opens no file of another study, so the removal of another cannot harm it."""
        parts = published_parts(store)
        own = {key: part for key, part in parts.items() if key[1:2] in ((), (study,)) and not is_project(key)}
        return Snapshot(store, result_schemas, own, **settings)

    def only(self, parts: Mapping[Key, Document]) -> "Snapshot":
        """Returns a snapshot of just these parts, whose queries open no other file."""
        narrow, schema = copy.copy(self), f"only_{uuid.uuid4().hex}"
        narrow.connection = self.connection.cursor()
        narrow.connection.execute(f"set enable_progress_bar = false; create schema {schema}; use {schema}")
        narrow._show(parts)
        return narrow

    def _show(self, parts: Mapping[Key, Document]) -> None:
        self.parts, self._views = parts, dict[str, str]()
        self._files: dict[str, list[tuple[Key, Document]]] = {name: [] for name in DESIGN}
        ours = {*DESIGN, *LIVE}.union(*(part["files"] for key, part in parts.items() if not is_project(key)))
        for key, part in parts.items():
            # A user's table may have a name that a later release took. The two are never mixed.
            for table in part["files"].keys() - ours if is_project(key) else part["files"]:
                self._files.setdefault(table, []).append((key, part["files"][table]))

    @property
    def tables(self) -> list[str]:
        return sorted({*self._files, *self._result_schemas()})

    def sql(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        """Checks the files of the tables that the query names, so a small query stays quick."""
        words = set(re.findall(r"\w+", query.lower()))
        self.open(self.tables if CATALOG_WORDS.search(query) else words & {*self._files, *self._views})
        return self._bound(query, parameters)

    def open(self, tables: Iterable[str]) -> None:
        for table in sorted(set(tables) - self._views.keys()):
            self._define(table, self._rows_in(table, (file for _, file in self._files.get(table, ()))))

    def unknown(self, table: str) -> UnknownTableError:
        unbuilt = "" if "trials" in self._files else " The trials' tables appear after `semlake build`."
        return UnknownTableError(
            f"The lake has no table {table!r}.{near(table, self.tables)} `semlake tables` lists the tables.{unbuilt}"
        )

    def _bound(self, query: str, parameters: object) -> duckdb.DuckDBPyRelation:
        """Opens any table that turns out to be missing, such as one of results that has no rows yet."""
        try:
            return self.connection.sql(query, params=parameters)
        except duckdb.CatalogException as error:
            if not (missing := re.search(r"Table with name (.+) does not exist!", str(error))):
                raise
        if (table := missing[1].lower()) in self._views or table not in self.tables:
            raise self.unknown(missing[1])
        self.open([table])
        return self._bound(query, parameters)

    def _define(self, table: str, rows: str) -> None:
        if self._views.get(table) != rows:
            self.connection.execute(f"create or replace view {quoted(table)} as {rows}")
            self._views[table] = rows

    def _rows_in(self, table: str, files: Iterable[Document]) -> str:
        """Returns the query that reads these files of a table, once they are known to be sound."""
        checksums = {self._root / file["path"]: file["sha256"] for file in files}
        if not checksums:
            return self._constant((DESIGN.get(table) or self._result_schemas()[table]).empty_table())
        with ThreadPoolExecutor() as pool:
            paths = list(pool.map(self._storage.checked, checksums, checksums.values()))
        is_users = any(is_project(key) for key, _ in self._files.get(table, ()))
        return f"from {scan(paths)}" if is_users else upgrade.published(table, f"from {scan(paths)}")

    def _constant(self, rows: pa.Table) -> str:
        """Returns a query that holds the rows in its own text, so that it needs no other table."""
        types = self.connection.from_arrow(rows).types
        fields = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(rows.column_names, types, strict=True))
        listed = json.dumps(rows.to_pylist(maps_as_pydicts="strict"), default=str)
        return f"select unnest(fields) from (select unnest({literal(listed)}::json::struct({fields})[]) as fields)"
