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
    query: Annotated[str, Argument(help="In DuckDB's SQL. `semlake tables` lists the tables.")],
    lake: LakeOption = None,
    format: Annotated[Literal["table", "csv", "json"], Option(help="`json` is one array of objects.")] = "table",
) -> None:
    """Query the tables."""
    import duckdb

    from semlake.api import open_catalog
    from semlake.cli.output import print_table
    from semlake.functions import udf_cause
    from semlake.lake.export import printable, to_csv, to_json

    catalog = open_catalog(store := open_store(lake), _warn_once())
    try:
        relation = catalog.sql(query)
        if relation is None:  # a statement with no result, such as COPY
            return
        rows = printable(relation.limit(MOST_TABLE_ROWS + 1) if format == "table" else relation)
    except duckdb.Error as error:
        if isinstance(error, duckdb.IOException):
            store.removals.check_all()
        raise SemlakeError(udf_cause(error)) from None
    if format != "table":
        print(to_csv(rows) if format == "csv" else to_json(rows) + "\n", end="")
        return
    print_table(rows[:MOST_TABLE_ROWS])
    if len(rows) > MOST_TABLE_ROWS:
        print(f"These are the first {MOST_TABLE_ROWS:,} rows. --format csv gives all.", file=sys.stderr)


@app.command()
def tables(
    table: Annotated[str | None, Argument(help="Show this table's columns.")] = None, lake: LakeOption = None
) -> None:
    """Show the tables that have rows, or one table's columns, with their meanings."""
    import pyarrow as pa

    from semlake.api import open_catalog
    from semlake.cli.output import cell, print_table
    from semlake.lake.descriptions import of_columns
    from semlake.lake.sql import quoted

    catalog = open_catalog(open_store(lake), lambda _: None)
    if table is None:
        sizes = {name: n for name in catalog.tables if (n := catalog.n_rows(name))}
        meanings = [catalog.meanings[name][0] for name in sizes]
        print_table(pa.table({"table": list(sizes), "rows": list(sizes.values()), "one row is": meanings}))
        return
    if (name := table.lower()) not in catalog.tables:
        raise catalog.unknown(table)
    relation, meaning = catalog.sql(f"from {quoted(name)}"), catalog.meanings[name]
    meanings = [text or "" for text in of_columns(name, meaning, relation.columns).values()]
    print(cell(f"{name}: {meaning[0]}" if meaning[0] else name), end="\n\n")
    print_table(pa.table({"column": relation.columns, "type": list(map(str, relation.types)), "meaning": meanings}))


@app.command()
def methods(name: NameArgument, lake: LakeOption = None) -> None:
    """Print a methods section in Markdown, from what was really run."""
    from semlake.flows.methods import write_methods
    from semlake.lake.contents import Contents

    with (store := open_store(lake)).removals.guarding(name):
        methods = write_methods(Contents.load(store, name))
    print(methods, end="")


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
    warn = _warn_once()
    print_table(open_store(lake).despite_removals(lambda store: open_catalog(store, warn).sql(query).to_arrow_table()))


def _warn_once() -> Callable[[str], None]:
    return cache(lambda message: print(f"Warning: {message}", file=sys.stderr))
