"""Fills the slots of a sentence from a row, in the report's own way of writing numbers and names.

{r}, {r:.3f}, {share:.0%}    0.41, 0.412, 41%, or "undefined" for null
{r_interval}                 " (95% interval 0.36 to 0.46)", or nothing if the row has none
{p_value}                    p = 0.010
{n:word}                     1 word, 2 words
{paradigm}                   forced choice, or a study's own “odd” in quotes; a list is written as "a, b and c"
{paradigm+condition+model}   the first, and then in brackets those that tell the row from its peers
"""

import re

from semlake.analysis.report.rows import Row, Rows
from semlake.analysis.report.wording import PARADIGMS, UNDEFINED, count, describe, listing, name, p_value


def say(sentence: str, row: Row, peers: Rows = ()) -> str:
    """Values are never searched for slots, so a user's text belongs in the row and not in the sentence."""

    def fill(slot: re.Match[str]) -> str:
        is_bare_task = slot[1].partition("+")[0] == "paradigm" and not sentence[: slot.start()].endswith("“")
        return _fill(slot[1], slot[2], row | {"paradigm": _quoted(row["paradigm"])} if is_bare_task else row, peers)

    return re.sub(r"\{([\w+]+):?([^{}]*)\}", fill, sentence)


def _quoted(task: str | list | None) -> str | list | None:
    if isinstance(task, list):
        return list(map(_quoted, task))
    return task if task is None or task in PARADIGMS else f"“{task}”"


def _fill(column: str, form: str, row: Row, peers: Rows) -> str:
    if "+" in column:
        return describe(row, peers, column)
    if (estimate := column.removesuffix("_interval")) != column:
        low, high = (_fill(f"{estimate}_{end}", form, row, peers) for end in ("low", "high"))
        return "" if low == UNDEFINED else f" (95% interval {low} to {high})"
    value = row[column]
    if column == "p_value":
        return p_value(value)
    if value is None:
        return UNDEFINED
    if isinstance(value, list):
        return listing([name(column, each) for each in value])
    if isinstance(value, str | bool):
        return name(column, value)
    if form[:2].isalpha() and form[1:]:
        return count(int(value), form)
    form = form or ("," if isinstance(value, int) else ".2f")
    return format(value, form.replace(".", "z.")).replace("-", "−")
