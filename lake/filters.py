"""Finds in DuckDB's own parse of a query which studies' rows of a table can reach the result.

A table is tied to some studies only where dropping its other rows beforehand provably changes nothing: the `where` of
the `select` that reads it demands `study = ...` or `study in (...)`. In every other case the whole table is read.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import duckdb

from semlake.lake.sealed import Document

PLAIN_TABLE = {"type", "table_name", "qualified_name", "alias", "query_location", "query_location_length"}
"""A table with any other property, such as a sample or renamed columns, is read whole."""
HIDE_THEIR_TABLES = ("query", "query_table", "json_execute_serialized_sql")


class Mention(NamedTuple):
    """It is one place at which a query reads a table."""

    table: str
    alias: str
    span: slice
    """The table and its alias take these bytes of the query."""
    studies: frozenset[str] | None
    """It is None if any study's rows may matter."""


def mentions(
    connection: duckdb.DuckDBPyConnection, query: str, parameters: object, has_study: Callable[[str], bool]
) -> list[Mention] | None:
    """Returns None unless it is one `select` that shows all its tables."""
    serialize = "select json_serialize_sql(?, skip_null := true, skip_empty := true)"
    try:
        parsed = json.loads(connection.execute(serialize, [query]).fetchall()[0][0])
        nodes = list(_nodes(parsed))
    except RecursionError:
        return None
    if len(parsed.get("statements", ())) != 1 or any(_hides_tables(node) for node, _ in nodes):
        return None
    own_names = {each["key"].lower() for node, _ in nodes for each in node.get("cte_map", {}).get("map", ())}

    def is_by_study(table: Document) -> bool:
        is_plain = table["type"] == "BASE_TABLE" and table.keys() <= PLAIN_TABLE
        name = table.get("table_name", "").lower()
        return is_plain and name not in own_names and _is_spelled_plainly(query, table) and has_study(name)

    tied: dict[int, frozenset[str]] = {}
    for node, is_in_name in nodes:
        if node.get("type") == "SELECT_NODE" and "where_clause" in node and "sample" not in node and not is_in_name:
            for qualifier, studies in _demands(node["where_clause"], parameters):
                for table in filter(is_by_study, _bound_by(node["from_table"], qualifier, is_by_study)):
                    tied[id(table)] = tied.get(id(table), studies) & studies
    tables = (node for node, _ in nodes if node.get("type") == "BASE_TABLE")
    return [Mention(each["table_name"].lower(), _alias(each), _span(each), tied.get(id(each))) for each in tables]


def _nodes(node: Any, is_in_name: bool = False) -> Iterator[tuple[Document, bool]]:
    """Yields each part of the parse, and whether its text may become the name of a column of the result."""
    if isinstance(node, list):
        for each in node:
            yield from _nodes(each, is_in_name)
    elif isinstance(node, dict):
        yield node, is_in_name
        is_in_name |= node.get("type") in ("PIVOT", "TABLE_FUNCTION")
        for key, child in node.items():
            for each in child if key == "select_list" else [child]:
                yield from _nodes(each, is_in_name or (key == "select_list" and "alias" not in each))


def _hides_tables(node: Document) -> bool:
    is_show = node.get("type") == "SHOW_REF" and "query" not in node
    return is_show or str(node.get("function_name")).lower() in HIDE_THEIR_TABLES


def _demands(condition: Document, parameters: object) -> Iterator[tuple[str | None, frozenset[str]]]:
    """Yields each set of names that `study` must be in for the condition to hold, after the column's qualifier."""
    if condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _demands(child, parameters)
    readings = []
    if condition["type"] == "COMPARE_EQUAL":
        readings = [(condition["left"], condition["right"]), (condition["right"], condition["left"])]
    if condition["type"] == "COMPARE_IN":
        readings = [condition["children"]]
    for column, *values in readings:
        names, texts = [name.lower() for name in column.get("column_names", ())], [_text(v, parameters) for v in values]
        if column["type"] == "COLUMN_REF" and names[-1] == "study" and len(names) <= 2 and None not in texts:
            yield (names[0] if len(names) == 2 else None), frozenset(map(str, texts))


def _text(value: Document, parameters: Any) -> str | None:
    """Returns a constant or a parameter only if it is text, since the number 1 would also equal the study '01'."""
    if value["type"] == "VALUE_CONSTANT" and value.get("literal", {}).get("kind") == "STRING":
        return value["literal"].get("text", "")
    if isinstance(parameters, list | tuple):
        parameters = {str(place): each for place, each in enumerate(parameters, 1)}
    if value["type"] != "VALUE_PARAMETER" or not isinstance(parameters, dict):
        return None
    given = [each for name, each in parameters.items() if str(name).lower() == value["identifier"].lower()]
    return given[0] if len(given) == 1 and isinstance(given[0], str) else None


def _bound_by(source: Document, qualifier: str | None, is_by_study: Callable[[Document], bool]) -> list[Document]:
    """Returns the tables of a `from` clause whose rows must have the study that `qualifier.study` has."""
    tables, on_study, pending = [], set(), [source]
    while pending:
        if (part := pending.pop())["type"] != "JOIN":
            tables.append(part)
            continue
        is_plain = part["join_type"] in ("INNER", "LEFT") and part["ref_type"] in ("REGULAR", "CROSS")
        if not is_plain or "alias" in part or "sample" in part:
            return []
        on_study.add("study" in (name.lower() for name in part.get("using_columns", ())))
        pending += part["left"], part["right"]
    named = [table for table in tables if qualifier in (None, _alias(table).lower())]
    if qualifier is not None and len(named) != 1:
        return []
    if on_study == {True} and all(map(is_by_study, tables)):
        return tables
    # With no join on it, a bare `study` is the column of the only table that has one, or else an error.
    return named if qualifier is not None or True not in on_study else []


def _alias(table: Document) -> str:
    return table.get("alias") or table.get("table_name", "")


def _span(table: Document) -> slice:
    return slice(start := table.get("query_location", 0), start + table.get("query_location_length", 0))


def _is_spelled_plainly(query: str, table: Document) -> bool:
    """It rules out a table in a schema, and any query in which DuckDB counts the bytes otherwise."""
    name, alias = (f'(?:{re.escape(word)}|"{re.escape(word)}")' for word in (table["table_name"], _alias(table)))
    text = query.encode()[_span(table)].decode(errors="replace")
    return re.fullmatch(name + (rf"\s+(?:as\s+)?{alias}" if "alias" in table else ""), text, re.IGNORECASE) is not None
