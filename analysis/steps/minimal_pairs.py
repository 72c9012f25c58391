"""Minimal pairs: how often a model finds the acceptable text of a pair less surprising than the other."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.subsets import SUBSET, BySettings, subsets
from semlake.analysis.stats import jackknife
from semlake.analysis.step import Step
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.schemas.columns import MODEL, integer, number, text
from semlake.lake.schemas.results import REASON, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Column, Section

YES, NO = ("true", "yes", "1", "good"), ("false", "no", "0", "bad")


class PairSettings(BySettings):
    pair: Column
    """The column whose value the two texts of a pair share."""
    acceptable: Column
    """The column that is `true`, `yes`, `1` or `good` for one text of each pair, and the opposite for the other."""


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
            number("p_value", "Of the two-sided binomial test against an accuracy of 0.5."),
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
        items = self.read("items")[0].read()
        pairs, parts = _pairs(self.settings.minimal_pairs, items)
        shown = zip(pc.utf8_trim_whitespace(items["text"]).to_pylist(), items["instruction"].to_pylist(), strict=True)
        numbers: dict[Any, int] = {}
        texts = np.array([numbers.setdefault(each, len(numbers)) for each in shown])
        wordings = texts[pairs] @ [len(numbers), 1]
        for shard in shards:
            table = shard.read()
            table = table.take(pc.index_in(items["item"], table["item"]))
            for measure in ("total", "target"):
                good, bad = table[measure].to_numpy()[pairs].T
                has_both = np.isfinite(good) & np.isfinite(bad)
                for subset, is_in in parts.items() if has_both.any() else ():
                    own = has_both & is_in
                    found = _accuracy((np.sign(bad[own] - good[own]) + 1) / 2, wordings[own])
                    self.add("minimal_pairs", model=shard.key["model"], measure=measure, subset=subset, **found)


def _accuracy(wins: np.ndarray, wordings: np.ndarray) -> Document:
    """Pairs of the same two texts have the same number in `wordings`."""
    from scipy import special

    if not len(wins):
        return {"n_pairs": 0, "reason": "no pair has the measure for both texts"}
    # Kish's effective number: copies of a pair weigh on the accuracy, but are one observation.
    n = len(wins) ** 2 / float(np.square(np.unique(wordings, return_counts=True)[1]).sum())
    accuracy, z = float(wins.mean()), jackknife.Z_95
    margin = z * (accuracy * (1 - accuracy) / n + (z / 2 / n) ** 2) ** 0.5
    low, high = ((accuracy + z**2 / 2 / n + side * margin) / (1 + z**2 / n) for side in (-1, 1))
    found = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high, "n_pairs": len(wins)}
    most = n * max(accuracy, 1 - accuracy)
    return found | {"p_value": min(1.0, 2 * float(special.betainc(most, n - most + 1, 0.5)))}


def _pairs(settings: Any, items: pa.Table) -> tuple[np.ndarray, dict[str | None, np.ndarray]]:
    """Returns the rows of each pair's acceptable text and of its other one, and a mask of each subset's pairs."""
    columns = item_columns(items)
    check_known("minimal_pairs", [settings.pair, settings.acceptable, *settings.by], columns, "texts' columns")
    has_text = pc.match_substring_regex(items["text"], r"[^\s\pZ]").fill_null(False)
    rows = np.flatnonzero(pc.and_(has_text, pc.is_valid(columns[settings.pair])))
    names, values = columns[settings.pair].take(rows), pc.utf8_lower(columns[settings.acceptable].take(rows))
    codes = np.asarray(pc.index_in(names, distinct := pc.unique(names)))
    sides = [np.asarray(pc.is_in(values, pa.array(side))) for side in (YES, NO)]
    n_good, n_bad, n = (np.bincount(own, minlength=len(distinct)) for own in (codes[sides[0]], codes[sides[1]], codes))
    for code in np.flatnonzero((n_good != 1) | (n_bad != 1) | (n != 2)):
        raise SemlakeError(
            f"The pair {distinct[code].as_py()!r} must have two texts, "
            f"with {settings.acceptable} true for one and false for the other."
        )
    pairs = np.column_stack([rows[side][codes[side].argsort()] for side in sides])
    of_pairs: dict[str, Any] = {"": pairs}
    for name in settings.by:
        of_pairs[name], others = (columns[name].take(side).to_pylist() for side in pairs.T)
        if of_pairs[name] != others:
            first = next(place for place, other in enumerate(others) if other != of_pairs[name][place])
            raise SemlakeError(
                f"The texts of the pair {distinct[first].as_py()!r} differ in {name}, so `by` cannot name that column."
            )
    return pairs, dict(subsets(of_pairs, settings.by))
