"""The collector's judge: dbt's own macro, rendered and run on a batch of attempts."""

from functools import cache
from pathlib import Path

import jinja2
import numpy as np
import pyarrow as pa

from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.sql import connect

DBT_PROJECT = Path(__file__).parents[2] / "dbt"
MACRO_FILES = ("read_answers.sql", "strict_reading.sql", "repaired_reading.sql", "open_reading.sql")


@cache
def reading_sql(relation: str, *, shortcut: bool = True) -> str:
    macros = "".join((DBT_PROJECT / "macros" / name).read_text(encoding="utf-8") for name in MACRO_FILES)
    template = jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(macros)
    return str(template.module.read_answers(relation, shortcut))  # type: ignore[attr-defined]


def judge(attempts: pa.Table, paradigm: Document, reading: str) -> np.ndarray:
    """Whether each attempt is compliant under `reading`. `paradigm` is its row of `paradigms`."""
    with connect(threads=1) as connection:
        for name in ("answer_kind", "scale_low", "scale_high"):
            value = pa.scalar(paradigm.get(name), DESIGN["paradigms"].field(name).type)
            attempts = attempts.append_column(name, pa.repeat(value, len(attempts)))
        connection.register("batch", attempts.append_column("place", pa.array(np.arange(len(attempts)))))
        query = f"select {reading}_failure is null as ok from ({reading_sql('batch')}) order by place"
        return np.asarray(connection.sql(query).fetchnumpy()["ok"])
