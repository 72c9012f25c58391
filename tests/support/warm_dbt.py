"""Real dbt without its start-up, which is two thirds of a small build.

Each run is forked from a process that has imported dbt and parsed our project, and what it built from the very same
rows is built only once. Commands that a test starts in a process of their own still start dbt as users do.
"""

import gc
import marshal
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import duckdb
import jinja2


@contextmanager
def warm_process(project, database, folder):
    """Yields what stands in for `dbt.Process`. `folder` keeps the built databases, and workers may share it."""
    ours = f"--project-dir={project}"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as parent:

        def build(cwd, arguments):
            return parent.submit(
                _fork, arguments, cwd, dict(os.environ), folder, project if ours in arguments else None
            ).result()

        def run(cwd, arguments):
            cwd = Path(cwd).absolute()
            if ours not in arguments:
                return build(cwd, arguments)
            kept = folder / _digest(cwd / database, [each for each in arguments if "-path=" not in each])
            if kept.exists():
                shutil.copy(kept, cwd / database)
                return subprocess.CompletedProcess(arguments, 0, "", "")
            if not (done := build(cwd, arguments)).returncode:
                duckdb.connect(cwd / database).close()  # which takes in its write-ahead log
                shutil.copy(cwd / database, folder / uuid.uuid4().hex).rename(kept)
            return done

        yield lambda *_: SimpleNamespace(run=run, is_waiting=True, close=lambda: None)


def _digest(database, arguments):
    """Stands for the arguments, and for the definition and the rows of each source."""
    defined = """select table_name, sql from duckdb_tables() where schema_name = 'raw'
        union all select view_name, sql from duckdb_views() where schema_name = 'raw' order by all"""
    with duckdb.connect(database, read_only=True) as connection:
        sources = connection.execute(defined).fetchall()
        rows = (
            f"(select md5(string_agg(md5(t::varchar) order by t::varchar)) from raw.{name} t)" for name, _ in sources
        )
        found = connection.execute(f"select {', '.join(rows)}").fetchall()
    return sha256(repr((arguments, sources, found)).encode()).hexdigest()


@cache
def _manifest(project):
    from dbt.cli.main import dbtRunner

    with tempfile.TemporaryDirectory() as folder:
        paths = [
            f"--project-dir={project}",
            f"--profiles-dir={project}",
            f"--target-path={folder}",
            f"--log-path={folder}",
        ]
        # The static parser's threads would be missing in a fork, which would then wait for them for ever.
        parse = ["parse", "--quiet", "--no-static-parser", "--no-write-json", "--log-level-file=none"]
        parsed = dbtRunner().invoke([*parse, *paths])
    assert parsed.success
    return parsed.result


def _fork(arguments, folder, environment, kept, project):
    gc.disable()
    from dbt.cli.main import dbtRunner

    runner = dbtRunner(project and _manifest(project))
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        given = (runner, arguments, folder, environment, kept, outputs)
        child = multiprocessing.get_context("fork").Process(target=_dbt, args=given)
        child.start()
        child.join()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(path.read_text() for path in outputs))


def _dbt(runner, arguments, folder, environment, kept, outputs):
    _keep_templates(kept)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    done = runner.invoke(arguments)
    sys.exit(0 if done.success else str(done.exception))


def _keep_templates(folder):
    """Each fork would compile the same templates again."""
    plain = jinja2.Environment.compile

    def compile_once(environment, source):
        kept = folder / sha256(f"{type(environment)}{source}".encode()).hexdigest()
        if not kept.exists():
            (new := folder / uuid.uuid4().hex).write_bytes(marshal.dumps(plain(environment, source)))
            new.rename(kept)
        return marshal.loads(kept.read_bytes())

    jinja2.Environment.compile = compile_once
