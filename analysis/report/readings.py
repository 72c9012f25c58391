"""A reading is the sentence above a figure or a table. These are the ones that several topics share."""

from collections.abc import Callable

from semlake.analysis.report.rows import Columns, Row, Rows, defined, group, highest, lowest, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.wording import PARADIGMS, is_significant

Reading = Callable[[Rows], str]


def about(pick: Callable[[Rows], Row], sentence: str) -> Reading:
    return lambda rows: say(sentence, pick(rows), rows)


def strongest(rows: Rows, value: str) -> Row:
    """Returns the highest of the rows that the gate found clear, or of all if it found none."""
    return highest(where(rows, is_clear=True) or rows, value)


def unless_clear(row: Row) -> str:
    """Returns the note for a value in the summary, where no verb says whether it is clear."""
    return "" if row["is_clear"] else " (not clear)"


def named(rows: Rows, label: str) -> Rows:
    """Gives each row the column `name`, which tells it from the others by a label with slots."""
    return [row | {"name": say(label, row, rows)} for row in rows]


def among(rows: Rows) -> str:
    """Returns the sentence that follows one about the strongest of several judged rows."""
    if not rows[1:]:
        return ""
    n_clear = len(where(rows, is_clear=True))
    which = {0: "the highest of", 1: "the only clear result in"}.get(
        n_clear, f"the highest of {n_clear} clear results in"
    )
    return f" That is {which} {len(rows):,} comparisons."


def by_model(rows: Rows, value: str, form: str = "") -> str:
    """Tells one model's value, or the range of several models' with who is at each end."""
    low, high = (say(f"{{{value}:{form}}}", pick(rows, value)) for pick in (lowest, highest))
    if low == high:
        return f"{low} for {rows[0]['model']}" if len(rows) == 1 else f"{low} for each of {len(rows)} models"
    ends = f"{low} for {lowest(rows, value)['model']} and {high} for {highest(rows, value)['model']}"
    return f"between {ends}" if rows[2:] else ends


def behaviour_first(rows: Rows) -> Rows:
    """Returns the rows about behaviour, which is what the study asks about, or all if there are none."""
    return [
        row for row in rows if "paradigm" in row or row.get("reference") in PARADIGMS or row.get("condition")
    ] or rows


def _scope(subject: str, chosen: Rows, rows: Rows) -> str:
    """Says so when the figure also shows other references, which may lie higher."""
    return subject if len(chosen) == len(rows) else f"For behaviour, {subject[0].lower()}{subject[1:]}"


def span(subject: str, value: str, named_by: Columns, form: str = "", **only: object) -> Reading:
    """Tells the lowest value and the highest."""

    def read(rows: Rows) -> str:
        usable = defined(where(rows, **only), value)
        if not (chosen := behaviour_first(usable)):
            return f"{subject} is undefined."
        scope, ends = _scope(subject, chosen, usable), (lowest(chosen, value), highest(chosen, value))
        low, high = (say(f"{{{value}:{form}}}", row) for row in ends)
        first, last = (say(f"{{{named_by}}}", row, rows) for row in ends)
        if low == high:
            return f"{scope} is {high} throughout." if chosen[1:] else f"{scope} is {high} for {last}."
        return f"{scope} runs from {low} for {first} to {high} for {last}."

    return read


def peak(subject: str, value: str, named_by: Columns, at: str = "in layer {layer}") -> Reading:
    """Tells the highest value and where it lies."""

    def read(rows: Rows) -> str:
        chosen = behaviour_first(rows)
        sentence = f"{_scope(subject, chosen, rows)} peaks at {{{value}}} {at}, for {{{named_by}}}."
        return say(sentence, highest(chosen, value), rows)

    return read


def tests_passed(sentence: str) -> Reading:
    """The sentence has the slots `n_passed` and `n_tested`."""

    def read(rows: Rows) -> str:
        if not (tested := defined(rows, "p_value")):
            return "None of these was tested."
        return say(sentence, {"n_passed": sum(map(is_significant, tested)), "n_tested": len(tested)})

    return read


def largest_change(along: str, columns: Columns, change: str) -> Reading:
    """`change` is about the last row of the curve whose r changes most, with its first as `start` and `start_r`."""

    def read(rows: Rows) -> str:
        chosen = behaviour_first(rows)
        curves = [curve for curve in group(chosen, columns).values() if curve[1:]]
        if not (ends := [(lowest(curve, along), highest(curve, along)) for curve in curves]):
            return f"{_scope('Each curve', chosen, rows)} has only one point."
        first, last = max(ends, key=lambda pair: abs(pair[1]["r"] - pair[0]["r"]))
        sentence = f"{_scope('The largest change', chosen, rows)} is for {{{columns}}}: {change}."
        return say(sentence, last | {"start": first[along], "start_r": first["r"]}, rows)

    return read
