"""SQL over the published tables."""

import copy
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from semlake.lake.manifest import Key, published_parts
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.store import Store


def connect(database: str | Path = ":memory:", **settings: Any) -> duckdb.DuckDBPyConnection:
    """Returns a connection that downloads nothing and prints nothing."""
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False, **settings})
    connection.execute("set enable_progress_bar = false")
    return connection


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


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
        self, store: Store, result_schemas: Callable[[], Mapping[str, pa.Schema]] = dict, **settings: Any
    ) -> None:
        self.connection, self._result_schemas = connect(**settings), result_schemas
        self._storage, self._root = store.storage, store.root
        self._show(published_parts(store))
        if not self.parts:
            store.require()

    def only(self, parts: Mapping[Key, Document]) -> "Snapshot":
        """Returns a snapshot of just these parts, whose queries open no other file."""
        narrow, schema = copy.copy(self), f"only_{uuid.uuid4().hex}"
        narrow.connection = self.connection.cursor()
        narrow.connection.execute(f"set enable_progress_bar = false; create schema {schema}; use {schema}")
        narrow._show(parts)
        return narrow

    def _show(self, parts: Mapping[Key, Document]) -> None:
        self.parts, self._opened = parts, set[str]()
        self._files: dict[str, dict[Path, str]] = {name: {} for name in DESIGN}
        for part in parts.values():
            for table, file in part["files"].items():
                self._files.setdefault(table, {})[self._root / file["path"]] = file["sha256"]

    @property
    def tables(self) -> list[str]:
        return sorted({*self._files, *self._result_schemas()})

    def sql(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        """Checks the files of the tables that the query names, so a small query stays quick."""
        words = set(re.findall(r"\w+", query.lower()))
        wants_catalog = not words.isdisjoint(("information_schema", "duckdb_views", "duckdb_columns"))
        self.open(self.tables if wants_catalog or {"show", "tables"} <= words else words & self._files.keys())
        try:
            return self.connection.sql(query, params=parameters)
        except duckdb.CatalogException:
            if not (empty := words.intersection(self.tables) - self._opened):
                raise
        self.open(empty)
        return self.connection.sql(query, params=parameters)

    def open(self, tables: Iterable[str]) -> None:
        for table in sorted(set(tables) - self._opened):
            self.connection.execute(f'create view "{table}" as {self._rows_of(table)}')
            self._opened.add(table)

    def _rows_of(self, table: str) -> str:
        files = self._files.get(table)
        if not files:
            return self._constant(table, (DESIGN.get(table) or self._result_schemas()[table]).empty_table())
        with ThreadPoolExecutor() as pool:
            return f"from {scan(list(pool.map(self._storage.checked, files, files.values())))}"

    def _constant(self, table: str, rows: pa.Table) -> str:
        self.connection.execute("attach if not exists ':memory:' as held")
        self.connection.from_arrow(rows).create(name := f"held.main.{table}_{uuid.uuid4().hex}")
        return f"from {name}"
