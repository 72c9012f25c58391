"""A text that comes again is no new evidence, so it counts once. No split can then have it on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from statistics import fmean
from typing import Any, TypeVar

from semlake.analysis.stats.sampling import random_order

Row = TypeVar("Row", int, str)
Keys = Any
"""Indexed by a row, they give a value that equal rows share."""
LEAST_AGREEMENT = 0.75
"""A label belongs to the text alone if this share of the texts with several variants have one value in all of them."""


def merged(labels: Mapping[Row, Any], keys: Keys, is_continuous: bool = False) -> dict[Row, Any]:
    """Keeps one row of each key, with the commonest class or the mean number. A tie of classes keeps none.

    The row is drawn by chance, since the first ones may all lie in one group, such as the first annotator's.
    """
    kept, draws = {}, dict(zip(labels, random_order(len(labels)).tolist(), strict=True))
    for rows in _grouped(labels, keys):
        (value, n), *second = Counter(labels[row] for row in rows).most_common(2)
        if is_continuous:
            kept[min(rows, key=draws.__getitem__)] = fmean(float(labels[row]) for row in rows) if second else value
        elif not second or second[0][1] < n:
            kept[min((row for row in rows if labels[row] == value), key=draws.__getitem__)] = value
    return {row: kept[row] for row in labels if row in kept}


def distinct(labels: Mapping[int, Any], inputs: Keys, texts: Keys, is_continuous: bool = False) -> dict[int, Any]:
    """Merges the rows whose `inputs` are equal, and then the variants of a text if the label belongs to the text.

    A variant has another instruction or target. Where each class is one text, the variants are all that a class has.
    """
    labels = merged(labels, inputs, is_continuous)
    by_text = _grouped(labels, texts)
    agrees = [len({labels[row] for row in rows}) == 1 for rows in by_text if rows[1:]]
    is_the_text = not is_continuous and len(by_text) < 2 * len(set(labels.values()))
    if agrees and fmean(agrees) >= LEAST_AGREEMENT and not is_the_text:
        return merged(labels, texts, is_continuous)
    return labels


def _grouped(rows: Iterable[Row], keys: Keys) -> list[list[Row]]:
    groups: dict[Hashable, list[Row]] = defaultdict(list)
    for row in rows:
        groups[keys[row]].append(row)
    return list(groups.values())
