"""Where repair supplies much of the data, a headline is also given under the strict reading."""

from typing import NamedTuple

from semlake.analysis.report.rows import Columns, Rows, defined, key_of, mean
from semlake.analysis.report.slots import say
from semlake.analysis.report.wording import UNDEFINED

MUCH = 0.1
"""Repair supplies much of a series from this share of its counted responses on."""
REPAIRED = f"""
    select model, paradigm, condition, sum(n) / usable as share
    from repairs join usable_associations using (study, model, paradigm, condition, reading)
    where study = $study and is_counted and outcome = 'repaired'
    group by model, paradigm, condition, usable having share >= {MUCH}
    order by all"""
SERIES = "model+paradigm+condition"
_VALUES = {"r": "r = {r}", "rho": "rho = {rho}", "p_value": "{p_value}"}
_VALUES |= {share: f"{{{share}:.1%}}" for share in ("accuracy", "agreement")}


class Strictly(NamedTuple):
    """Both texts are empty where repair supplied little."""

    sentence: str = ""
    """It follows the headline."""
    note: str = ""
    """It follows the value in the opening table."""


def strictly(rows: Rows, value: str, repaired: Rows, *series: Columns) -> Strictly:
    """The headline is the mean of `value` in `rows`. Each of `series` has the columns that name answers behind it."""
    behind = {key_of(row, columns) for row in rows for columns in series or [SERIES]}
    if not (much := [row for row in repaired if key_of(row, SERIES) in behind]):
        return Strictly()
    known = defined(rows, f"strict_{value}")
    counted, strict = (
        say(_VALUES[value], {value: mean(known, column)}) if known else "" for column in (value, f"strict_{value}")
    )
    n_lost = len(rows) - len(known)
    outcome = (
        "leaves too few to compute this"
        if not known
        else f"leaves too few in {n_lost} of {len(rows)} cases, and in the rest gives {strict} in place of {counted}"
        if n_lost
        else f"gives {strict}"
    )
    most = max(much, key=lambda row: row["share"])
    up_to = "up to " if len(behind) > 1 else ""
    supplied = say(f" Repair supplied {up_to}{{share:.0%}} of the responses in {{paradigm+condition}}", most, repaired)
    return Strictly(f"{supplied}, and the strict reading {outcome}.", f" (strictly, {UNDEFINED if n_lost else strict})")
