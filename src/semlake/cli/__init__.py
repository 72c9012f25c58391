"""The command line. Each command imports what it needs, so that `--help` and `sql` start at once."""

import errno
import logging
import sys

import typer

from semlake.cli import imports, queries, studies
from semlake.lake.errors import SemlakeError

app = typer.Typer(
    help="A data lake for studying what language models represent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(studies.app)
app.add_typer(queries.app)
app.add_typer(imports.app, name="import")


def main() -> None:
    logger = logging.getLogger("semlake")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    try:
        app(prog_name="semlake")
    except SemlakeError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("Error: the disk is full. Nothing is lost: free some space and repeat the command.")
        sys.exit(f"Error: {error}")
