"""Readings that several figures share. Each returns a function from rows to one sentence."""

from collections.abc import Callable

from semlake.analysis.report.rows import Rows, defined, highest, lowest, where
from semlake.analysis.report.wording import PARADIGMS, count, describe, number

Reading = Callable[[Rows], str]


def behaviour_first(rows: Rows) -> Rows:
    """The rows about behaviour, which is what the study asks about, or all if there are none."""
    return [
        row for row in rows if "paradigm" in row or row.get("reference") in PARADIGMS or row.get("condition")
    ] or rows


def _about(subject: str, chosen: Rows, rows: Rows) -> str:
    """Says so when the figure also shows other references, which may lie higher."""
    if len(chosen) == len(rows):
        return subject
    return f"For behaviour, {subject[0].lower()}{subject[1:]}"


def span(subject: str, value: str, *columns: str, write: Callable[[float], str] = number, **only: object) -> Reading:
    """From the lowest value to the highest, each named by `columns`."""

    def read(rows: Rows) -> str:
        usable = defined(where(rows, **only), value)
        if not (chosen := behaviour_first(usable)):
            return f"{subject} is undefined."
        about = _about(subject, chosen, usable)
        low, high = (
            f"{write(row[value])} for {describe(row, rows, *columns)}"
            for row in (lowest(chosen, value), highest(chosen, value))
        )
        if len(chosen) == 1:
            return f"{about} is {high}."
        if len({write(row[value]) for row in chosen}) == 1:
            return f"{about} is {write(chosen[0][value])} throughout."
        return f"{about} runs from {low} to {high}."

    return read


def peak(subject: str, value: str, at: str, *columns: str) -> Reading:
    """The highest value and where it lies. `at` is a format string over that row."""

    def read(rows: Rows) -> str:
        chosen = behaviour_first(rows)
        best, about = highest(chosen, value), _about(subject, chosen, rows)
        place = f"{at.format_map(best)}, for {describe(best, rows, *columns)}"
        return f"{about} peaks at {number(best[value])} {place}."

    return read


def interval_verdicts(rows: Rows, value: str) -> str:
    """How many intervals lie above, below and across zero."""
    known = defined(rows, f"{value}_low")
    if not known:
        return "no interval is defined"
    above = sum(row[f"{value}_low"] > 0 for row in known)
    below = sum(row[f"{value}_high"] < 0 for row in known)
    return f"the 95% interval is above zero in {above} of {count(len(known), 'case')}" + (
        f", and below it in {below}" if below else ""
    )
