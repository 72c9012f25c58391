"""The collector's judge: dbt's own macro, rendered and run on a batch of attempts."""

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import duckdb
import jinja2
import numpy as np
import pyarrow as pa

from semlake.flows.tables.reading import Reading
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.sql import connect, quoted

DBT_PROJECT = Path(__file__).parents[2] / "dbt"
BY_DEFAULT = Reading()
MOST_ROWS_AS_PARAMETER = 2000
_one_at_a_time = threading.Lock()


@cache
def reading_sql(relation: str, rules: Reading = BY_DEFAULT, *, shortcut: bool = True) -> str:
    """Returns the query that reads the answers of `relation`, whose column `prompt` has their templates."""
    macros = "".join(path.read_text(encoding="utf-8") for path in DBT_PROJECT.glob("macros/reading/*.sql"))
    template = jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(macros, {"var": rules.variables.get})
    module: Any = template.module
    return str(
        module.read_answers(f"(select * replace ({module.as_wording('prompt')} as prompt) from {relation})", shortcut)
    )


def judge(
    attempts: pa.Table, paradigm: Document, reading: str, rules: Reading = BY_DEFAULT, prompt: str = ""
) -> np.ndarray:
    """Says whether each attempt is compliant under `reading`. `paradigm` is its row of `paradigms`."""
    return readings(attempts, paradigm, reading, rules, prompt)["failure"].is_null().to_numpy()


def readings(attempts: pa.Table, paradigm: Document, reading: str, rules: Reading, prompt: str) -> pa.Table:
    """Returns the usable `words` that each attempt has under `reading`, and its `failure` if it is not compliant."""
    shared = {
        name: pa.scalar(paradigm.get(name), DESIGN["paradigms"].field(name).type)
        for name in ("answer_kind", "scale_low", "scale_high")
    }
    for name, value in (shared | {"prompt": pa.scalar(prompt)}).items():
        attempts = attempts.append_column(name, pa.repeat(value, len(attempts)))
    usable = f"list_filter({reading}_words, lambda word, place: {reading}_rejections[place] is null)"
    return read_rows(attempts, f"{usable} as words, {reading}_failure as failure", reading_sql("answers", rules))


def read_rows(answers: pa.Table, columns: str, rules_sql: str) -> pa.Table:
    """Returns these columns of a query that reads `answers`, in the order of its rows.

    Binding the rules takes several times as long as running them on a small batch. DuckDB keeps a statement's plan
    only if it reads no table, so such a batch goes in as a parameter.
    """
    batch = answers.append_column("place", pa.array(np.arange(len(answers))))
    query = f"select {columns} from ({rules_sql}) order by place"
    if not 0 < len(batch) <= MOST_ROWS_AS_PARAMETER:
        with connect(threads=1) as connection:
            connection.register("answers", batch)
            connection.execute(f"create table judged as {query}")  # a relation would be bound twice
            return connection.table("judged").to_arrow_table()
    with _one_at_a_time:
        connection = _prepared(query, batch.schema)
        connection.register("batch", batch)
        connection.execute("set variable batch = (select list(batch) from batch)")
        return connection.sql("execute rules(getvariable('batch'))").to_arrow_table()


@lru_cache(maxsize=8)
def _prepared(query: str, schema: pa.Schema) -> duckdb.DuckDBPyConnection:
    connection = connect(threads=1)
    types = connection.from_arrow(schema.empty_table()).types
    fields = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(schema.names, types, strict=True))
    answers = f"select unnest(answer) from (select unnest($1::struct({fields})[]) as answer)"
    connection.execute(f"prepare rules as with answers as ({answers}) {query}")
    return connection
