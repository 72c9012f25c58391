"""The command line. Each command imports what it needs, so that `--help` and `sql` start at once."""

import atexit
import errno
import gc
import logging
import signal
import sys
from typing import Annotated

import typer

from semlake.cli import audit, costs, drift, export, figures, imports, projects, queries, studies, trying, upkeep, view
from semlake.lake.errors import SemlakeError

app = typer.Typer(
    help="A data lake for studying what language models represent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(studies.app)
app.add_typer(trying.app)
app.add_typer(costs.app)
app.add_typer(queries.app)
app.add_typer(view.app)
app.add_typer(figures.app)
app.add_typer(audit.app)
app.add_typer(drift.app)
app.add_typer(upkeep.app)
app.add_typer(export.app)
app.add_typer(projects.app, name="dbt")
app.add_typer(imports.app, name="import")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"semlake {version('semlake')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # A cluster ends a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    atexit.register(gc.freeze)  # collecting the objects of torch and transformers at exit takes two seconds
    gc.set_threshold(50_000)  # by default, they are also searched for garbage again and again while they are imported
    logger = logging.getLogger("semlake")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    try:
        app(prog_name="semlake")
    except SemlakeError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit(
            "Error: the machine ran out of memory. Nothing is lost. For an analysis, set max_words under [analysis]."
        )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("Error: the disk is full. Nothing is lost: free some space and repeat the command.")
        sys.exit(f"Error: {error}")
