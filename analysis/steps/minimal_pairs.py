"""Minimal pairs: how often a model finds the acceptable text of a pair less surprising than the other."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.labels import Labels
from semlake.analysis.stats import jackknife
from semlake.analysis.step import Step
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import MODEL, integer, number, text
from semlake.lake.schemas.results import result
from semlake.lake.settings import Column, Section

YES, NO = ("true", "yes", "1", "good"), ("false", "no", "0", "bad")


class PairSettings(Section):
    pair: Column
    """The column whose value the two texts of a pair share."""
    acceptable: Column
    """The column that is `true`, `yes`, `1` or `good` for one text of each pair, and the opposite for the other."""


class MinimalPairs(Step):
    reads = ("items", "surprisals")
    tables = {
        "minimal_pairs": result(
            "A model on all the pairs of texts.",
            MODEL,
            text("measure", "The surprisal that is compared: `total` or `target`."),
            number(
                "accuracy", "The share of pairs in which the acceptable text has the lower one. A tie counts as half."
            ),
            number("accuracy_low", "Lower end of the 95% Wilson interval over pairs."),
            number("accuracy_high", "Its upper end."),
            integer("n_pairs", "The pairs that have the measure for both texts."),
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
        for shard in self.read("surprisals") if self.settings.minimal_pairs else ():
            rows = {row["item"]: row for row in shard.read().to_pylist()}
            pairs = _pairs(self.settings.minimal_pairs, self.read("items")[0].read())
            for measure in ("total", "target"):
                values = np.array([[rows[item][measure] for item in pair] for pair in pairs], dtype=float)
                good, bad = values[np.isfinite(values).all(axis=1)].T
                if n := len(good):
                    accuracy, z = float(np.mean(np.sign(bad - good) + 1) / 2), jackknife.Z_95
                    margin = z * (accuracy * (1 - accuracy) / n + (z / 2 / n) ** 2) ** 0.5
                    low, high = ((accuracy + z**2 / 2 / n + side * margin) / (1 + z**2 / n) for side in (-1, 1))
                    found = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high, "n_pairs": n}
                    self.add("minimal_pairs", model=shard.key["model"], measure=measure, **found)


def _pairs(settings: Any, items: pa.Table) -> list[tuple[str, str]]:
    """Returns the ids of each pair's acceptable text and of its other one."""
    check_known("minimal_pairs", [settings.pair, settings.acceptable], Labels.of_texts(items).columns, "texts' columns")
    groups = defaultdict(list)
    for row in items.to_pylist():
        if (labels := dict(row["labels"]))[settings.pair] and row["text"].strip():
            value = (labels[settings.acceptable] or "").lower()
            groups[labels[settings.pair]].append((0 if value in YES else 1 if value in NO else 2, row["item"]))
    for name, members in groups.items():
        if sorted(side for side, _ in members) != [0, 1]:
            raise SemlakeError(
                f"The pair {name!r} must have two texts, "
                f"with {settings.acceptable} true for one and false for the other."
            )
    return [(min(members)[1], max(members)[1]) for members in groups.values()]
