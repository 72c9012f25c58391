"""The commands that look at a lake."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Annotated, Literal

from typer import Argument, Option, Typer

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

    from semlake.api import open_catalog
    from semlake.cli.output import print_table
    from semlake.lake.export import to_csv, to_json

    tables = open_catalog(open_store(lake), _warn_once())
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
    from semlake.flows.tables.build import build_lake
    from semlake.lake.sql import Snapshot

    store = open_store(lake)
    store.study(name)
    build_lake(store, [name])
    for title, rows in audit(Snapshot(store), name):
        print_table(rows, title)


@app.command()
def methods(name: NameArgument, lake: LakeOption = None) -> None:
    """Print a methods section in Markdown, from what was really run."""
    from semlake.flows.methods import write_methods
    from semlake.lake.contents import Contents

    print(write_methods(Contents.load(open_store(lake), name)), end="")


@app.command("list")
def list_studies(lake: LakeOption = None) -> None:
    """Show the lake's studies: what each holds, its size, and whether its results are complete and current."""
    from semlake.api import open_catalog
    from semlake.cli.output import print_table

    query = """
        select study, list_aggr(models, 'string_agg', ', ') as models,
            list_aggr(paradigms || strategies || "references", 'string_agg', ', ') as contents,
            format_bytes(n_bytes) as size,
            case
                when is_current then if(is_complete, 'current', 'incomplete')
                else if(is_complete, '', 'incomplete, and ') || 'out of date: ' || reason
            end as results
        from studies order by study"""
    print_table(open_catalog(open_store(lake), _warn_once()).sql(query).to_arrow_table())


def _warn_once() -> Callable[[str], None]:
    return cache(lambda message: print(f"Warning: {message}", file=sys.stderr))
