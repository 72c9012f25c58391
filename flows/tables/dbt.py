"""Runs dbt in private on some raw shards, and copies its tested tables out as Parquet."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

import duckdb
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
# It parses the project that its arguments name, if any, and then does what the first line of its input says. It ends
# when that pipe closes, however its parent died. Collecting garbage would only slow its start and its end.
DBT_MAIN = """
import gc, json, os, queue, sys, threading
gc.disable()
orders = queue.SimpleQueue()
def listen():
    for line in open(0, "rb", buffering=0):
        orders.put(line)
    os._exit(1)
threading.Thread(target=listen, daemon=True).start()
from dbt.cli.main import dbtRunner
from dbt.env_vars import KNOWN_ENGINE_ENV_VARS
# dbt's own options, such as $DBT_EMPTY and $DBT_TARGET, would change what is built or where. Other variables stay.
for option in KNOWN_ENGINE_ENV_VARS:
    for name in filter(None, (option.name, option.old_name)):
        os.environ.pop(name, None)
manifest = dbtRunner().invoke(sys.argv[1:]).result if sys.argv[1:] else None
folder, arguments = json.loads(orders.get())
os.chdir(folder)
done = dbtRunner(manifest).invoke(arguments)
gc.freeze()
sys.exit(0 if done.success else str(done.exception or "It gave no cause."))
"""
# DuckDB needs 125 MB for each thread, and the build has 2 GB. dbt/dbt_project.yml has the same statement.
LIMIT_THREADS = "set threads = least(current_setting('threads'), 8)"
# DuckDB pays for each file and for each batch of rows, however few they are, so smaller shards are gathered first.
SMALL_SHARD_ROWS = 2048
PARQUET_OPTIONS = "compression zstd, compression_level 1, write_bloom_filter false"


def prepare_sources(
    folder: Path,
    shards: Mapping[str, Sequence[Shard]],
    count_with: Mapping[str, str],
    series: Iterable[Document] = (),
    prompts: Iterable[Document] = (),
    stands_alone: bool = False,
    imported_attempts: Iterable[pa.Table] = (),
) -> None:
    """Makes the database with its schema `raw`. Large shards are read where they lie, unless it is to stand alone."""
    folder.mkdir(exist_ok=True)
    names = {"study": list(count_with), "count_with": list(count_with.values())}
    tables = {"studies": pa.table(names, pa.schema({name: pa.string() for name in names}))}
    tables["paradigms"] = pa.Table.from_pylist(list(series), DESIGN["paradigms"])
    tables["prompts"] = pa.Table.from_pylist(list(prompts), DESIGN["prompts"])
    # These tables have the columns that an earlier format's shards lack.
    tables |= {f"copied_{kind}": RAW[kind].empty_table() for kind in SOURCES}
    with _connect(folder) as connection:
        connection.execute("create schema raw")
        for name, table in tables.items():
            connection.from_arrow(table).create(f"raw.{name}")
        for table in imported_attempts:
            connection.from_arrow(table).insert_into("raw.copied_attempts")
        for kind in SOURCES:
            copied, linked = list[Path](), list[Path]()
            for shard in shards.get(kind, ()):
                (copied if stands_alone or shard.notes.rows < SMALL_SHARD_ROWS else linked).append(shard.checked())
            if copied:
                connection.execute(f"insert into raw.copied_{kind} by name from {scan(copied)}")
            rows = f"union all by name from {scan(linked)}" if linked else ""
            connection.execute(f"create view raw.{kind} as from raw.copied_{kind} {rows}")


@contextmanager
def _connect(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with connect(folder / DATABASE, memory_limit="2GB", preserve_insertion_order=False) as connection:
            connection.execute(LIMIT_THREADS)
            yield connection
    except (duckdb.OperationalError, duckdb.FatalException) as error:  # such as a full disk
        raise SemlakeError(f"The build failed, and the published tables stay as they were. {error}") from None


class Process:
    """Runs dbt in a process of its own, which keeps its global state, logging and memory out of ours."""

    def __init__(self, folder: Path, *parse: str) -> None:
        watched, held = os.pipe()
        self._orders = os.fdopen(held, "wb", buffering=0)
        with os.fdopen(watched) as stdin:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", DBT_MAIN, *parse],
                cwd=folder,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )

    @property
    def is_waiting(self) -> bool:
        return self._child.poll() is None

    def run(self, folder: Path, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        with closing(self):
            self._orders.write(json.dumps([str(folder.absolute()), arguments]).encode() + b"\n")
            said = self._child.communicate()
            return subprocess.CompletedProcess(arguments, self._child.returncode, *said)

    def close(self) -> None:
        self._orders.close()
        with self._child:
            self._child.kill()


_ahead: ContextVar[Process | None] = ContextVar("dbt_ahead", default=None)


@contextmanager
def started_ahead() -> Iterator[None]:
    """Has dbt start and parse our project meanwhile, which is most of a small build. The next build takes it over."""
    with tempfile.TemporaryDirectory(prefix="semlake-dbt-", ignore_cleanup_errors=True) as folder:
        # No variable changes which models and tests there are, so the parsed project serves every study.
        token = _ahead.set(process := Process(Path(folder), "parse", *_options(Path(folder), DBT_PROJECT)))
        try:
            yield
        finally:
            _ahead.reset(token)
            process.close()


def _options(folder: Path, project: Path) -> list[str]:
    paths = [f"--{option}={project}" for option in ("project-dir", "profiles-dir")]
    paths += [f"--{name}-path={folder / name}" for name in ("target", "log")]
    logging = ["--log-format=json", "--log-level=error", "--log-level-file=none", "--no-use-colors"]
    return [*paths, *logging, "--no-partial-parse", "--no-write-json", "--no-send-anonymous-usage-stats"]


def run_dbt(folder: Path, *arguments: str, project: Path = DBT_PROJECT) -> None:
    ahead = _ahead.get()
    process = ahead if ahead and project == DBT_PROJECT and ahead.is_waiting else Process(folder)
    done = process.run(folder, [arguments[0], *_options(folder, project), *arguments[1:]])
    if done.returncode:
        events = [json.loads(line)["info"]["msg"] for line in done.stdout.splitlines() if line.startswith('{"')]
        details = (
            "\n".join(dict.fromkeys(events)).partition("Traceback")[0].strip()
            or done.stderr[-2000:]
            or f"exit status {done.returncode}"
        )
        raise SemlakeError(f"The build failed, and the published tables stay as they were. dbt said:\n{details}")


def export(folder: Path, tables: Sequence[str], where: Mapping[str, str] | None, target: Path) -> dict[str, Path]:
    """Writes the rows that match `where`, a file a table. With None, it writes zero-row files that hold the columns."""
    condition = " and ".join(f"{name} = {literal(value)}" for name, value in where.items()) if where else "false"
    target.mkdir()
    files = {}
    with _connect(folder) as connection:
        for table in tables:
            path = target / f"{table}.parquet"
            copy = f"copy (from {table} where {condition}) to {literal(path)} ({PARQUET_OPTIONS})"
            if connection.execute(copy).fetchall()[0][0] or where is None:
                files[table] = path
    return files
