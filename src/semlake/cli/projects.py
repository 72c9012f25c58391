"""The commands for a user's own dbt project."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from semlake.cli.options import LakeOption, open_store

app = Typer(help="Make tables of your own from the lake's, with dbt.", no_args_is_help=True)
Folder = Annotated[
    Path, Argument(metavar="DIR", help="The project's folder.", callback=lambda path: Path(path).expanduser())
]


@app.command()
def init(folder: Folder, lake: LakeOption = None) -> None:
    """Start a dbt project whose sources are the lake's tables."""
    from semlake.flows.tables import own_project

    own_project.init(folder)
    print(f"Put your models in {folder / 'models'}, then run `semlake dbt build {shlex.quote(str(folder))}`.")


@app.command()
def build(folder: Folder, lake: LakeOption = None) -> None:
    """Build and test the project's models, and publish them in the lake."""
    from semlake.flows.tables import own_project
    from semlake.flows.tables.build import build_lake

    build_lake(store := open_store(lake))
    print(f"`semlake sql` now has: {', '.join(own_project.build(store, folder)) or 'nothing new'}.")
