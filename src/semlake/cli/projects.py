"""The commands for a user's own dbt project, and for running dbt on semlake's."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from semlake.cli.options import LakeOption, NameArgument, open_store

app = Typer(help="Make tables of your own with dbt, or run dbt on semlake's own project.", no_args_is_help=True)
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

    print(f"`semlake sql` now has: {', '.join(own_project.build(open_store(lake), folder)) or 'nothing new'}.")


@app.command()
def remove(
    project: Annotated[str, Argument(help="The project's folder, its name, or one of its tables.")],
    lake: LakeOption = None,
) -> None:
    """Take all of a project's tables out of the lake. Its folder stays as it is."""
    from semlake.flows.tables import own_project

    print(f"The lake no longer has: {', '.join(own_project.remove(open_store(lake), project)) or 'that project'}.")


@app.command()
def prepare(name: NameArgument, folder: Folder, lake: LakeOption = None) -> None:
    """Set up semlake's own dbt project on a copy of a study's raw data, for plain dbt. The lake is only read.

    DIR is a new folder, one that this command made before, or dbt/ in a checkout of semlake.
    """
    from semlake.flows.tables import plain_dbt
    from semlake.lake.contents import Contents

    plain_dbt.prepare(Contents.load(open_store(lake), name), folder)
    print(f"Now run `dbt build`, `dbt test` or `dbt docs generate` in {folder}.")
