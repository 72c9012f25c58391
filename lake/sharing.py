"""What both kinds of export hold beside semlake's own tables: the user's dbt tables, and a README."""

import shlex
from collections.abc import Sequence
from importlib import metadata

from semlake.lake.anonymity import COLUMNS_WITH_PATHS, Anonymity
from semlake.lake.catalog import Catalog
from semlake.lake.contents import Contents

HEADING = """\
# Studies of what language models represent

These data were exported by semlake, which compares the behaviour of language models with their hidden states.
"""
_IN_A_LAKE = """\
With semlake installed, run these commands in this folder. They list the tables with their meanings, query one, and
print how the study was run. `manifest.json` names the Parquet files of each table, for any other program.

    semlake tables --lake .
    semlake sql "from models" --lake .
    semlake methods --lake . -- {name}
"""
_IN_A_FILE = """\
Each table and column has its meaning as a comment. The hidden states are not in this file.

    select table_name, comment from duckdb_tables();
    select column_name, comment from duckdb_columns() where table_name = 'counts';
"""


def own_tables(catalog: Catalog, study: str, anonymity: Anonymity | None) -> tuple[dict[str, str], list[str]]:
    """Returns the query for the study's rows of each of the user's tables, and sentences on those that are left out."""
    queries, notes = {}, []
    for table in catalog.projects:
        if "study" not in map(str.lower, catalog.connection.sql(catalog.rows(table)).columns):
            reason = "it has no column `study`"
        elif catalog.is_project_stale(table):
            reason = "it is out of date. Build its project again"
        elif anonymity and (read := _identifying(catalog, table, anonymity)):
            reason = f"it is made from {read}, which can identify people or this machine. --identified takes it along"
        else:
            queries[table] = catalog.own_rows(table, study)
            continue
        notes.append(f"Your table {table} is left out, because {reason}.")
    return queries, notes


def _identifying(catalog: Catalog, table: str, anonymity: Anonymity) -> str | None:
    """SQL can reshape an id at will, so a table is judged by what it was made from."""
    reads = catalog.projects[table]["notes"].get("reads", {}).get(table)
    if reads is None:
        return "tables that were not recorded"
    for source in sorted(set(reads) & set(catalog.tables)):
        if source in COLUMNS_WITH_PATHS:
            if anonymity.paths and source != "studies":
                return source
        elif anonymity.changes(source, catalog.connection.sql(catalog.rows(source)).columns):
            return source
    return None


def readme(study: Contents, anonymity: Anonymity | None, own: Sequence[str], is_lake: bool) -> str:
    """Returns the study's section, in Markdown."""
    shards = list(study.every())
    named = {"Models and groups of people": "model", "Tasks": "paradigm", "References": "reference"}
    named |= {"Kinds of hidden states": "strategy"} if is_lake else {}
    listed = {title: sorted({each.key[part] for each in shards if part in each.key}) for title, part in named.items()}
    listed["Tables from the authors' own dbt project"] = sorted(own)
    lacking = (row for row in study.completeness if not row["is_complete"])
    parts = {" ".join(filter(None, (row["model"], row["part"]))) or "texts" for row in lacking}
    listed["The study is incomplete. It lacks data for"] = sorted(parts)
    facts = "".join(f"- {title}: {', '.join(values)}.\n" for title, values in listed.items() if values)
    if anonymity is None:
        privacy = (
            "It was exported with `--identified`, so it may have participants' ids, their other columns, and paths."
        )
    elif anonymity.pseudonyms:
        privacy = (
            "Its participants' ids are replaced, and their other columns are left out. Their answers are as they gave "
            "them."
        )
    else:
        privacy = "It has no participants' ids."
    usage = _IN_A_LAKE.format(name=shlex.quote(study.name)) if is_lake else _IN_A_FILE
    made = f"semlake {metadata.version('semlake')} exported this study. {privacy}"
    return f"## {' '.join(study.name.split())}\n\n{made}\n\n{facts}\n{usage}"
