"""The collector's judge: dbt's own macro, rendered and run on a batch of attempts."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from semlake.flows.tables.reading import Reading
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.sql import connect

DBT_PROJECT = Path(__file__).parents[2] / "dbt"
BY_DEFAULT = Reading()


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
    """Returns the `words` that each attempt has under `reading`, and its `failure` if it is not compliant."""
    with connect(threads=1) as connection:
        for name in ("answer_kind", "scale_low", "scale_high"):
            value = pa.scalar(paradigm.get(name), DESIGN["paradigms"].field(name).type)
            attempts = attempts.append_column(name, pa.repeat(value, len(attempts)))
        connection.register("batch", attempts.append_column("place", pa.array(np.arange(len(attempts)))))
        read = reading_sql("(select *, $prompt::varchar as prompt from batch)", rules)
        query = f"select {reading}_words as words, {reading}_failure as failure from ({read}) order by place"
        # Binding the rules takes longer than running them, and a relation would be bound twice.
        connection.execute(f"create table judged as {query}", {"prompt": prompt})
        return connection.table("judged").to_arrow_table()
