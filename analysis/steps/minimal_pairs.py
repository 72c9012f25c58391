"""Minimal pairs: how often a model finds the acceptable text of a pair less surprising than the other."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.subsets import SUBSET, BySettings, subsets
from semlake.analysis.stats import jackknife
from semlake.analysis.step import Step
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import MODEL, integer, number, text
from semlake.lake.schemas.raw import columns_of
from semlake.lake.schemas.results import REASON, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Column, Section

YES, NO = ("true", "yes", "1", "good"), ("false", "no", "0", "bad")


class PairSettings(BySettings):
    pair: Column
    """The column whose value the two texts of a pair share."""
    acceptable: Column
    """The column that is `true`, `yes`, `1` or `good` for one text of each pair, and the opposite for the other."""


class Pairs(NamedTuple):
    items: list[tuple[str, str]]
    """Each has the id of the acceptable text, and then of the other."""
    wordings: np.ndarray
    """Pairs of the same two texts have the same number."""
    subsets: dict[str | None, np.ndarray]


class MinimalPairs(Step):
    reads = ("items", "surprisals")
    tables = {
        "minimal_pairs": result(
            "A model on all the pairs of texts, or on a subset of them.",
            MODEL,
            text("measure", "The surprisal that is compared: `total` or `target`."),
            number(
                "accuracy", "The share of pairs in which the acceptable text has the lower one. A tie counts as half."
            ),
            number("accuracy_low", "Lower end of the 95% Wilson interval. A repeated pair does not narrow it."),
            number("accuracy_high", "Its upper end."),
            integer("n_pairs", "The pairs that have the measure for both texts."),
            number("p_value", "Of the two-sided test against an accuracy of 0.5 that goes with the interval."),
            SUBSET,
            REASON,
        )
    }

    class Settings(Section):
        minimal_pairs: PairSettings | None = None
        """Pairs each acceptable text with an unacceptable one, to see how often the model finds the first more
        probable."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        if settings.minimal_pairs:
            if not facts.items or "surprisal" not in facts.strategies:
                raise SemlakeError("[analysis.minimal_pairs] needs surprisal = true under [texts].")
            _pairs(settings.minimal_pairs, facts.items)

    def start(self) -> None:
        shards = [shard for shard in self.read("surprisals") if self.covers(shard.key["model"])]
        if not shards or not self.settings.minimal_pairs:
            return
        pairs = _pairs(self.settings.minimal_pairs, self.read("items")[0].read())
        for shard in shards:
            table = shard.read().select(["item", "total", "target"]).to_pydict()
            for measure in ("total", "target"):
                known = dict(zip(table["item"], table[measure], strict=True))
                good, bad = np.array([[*map(known.get, pair)] for pair in pairs.items], dtype=float).reshape(-1, 2).T
                has_both = np.isfinite(good) & np.isfinite(bad)
                for subset, is_in in pairs.subsets.items() if has_both.any() else ():
                    own = has_both & is_in
                    found = _accuracy((np.sign(bad[own] - good[own]) + 1) / 2, pairs.wordings[own])
                    self.add("minimal_pairs", model=shard.key["model"], measure=measure, subset=subset, **found)


def _accuracy(wins: np.ndarray, wordings: np.ndarray) -> Document:
    if not len(wins):
        return {"n_pairs": 0, "reason": "no pair has the measure for both texts"}
    # Kish's effective number: copies of a pair weigh on the accuracy, but are one observation.
    n = len(wins) ** 2 / float(np.square(np.unique(wordings, return_counts=True)[1]).sum())
    accuracy, z = float(wins.mean()), jackknife.Z_95
    margin = z * (accuracy * (1 - accuracy) / n + (z / 2 / n) ** 2) ** 0.5
    low, high = ((accuracy + z**2 / 2 / n + side * margin) / (1 + z**2 / n) for side in (-1, 1))
    found = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high, "n_pairs": len(wins)}
    return found | {"p_value": math.erfc(abs(accuracy - 0.5) * (2 * n) ** 0.5)}


def _pairs(settings: Any, items: pa.Table) -> Pairs:
    rows = items.select(["item", "text", "instruction", "labels"]).to_pylist()
    columns = list(map(columns_of, rows))
    check_known("minimal_pairs", [settings.pair, settings.acceptable, *settings.by], columns[0], "texts' columns")
    groups = defaultdict(list)
    for place, (row, own) in enumerate(zip(rows, columns, strict=True)):
        if own[settings.pair] and (row["text"] or "").strip():
            value = (own[settings.acceptable] or "").lower()
            groups[own[settings.pair]].append((0 if value in YES else 1 if value in NO else 2, place))
    for name, members in groups.items():
        if sorted(side for side, _ in members) != [0, 1]:
            raise SemlakeError(
                f"The pair {name!r} must have two texts, "
                f"with {settings.acceptable} true for one and false for the other."
            )
        for column in settings.by:
            if len({columns[place][column] for _, place in members}) > 1:
                raise SemlakeError(f"The texts of the pair {name!r} differ in {column}, so `by` cannot name it.")
    pairs = [(min(members)[1], max(members)[1]) for members in groups.values()]
    shown = [tuple((rows[place]["text"].strip(), rows[place]["instruction"]) for place in pair) for pair in pairs]
    numbers = {wording: number for number, wording in enumerate(shown)}
    of_pairs = {name: [columns[good][name] for good, _ in pairs] for name in (settings.pair, *settings.by)}
    return Pairs(
        [(rows[good]["item"], rows[bad]["item"]) for good, bad in pairs],
        np.array([numbers[wording] for wording in shown]),
        dict(subsets(of_pairs, settings.by)),
    )
