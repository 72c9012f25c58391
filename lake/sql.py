"""SQL over the published tables."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb

from semlake.lake.manifest import read_manifest
from semlake.lake.schemas.design import DESIGN
from semlake.lake.schemas.results import RESULTS
from semlake.lake.sealed import check_file
from semlake.lake.store import Store


def connect(database: str | Path = ":memory:", **settings: Any) -> duckdb.DuckDBPyConnection:
    """A connection that downloads nothing and prints nothing."""
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False, **settings})
    connection.execute("set enable_progress_bar = false")
    return connection


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def scan(paths: Iterable[Path]) -> str:
    """The SQL that reads exactly these Parquet files."""
    patterns = ", ".join(literal(re.sub(r"([\[*?])", r"[\1]", str(path))) for path in paths)
    return f"read_parquet([{patterns}], union_by_name = true, hive_partitioning = false)"


class Snapshot:
    """The tables as they are now. Later builds do not change what it shows."""

    def __init__(self, store: Store, **settings: Any) -> None:
        self._connection = connect(**settings)
        self._closed: dict[str, dict[Path, str]] = {name: {} for name in (*DESIGN, *RESULTS)}
        for part in read_manifest(store.require())["parts"]:
            for table, file in part["files"].items():
                self._closed.setdefault(table, {})[store.root / file["path"]] = file["sha256"]
        self.tables = sorted(self._closed)

    def sql(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        """Checks the files of the tables that the query names, so a small query stays quick."""
        words = set(re.findall(r"\w+", query.lower()))
        wants_catalog = not words.isdisjoint(("information_schema", "duckdb_views", "duckdb_columns"))
        for table in list(self._closed):
            if table in words or wants_catalog or {"show", "tables"} <= words:
                self._open(table)
        return self._connection.sql(query, params=parameters)

    def _open(self, table: str) -> None:
        files = self._closed[table]
        if files:
            with ThreadPoolExecutor() as pool:
                paths = list(pool.map(check_file, files, files.values()))
            self._connection.execute(f'create view "{table}" as from {scan(paths)}')
        else:
            self._connection.from_arrow({**DESIGN, **RESULTS}[table].empty_table()).create(table)
        del self._closed[table]
