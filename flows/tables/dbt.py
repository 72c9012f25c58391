"""Runs dbt in private on some raw shards, and copies its tested tables out as Parquet."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from semlake.flows.tables.judge import DBT_PROJECT
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.design import DESIGN
from semlake.lake.schemas.raw import RAW
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.sql import connect, literal, scan

TEXT_TABLES = ("design_balance", "text_audit", "text_checks")
MARTS = tuple(sorted(path.stem for path in DBT_PROJECT.glob("models/marts/*.sql")))
TRIAL_TABLES = tuple(name for name in MARTS if name not in TEXT_TABLES)
SOURCES = ("attempts", "offers", "option_scores", "log_probabilities", "items", "encodings")
DATABASE = "build.duckdb"  # as in dbt/profiles.yml
# It ends when its parent's pipe closes, however the parent died. Collecting garbage would only slow its start.
DBT_MAIN = """
import gc, os, threading
gc.disable()
threading.Thread(target=lambda: os._exit(len(os.read(0, 1)) + 1), daemon=True).start()
from dbt.cli.main import cli
cli()
"""
PARQUET_OPTIONS = "compression zstd, compression_level 1, write_bloom_filter false"


def prepare_sources(
    folder: Path, shards: Mapping[str, Sequence[Shard]], count_with: Mapping[str, str], series: Iterable[Document] = ()
) -> None:
    folder.mkdir(exist_ok=True)
    names = {"study": list(count_with), "count_with": list(count_with.values())}
    tables = {"studies": pa.table(names, pa.schema({name: pa.string() for name in names}))}
    tables["paradigms"] = pa.Table.from_pylist(list(series), DESIGN["paradigms"])
    tables |= {f"empty_{kind}": RAW[kind].empty_table() for kind in SOURCES}
    with connect(folder / DATABASE) as connection:
        connection.execute("create schema raw")
        for name, table in tables.items():
            connection.from_arrow(table).create(f"raw.{name}")
        for kind in SOURCES:
            # The empty table has the columns that an earlier format's shards lack.
            rows = f"union all by name from {scan(s.checked() for s in shards[kind])}" if shards.get(kind) else ""
            connection.execute(f"create view raw.{kind} as from raw.empty_{kind} {rows}")


def run_dbt(folder: Path, *arguments: str, project: Path = DBT_PROJECT) -> None:
    """In a process of its own, which keeps dbt's global state, logging and memory out of ours."""
    paths = [f"--{option}={project}" for option in ("project-dir", "profiles-dir")]
    paths += [f"--{name}-path={folder / name}" for name in ("target", "log")]
    options = [
        "--log-format=json",
        "--log-level=error",
        "--log-level-file=none",
        "--no-partial-parse",
        "--no-use-colors",
        "--no-write-json",
    ]
    watched, held = os.pipe()
    with os.fdopen(watched) as stdin, os.fdopen(held, "w"):
        done = subprocess.run(
            [sys.executable, "-P", "-c", DBT_MAIN, arguments[0], *paths, *options, *arguments[1:]],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if not name.startswith("DBT_")},
            stdin=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if done.returncode:
        events = [json.loads(line)["info"]["msg"] for line in done.stdout.splitlines() if line.startswith('{"')]
        details = (
            "\n".join(dict.fromkeys(events)).partition("Traceback")[0].strip()
            or done.stderr[-2000:]
            or f"exit status {done.returncode}"
        )
        raise SemlakeError(f"The build failed, and the published tables stay as they were. dbt said:\n{details}")


def export(folder: Path, tables: Sequence[str], where: Mapping[str, str] | None, target: Path) -> dict[str, Path]:
    """The rows that match `where`, a file a table. With None, zero-row files that hold the columns."""
    condition = " and ".join(f"{name} = {literal(value)}" for name, value in where.items()) if where else "false"
    target.mkdir()
    files = {}
    with connect(folder / DATABASE, memory_limit="2GB", preserve_insertion_order=False) as connection:
        for table in tables:
            path = target / f"{table}.parquet"
            copy = f"copy (from {table} where {condition}) to {literal(path)} ({PARQUET_OPTIONS})"
            if connection.execute(copy).fetchall()[0][0] or where is None:
                files[table] = path
    return files
