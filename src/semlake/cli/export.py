"""The command that shares a study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from semlake.cli.options import LakeOption, NameArgument, open_store

app = Typer()


@app.command()
def export(
    name: NameArgument,
    to: Annotated[
        str,
        Argument(metavar="TO", help="A new FILE.duckdb, a new folder or s3://bucket/prefix, or a lake to add it to."),
    ],
    lake: LakeOption = None,
) -> None:
    """Copy one study's tables into a DuckDB file, or all of the study into a lake of its own or another lake."""
    from semlake.lake.errors import SemlakeError
    from semlake.lake.transfer import export_study

    if not to:
        raise SemlakeError("Give the file, folder or bucket to export to.")
    if to.lower().endswith((".db", ".ddb", ".sqlite", ".csv", ".parquet")) and not Path(to).expanduser().is_dir():
        raise SemlakeError(f"{to} would become a folder. For a single file, give a name that ends in .duckdb.")
    if to.lower().endswith(".duckdb") and not Path(to).expanduser().is_dir():
        from semlake.api import result_schemas
        from semlake.flows.tables.build import build_lake
        from semlake.lake.database import export_database

        store = open_store(lake)
        notes = export_database(store, name, to, result_schemas, lambda: build_lake(store, [name]))
        print(f"{to} now has the tables of the study {name}.", *notes, sep="\n")
        return
    target = open_store(to)
    export_study(open_store(lake), name, target)
    print(f"The lake {target.address} now has the study {name}.")
