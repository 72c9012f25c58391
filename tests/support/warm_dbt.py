"""Real dbt without its start-up, which is two thirds of a small build.

Each run is forked from a process that has imported dbt and parsed our project. Commands that a test starts in a
process of their own still start dbt as users do.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def warm_process(project, folder, variables):
    """Yields what stands in for `dbt.Process`."""
    paths = [f"--project-dir={project}", f"--profiles-dir={project}", f"--target-path={folder}", f"--log-path={folder}"]
    # The static parser's threads would be missing in a fork, which would then wait for them for ever.
    parse = ["parse", "--quiet", "--no-static-parser", f"--vars={variables}", *paths]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _warm_up, [parse]) as parent:

        def run(cwd, arguments):
            if paths[0] in arguments:  # dbt parses anew if the variables or the files differ
                arguments += ["--partial-parse", f"--partial-parse-file-path={folder / 'partial_parse.msgpack'}"]
            return parent.submit(_fork, arguments, Path(cwd).absolute(), dict(os.environ)).result()

        yield lambda *_: SimpleNamespace(run=run, is_waiting=True, close=lambda: None)


def _warm_up(parse):
    from dbt.cli.main import dbtRunner

    gc.disable()
    for _ in ("write the parsed project", "read it"):
        assert dbtRunner().invoke(parse).success


def _fork(arguments, folder, environment):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        child = multiprocessing.get_context("fork").Process(target=_dbt, args=(arguments, folder, environment, outputs))
        child.start()
        child.join()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(path.read_text() for path in outputs))


def _dbt(arguments, folder, environment, outputs):
    from dbt.cli.main import cli

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["dbt", *arguments]
    cli()
