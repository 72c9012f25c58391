"""The gate that every result passes before it is shown or claimed.

A result needs enough data and a reliable measure to enter a mean, a figure or a summary. To be claimed, it also needs
an interval or a test that allows for the other results among which it was found.
"""

import re
from collections import Counter
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple

from semlake.analysis.report.rows import Columns, Key, Row, Rows, Source, group, key_of, select
from semlake.analysis.report.slots import say
from semlake.analysis.report.wording import SIGNIFICANT, count, layer_set

LEAST_UNITS = 10
_RELIABILITY = select("reliability", "distinct model, paradigm, condition, is_too_noisy")
_SPREAD = select("layer_spread", "model, strategy, coalesce(is_masked, false) as is_masked, layer, is_dominated")
NOISY = "the answers are too noisy"
DOMINATED = "a few dimensions dominate the states there, which the setting analysis.standardize would mend"


@dataclass(frozen=True)
class Evidence:
    """It says where a query's rows hold a result and its grounds. A row's column `doubt` may give a further reason."""

    what: str
    """This names one row's result, with slots, as in "the match of {reference+condition} with {model}"."""
    value: str
    """Its 95% interval, if it has one, is in `<value>_low` and `<value>_high`."""
    _: KW_ONLY
    n: str = "n_words"
    """This column counts the independent units."""
    unit: str = "word"
    least: int = LEAST_UNITS
    answers: tuple[Columns, ...] = ()
    """Each is the model, the paradigm and the condition of answers that must be reliable."""
    layers: tuple[Columns, ...] = ()
    """Each is the model, the strategy and the layer of cosines that a few dimensions must not dominate."""
    against: float | str = 0
    """The value is compared with this number or column."""
    sign: Literal[1, -1, 0] = 1
    """A claim says that the value is higher, lower, or either."""
    p_value: str = ""
    """With no such column, the p-value is the one that the interval implies."""
    smallest: float = 0
    """A difference below this would be printed as none."""

    @property
    def marked(self) -> "Evidence":
        """It serves a figure that keeps the dominated layers and marks them, as `trust.marked` lets it."""
        return replace(self, layers=())


class Withheld(NamedTuple):
    what: str
    why: str


def screen(source: Source, evidence: Evidence, rows: Rows) -> tuple[list[Row], list[Withheld]]:
    """Parts the rows that have enough data and a reliable measure from the others. Undefined values stay."""
    reliability = source.rows(_RELIABILITY) if evidence.answers else []
    measured = {row["model"] for row in reliability}
    noisy = {key_of(row, "model+paradigm+condition") for row in reliability if row["is_too_noisy"]}

    def doubt(row: Row) -> str | None:
        if row[evidence.value] is not None and (n := row[evidence.n] or 0) < evidence.least:
            return f"the data have only {count(int(n), evidence.unit)}, and a finding needs {evidence.least}"
        for model, paradigm, condition in (key_of(row, columns) for columns in evidence.answers):
            if condition is not None and model not in measured:
                return "the reliability of the answers was not measured"
            if (model, paradigm, condition) in noisy:
                return NOISY
        return row.get("doubt")

    kept, dominated = _without_dominated(source, evidence, rows)
    doubts = [(row, why) for row in kept if (why := doubt(row))]
    return [row for row in kept if not doubt(row)], withhold(evidence, doubts, rows) + dominated


def _without_dominated(source: Source, evidence: Evidence, rows: Rows) -> tuple[Rows, list[Withheld]]:
    """What is named is the layers, and not the result, which may still stand at the other layers."""
    if not evidence.layers:
        return rows, []
    every = source.rows(_SPREAD)
    by_states = group((row for row in every if row["is_dominated"]), "model+strategy+is_masked")
    layers = {key: [row["layer"] for row in own] for key, own in by_states.items()}
    kept, met = [], dict[Key, None]()
    for row in rows:
        places = (key_of(row, columns) for columns in evidence.layers)
        own = [
            key for *states, layer in places if layer in layers.get(key := (*states, bool(row.get("is_masked"))), ())
        ]
        met |= dict.fromkeys(own)
        kept += [] if own else [row]
    whose = {key: say("{model+strategy+is_masked}", by_states[key][0], every) for key in met}
    return kept, [Withheld(f"{layer_set(layers[key])} of {whose[key]}", DOMINATED) for key in met]


