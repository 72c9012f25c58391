"""The command that shares a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from semlake.cli.options import LakeOption, NameArgument, open_store

if TYPE_CHECKING:
    from semlake.lake.store import Store

app = Typer()


@app.command()
def export(
    name: NameArgument,
    to: Annotated[
        str,
        Argument(metavar="TO", help="A new FILE.duckdb, a new folder or s3://bucket/prefix, or a lake to add it to."),
    ],
    lake: LakeOption = None,
    identified: Annotated[
        bool, Option("--identified", help="Keep participants' ids and other columns, and this machine's paths.")
    ] = False,
) -> None:
    """Copy one study's tables into a DuckDB file, or all of it into another lake. Participants are made anonymous."""
    from semlake.api import result_schemas
    from semlake.flows.tables.build import build_lake
    from semlake.lake.database import export_database
    from semlake.lake.errors import SemlakeError

    if not to:
        raise SemlakeError("Give the file, folder or bucket to export to.")
    store, ending = open_store(lake), "" if Path(to).expanduser().is_dir() else Path(to).suffix.lower()
    if ending in (".db", ".ddb", ".sqlite", ".csv", ".parquet"):
        raise SemlakeError(f"{to} would become a folder. For a single file, give a name that ends in .duckdb.")
    if ending == ".duckdb":
        with store.removals.guarding(name):
            notes = export_database(store, name, to, result_schemas, lambda: build_lake(store, [name]), identified)
        print(f"{to} now has the tables of the study {name}.")
    else:
        notes = _to_lake(store, name, target := open_store(to), identified)
        print(f"The lake {target.address} now has the study {name}.")
    privacy = "Any participants' ids are replaced, and their other columns are left out, as are this machine's paths."
    print("It has any participants' ids and other columns as they were imported." if identified else privacy)
    for note in notes:
        print(note)


def _to_lake(store: "Store", name: str, target: "Store", is_identified: bool) -> list[str]:
    from semlake.flows.results import is_current, report
    from semlake.flows.tables.build import build_lake
    from semlake.lake.anonymity import participants
    from semlake.lake.contents import Contents
    from semlake.lake.transfer import export_study

    # Tables that an earlier release built may have ids in other columns.
    with store.removals.guarding(name):
        if not is_identified and participants(Contents.load(store, name)):
            build_lake(store, [name])
    notes = export_study(store, name, target, is_identified)
    # A report can name paths, so where the copy differs from the study, it is written anew.
    if is_current(store, name, "report") and is_current(target, name, "results"):
        report(target, name)
    return notes
