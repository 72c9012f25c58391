"""The commands that look at a lake."""

import sys
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from semlake.cli.options import LakeOption, NameArgument, open_store
from semlake.lake.errors import SemlakeError

app = Typer()
MOST_TABLE_ROWS = 1000


@app.command()
def sql(
    query: Annotated[str, Argument(help="In DuckDB's SQL. `show tables` lists the tables.")],
    lake: LakeOption = None,
    format: Annotated[Literal["table", "csv", "json"], Option(help="`json` is one array of objects.")] = "table",
) -> None:
    """Query the tables."""
    import duckdb

    from semlake.cli.output import print_table
    from semlake.lake.export import to_csv, to_json
    from semlake.lake.sql import Snapshot

    tables = Snapshot(open_store(lake))
    try:
        relation = tables.sql(query)
        if relation is None:  # a statement with no result, such as COPY
            return
        rows = (relation.limit(MOST_TABLE_ROWS + 1) if format == "table" else relation).to_arrow_table()
    except duckdb.CatalogException as error:
        hint = "" if "trials" in tables.tables else " The trials' tables appear after `semlake build`."
        raise SemlakeError(f"{str(error).splitlines()[0]} The tables: {', '.join(tables.tables)}.{hint}") from None
    except duckdb.Error as error:
        raise SemlakeError(str(error)) from None
    if format != "table":
        print(to_csv(rows) if format == "csv" else to_json(rows) + "\n", end="")
        return
    print_table(rows[:MOST_TABLE_ROWS])
    if len(rows) > MOST_TABLE_ROWS:
        print(f"These are the first {MOST_TABLE_ROWS:,} rows. --format csv gives all.", file=sys.stderr)


@app.command()
def audit(name: NameArgument, lake: LakeOption = None) -> None:
    """Show compliance, repairs, rejections and bias, with examples."""
    from semlake.analysis.audit import audit
    from semlake.cli.output import print_table
    from semlake.flows.build import build
    from semlake.lake.sql import Snapshot

    store = open_store(lake)
    store.study(name)
    build(store, [name])
    for title, rows in audit(Snapshot(store), name):
        print_table(rows, title)


@app.command()
def verify(
    lake: LakeOption = None,
    repair: Annotated[bool, Option("--repair", help="Set damaged files aside, for the next run to redo.")] = False,
) -> None:
    """Check every file against its checksum."""
    from semlake.lake import verify

    store = open_store(lake)
    findings = verify.verify(store)
    for path, problem in findings.damage.items():
        print(f"{store.layout.relative(path)} {problem}")
    if not findings.damage:
        print(f"All {findings.n_files:,} files are sound.")
    elif repair:
        print(
            f"Set aside in {verify.repair(store, findings)}. Repeat `semlake run`, or the imports and `semlake build`."
        )
    else:
        print(
            "`semlake verify --repair` sets these aside, so that the next run redoes only them.",
            file=sys.stderr,
        )
        raise Exit(1)
