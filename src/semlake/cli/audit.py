"""The command that shows how a study's answers were read."""

from typer import Typer

from semlake.cli.options import LakeOption, NameArgument, open_store

app = Typer()


@app.command()
def audit(name: NameArgument, lake: LakeOption = None) -> None:
    """Show compliance, repairs, rejections and bias, with examples."""
    from semlake.analysis.audit import audit
    from semlake.cli.output import print_table
    from semlake.flows.tables.build import build_lake
    from semlake.lake.sql import Snapshot

    store = open_store(lake)
    store.study(name)
    build_lake(store, [name])
    for title, rows in audit(Snapshot(store), name):
        print_table(rows, title)
