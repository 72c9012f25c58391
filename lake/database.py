"""Writes one study's tables into a DuckDB file that stands alone."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from semlake.lake.anonymity import Anonymity
from semlake.lake.catalog import Catalog
from semlake.lake.contents import Contents
from semlake.lake.descriptions import comments
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import flush
from semlake.lake.sharing import HEADING, own_tables, readme
from semlake.lake.sql import literal, quoted
from semlake.lake.status import FAILED
from semlake.lake.store import Store

STORAGE_VERSION = "v1.0.0"
"""By default, DuckDB writes files that its earlier versions cannot open."""
README = ("What this file holds.", {"text": "The description, in Markdown."})


def export_database(
    store: Store,
    study: str,
    to: str,
    result_schemas: Callable[[], Mapping[str, pa.Schema]],
    build: Callable[[], object],
    is_identified: bool = False,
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
    held = Contents.load(store, study)
    anonymity = None if is_identified else Anonymity.of(held)
    queries, notes = _contents(catalog, study, anonymity)
    about = HEADING + "\n" + readme(held, anonymity, [*queries.keys() & catalog.projects.keys()], is_lake=False)
    with TemporaryDirectory(prefix=f".{target.name}.", suffix=".tmp", dir=target.parent) as folder:
        try:
            _write(catalog, queries, anonymity, about, made := Path(folder, "study.duckdb"))
        except duckdb.Error as error:
            raise SemlakeError(f"{target} could not be written. DuckDB said: {error}") from None
        flush(made)
        store.removals.check(study)
        _new_file(to)  # one that has appeared meanwhile is not replaced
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


def _contents(catalog: Catalog, study: str, anonymity: Anonymity | None) -> tuple[dict[str, str], list[str]]:
    """Returns the query behind each table of the file, and sentences on what it lacks."""
    own, notes = own_tables(catalog, study, anonymity)
    if not _has_results(catalog, study):
        notes.append("The study has not been analysed, so the tables of results are empty.")
    elif reason := catalog.stale("results", frozenset([study])).get(study):
        notes.append(f"Some results are missing, because {reason}.")
    return {
        table: catalog.own_rows(table, study) for table in catalog.tables if table not in catalog.projects
    } | own, notes


def _write(catalog: Catalog, queries: Mapping[str, str], anonymity: Anonymity | None, about: str, path: Path) -> None:
    connection = catalog.connection
    connection.execute(f"set temp_directory = {literal(path.with_name('spill'))}")
    connection.execute(f"attach {literal(path)} as exported (storage_version {literal(STORAGE_VERSION)})")
    connection.execute("begin")
    for table, query in queries.items():
        if anonymity and table not in catalog.projects and anonymity.changes(table, connection.sql(query).columns):
            connection.register("anonymous", anonymity.rows(table, connection.sql(query).to_arrow_table()))
            query = "from anonymous"
        connection.execute(f"create table exported.{quoted(table)} as {query}")
        catalog.comment("table", f"exported.{quoted(table)}", table)
    if "readme" not in queries:
        connection.execute("create table exported.readme as select ? as text", [about])
        connection.execute(comments("table", "exported.readme", "readme", README, ["text"]))
    connection.execute("commit; checkpoint exported; detach exported")
