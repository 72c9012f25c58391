"""Writes one study's tables into a DuckDB file that stands alone."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from semlake.lake.catalog import Catalog
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import flush
from semlake.lake.sql import literal, quoted
from semlake.lake.status import FAILED
from semlake.lake.store import Store

STORAGE_VERSION = "v1.0.0"
"""By default, DuckDB writes files that its earlier versions cannot open."""


def export_database(
    store: Store,
    study: str,
    to: str,
    result_schemas: Callable[[], Mapping[str, pa.Schema]],
    build: Callable[[], object],
) -> list[str]:
    """Returns sentences on what the file lacks. `build` brings the study's tables up to date."""
    store.study(study)
    target, own = _new_file(to), frozenset([study])

    def checked() -> Catalog:
        catalog = Catalog(store, result_schemas, lambda _: None)
        reason = catalog.stale("results", own).get(study)
        if reason and not reason.startswith(FAILED) and _has_results(catalog, study):
            raise SemlakeError(
                f"The results of the study {study!r} are out of date: {reason}. Run "
                f"`semlake analyze{store.option} {shlex.quote(study)}`, then repeat the export."
            )
        return catalog

    if (catalog := checked()).stale("tables", own):
        build()
        catalog = checked()
    if catalog.stale("tables", own):
        raise SemlakeError("Another command has changed the study meanwhile. Repeat this one.")
    queries, notes = _contents(catalog, study)
    with TemporaryDirectory(prefix=f".{target.name}.", suffix=".tmp", dir=target.parent) as folder:
        try:
            _write(catalog, queries, made := Path(folder, "study.duckdb"))
        except duckdb.Error as error:
            raise SemlakeError(f"{target} could not be written. DuckDB said: {error}") from None
        flush(made)
        target.touch(exist_ok=False)  # so that a file which has appeared meanwhile is not replaced
        made.replace(target)
    return notes


def _new_file(to: str) -> Path:
    if "://" in to:
        raise SemlakeError("A DuckDB file can only be written to this machine. Give a path, and upload it afterwards.")
    target = Path(to).expanduser().absolute()
    # DuckDB would apply an earlier database's log to the new one.
    for path in (target, target.with_name(f"{target.name}.wal")):
        if path.exists() or path.is_symlink():
            raise SemlakeError(f"{path} already exists. Delete it, or give another name.")
    if not target.parent.is_dir():
        raise SemlakeError(f"There is no folder {target.parent}.")
    return target


def _has_results(catalog: Catalog, study: str) -> bool:
    return any(key[:2] == ("results", study) for key in catalog.parts)


def _contents(catalog: Catalog, study: str) -> tuple[dict[str, str], list[str]]:
    """Returns the query behind each table of the file, and sentences on what it lacks. No row leaves another way."""
    queries, notes = {}, []
    if not _has_results(catalog, study):
        notes.append("The study has not been analysed, so the tables of results are empty.")
    elif reason := catalog.stale("results", frozenset([study])).get(study):
        notes.append(f"Some results are missing, because {reason}.")
    for table in catalog.tables:
        if table in catalog.projects:
            if "study" not in map(str.lower, catalog.connection.sql(catalog.rows(table)).columns):
                notes.append(f"Your table {table} is left out, because it has no column `study`.")
                continue
            if catalog.is_project_stale(table):
                notes.append(f"Your table {table} is left out, because it is out of date. Build its project again.")
                continue
        queries[table] = catalog.own_rows(table, study)
    return queries, notes


def _write(catalog: Catalog, queries: Mapping[str, str], path: Path) -> None:
    connection = catalog.connection
    connection.execute(f"set temp_directory = {literal(path.with_name('spill'))}")
    connection.execute(f"attach {literal(path)} as exported (storage_version {literal(STORAGE_VERSION)})")
    connection.execute("begin")
    for table, query in queries.items():
        connection.execute(f"create table exported.{quoted(table)} as {query}")
        catalog.comment("table", f"exported.{quoted(table)}", table)
    connection.execute("commit; checkpoint exported; detach exported")
