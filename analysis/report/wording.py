"""How the report names and orders values, and writes numbers."""

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any

from semlake.analysis.report.rows import Columns, Key, Row, Rows, group, split
from semlake.analysis.stats.strings import shortened
from semlake.lake.schemas.raw import DEFAULT_CONDITION

PARADIGMS = {
    "forced_choice": "forced choice",
    "free_association": "free association",
    "scored_choice": "scored choice",
}
_REFERENCES = {**PARADIGMS, "consensus": "consensus", "fasttext": "fastText", "bert": "BERT"}
_NAMES: dict[str, dict[Any, str]] = {
    "paradigm": PARADIGMS,
    "reference": _REFERENCES,
    "source": _REFERENCES,
    "part": _REFERENCES,
    "predictors": _REFERENCES,
    "features": {
        "lexical": "lexical",
        "baseline": "baseline",
        **{f"baseline+{paradigm}": f"baseline + {name}" for paradigm, name in PARADIGMS.items()},
        "full": "full",
    },
    "control": {
        "category": "category",
        "token_count": "number of tokens",
        "frequency": "frequency",
        "spelling": "spelling",
        "layer_0": "input embedding",
        "output_embedding": "output embedding",
        "all": "all together",
    },
    "arm": {
        "donor": "donor's state",
        "other": "control: another group's state",
        "random": "random difference",
        "subspace": "fitted subspace",
        "complement": "all but that subspace",
        "principal": "first principal components",
        "random_subspace": "random subspace",
        "rsa": "RSA (r), no intervention",
    },
    "position": {"cue": "at the word's own position", "last": "at the prompt's last token"},
    "statistic": {"mean": "mean over layers", "maximum": "best layer", "minimum": "worst layer"},
    "centered": {True: "centred", False: "not centred"},
    "is_masked": {False: "unmasked", True: "masked"},
    "has_states": {True: "", False: "behaviour only"},
    "weighting": {"ppmi": "PPMI", "counts": "counts"},
    "stratum": {"low": "low", "middle": "middle", "high": "high"},
    "probe": {"centroid": "nearest centroid", "logistic": "logistic regression"},
    "measure": {"split_half": "split half", "runs": "whole runs", "coverage": "coverage"},
    "split": {
        "stratified": "random fifths held out",
        "loco": "content held out",
        "lopo": "paraphrase held out",
        "both": "both held out",
    },
}
"""Only these columns are translated, so a model or a class called `bert` keeps its name."""

CONDITIONS = ("condition", "other_condition")
_ANSWERS = ("example", "before", "after")
_MEANING_OF_NULL = {"rank": "unconfined", "dimensions": "whole"}
_PREFIXES = {"rank": "rank ", "layer": "layer ", "seed": "seed ", "strength": "strength ", "day": "day "}
UNDEFINED = "undefined"
SIGNIFICANT = 0.05


class OwnLabels:
    """A user's labels replace a value, or what the report calls it. They remember what they were asked about."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels, self._used, self.offered = labels, set[str](), set[str]()

    @property
    def unused(self) -> list[str]:
        return [old for old in self._labels if old not in self._used]

    def of(self, *names: str) -> str:
        self.offered.add(names[0])
        self._used.update(given := [each for each in names if each in self._labels])
        return self._labels[given[0]] if given else names[0]


own_labels: ContextVar[OwnLabels | None] = ContextVar("semlake_own_labels", default=None)


def labelled(text: str, *others: str) -> str:
    """Returns the user's label for a text of a figure, or else the text."""
    return labels.of(text, *others) if text and (labels := own_labels.get()) else text


def name(column: str, value: Any) -> str:
    if value is None:
        return _MEANING_OF_NULL.get(column, "")
    if column in _ANSWERS:
        return shortened(value)
    return _PREFIXES.get(column, "") + str(_NAMES.get(column, {}).get(value, value))


def _place(column: str, value: Any) -> tuple[Any, ...]:
    """Known values come in their listed order, then the rest with their digits read as numbers, then null."""
    known = list(_NAMES.get(column, ()))
    if value in known:
        return (0, known.index(value))
    if isinstance(value, str):
        parts = re.split(r"([0-9]+)", value)
        return (1, [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], value)
    return (2,) if value is None else (1, value)


def levels(rows: Rows, *parts: Columns) -> dict[Key, str]:
    """Returns the columns' distinct values in order, each named by its first column and any other that varies."""
    columns = split(*parts)
    keys = sorted(group(rows, *columns), key=lambda key: tuple(map(_place, columns, key)))
    shown = [
        i
        for i, column in enumerate(columns)
        if varies(rows, column) or (i == 0 and column not in ("condition", "is_masked")) or column == "has_states"
    ]
    return {
        key: " · ".join(filter(None, (labelled(name(columns[i], key[i]), str(key[i])) for i in shown))) for key in keys
    }


def varies(rows: Rows, column: str) -> bool:
    return len({name(column, value) for value in {row[column] for row in rows}} - {""}) > 1


def describe(row: Row, rows: Rows, columns: Columns) -> str:
    """Names a row among its peers: its first column, then in brackets the others that tell it apart.

    The default condition goes without saying. Where a row compares two conditions, any other is always named.
    """
    first, *others = split(columns)
    details = []
    for column in (column for column in others if column in row):
        if column not in CONDITIONS:
            details += [name(column, row[column])] * varies(rows, column)
        elif row[column] != DEFAULT_CONDITION and ("other_condition" in row or varies(rows, column)):
            details.append(name(column, row[column]))
    detail = ", ".join(filter(None, dict.fromkeys(details)))
    return name(first, row[first]) + (f" ({detail})" if detail else "")


def number(value: float | None, digits: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:z.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int = 1) -> str:
    return UNDEFINED if value is None else f"{value:z.{digits}%}".replace("-", "−")


def p_value(value: float | None) -> str:
    if value is None:
        return "not tested"
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def is_significant(row: Row) -> bool:
    return row["p_value"] is not None and row["p_value"] <= SIGNIFICANT


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def layer_set(layers: Sequence[int], noun: str = "layer") -> str:
    """Writes layers as in "layers 3 to 7 and 12"."""
    runs = [
        [layer for _, layer in run] for _, run in groupby(enumerate(sorted(layers)), lambda each: each[1] - each[0])
    ]
    parts = [text for run in runs for text in ([f"{run[0]} to {run[-1]}"] if run[2:] else map(str, run))]
    return f"{noun}{'s' * (len(layers) > 1)} {listing(parts)}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def forced(share: float | None) -> str:
    """Returns what must follow any number that a constraint on the answers has raised."""
    return f" (a constraint forced the answer in {percent(share)} of the trials)" if share else ""