def withhold(evidence: Evidence, doubts: list[tuple[Row, str]], peers: Rows) -> list[Withheld]:
    """Names each result once. Naming compares a row with all its peers, so they are first cut to the distinct ones."""
    if not doubts:
        return []
    columns = [column for column in peers[0] if column in evidence.what]
    few = list({str([row[column] for column in columns]): row for row in peers}.values())
    distinct = {(str([row[column] for column in columns]), why): row for row, why in doubts}

    def but_for_strategy(row: Row) -> str:
        return str([row[column] for column in columns if column != "strategy"])

    # A doubt about all of a model's contexts need not name each.
    n_rows, n_doubted = (
        Counter(map(but_for_strategy, few)),
        Counter((but_for_strategy(row), why) for (_, why), row in distinct.items()),
    )
    named = []
    for (_, why), row in distinct.items():
        is_of_all = n_doubted[key := but_for_strategy(row), why] == n_rows[key]
        what = re.sub(r"\+strategy\b", "+", evidence.what) if is_of_all else evidence.what
        named.append(Withheld(say(what, row, few), why.rstrip(".")))
    return list(dict.fromkeys(named))


def judge(evidence: Evidence, rows: Rows) -> list[Row]:
    """Returns one family of defined rows, each with `is_tested`, `is_clear` and `allowing`.

    The p-values are adjusted by the method of Benjamini and Hochberg, so where nothing is there, a family has a clear
    row in at most 5% of studies. `allowing` is the clause that says why a row with a small p-value is not clear.
    """
    from scipy.stats import false_discovery_control

    raw = [_p_value(evidence, row) for row in rows]
    tested = [p for p in raw if p is not None]
    adjusted = dict[float | None, float](
        zip(tested, false_discovery_control(tested) if tested[1:] else tested, strict=True)
    )
    judged = []
    for row, p in zip(rows, raw, strict=True):
        is_clear, allowing = False, ""
        if p is not None and p <= SIGNIFICANT:
            if objection := _objection(evidence, row):
                allowing = f", since {objection}" if evidence.p_value else ""  # an implied p-value is never printed
            elif not (is_clear := bool(adjusted[p] <= SIGNIFICANT + 1e-12)):
                allowing = f", once the {len(tested)} comparisons are allowed for"
        judged.append(row | {"is_tested": p is not None, "is_clear": is_clear, "allowing": allowing})
    return judged


def _difference(evidence: Evidence, row: Row, column: str) -> float:
    return row[column] - (row[evidence.against] if isinstance(evidence.against, str) else evidence.against)


def _nearer_end(evidence: Evidence, row: Row) -> str | None:
    """Returns the column of the interval's end on the side of no effect. The other may be cut to what is possible."""
    end = f"{evidence.value}_{'low' if _difference(evidence, row, evidence.value) > 0 else 'high'}"
    return None if row.get(end) is None else end


def _p_value(evidence: Evidence, row: Row) -> float | None:
    from scipy import special

    if evidence.p_value:
        return row[evidence.p_value]
    if not (end := _nearer_end(evidence, row)):
        return None
    difference, margin = abs(_difference(evidence, row, evidence.value)), abs(row[evidence.value] - row[end])
    if not margin:
        return float(not difference)
    freedom = max(row[evidence.n] - 1, 1)
    return float(2 * special.stdtr(freedom, -special.stdtrit(freedom, 0.975) * difference / margin))


def _objection(evidence: Evidence, row: Row) -> str | None:
    """A test can pass a difference that is too small to see, of the other sign, or whose interval holds 0."""
    difference = _difference(evidence, row, evidence.value)
    if not difference or abs(difference) < evidence.smallest:
        return "the effect is too small"
    if difference * evidence.sign < 0:
        return "the effect has the opposite sign"
    if (end := _nearer_end(evidence, row)) and _difference(evidence, row, end) * difference <= 0:
        return "the 95% interval " + ("does not rule out chance" if evidence.against else "includes 0")
    return None
