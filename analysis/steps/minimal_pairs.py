"""Minimal pairs: how often a model finds the acceptable text of a pair less surprising than the other."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.openings import unscored_openings
from semlake.analysis.inputs.subsets import SUBSET, subsets
from semlake.analysis.inputs.surprisals import Surprisals
from semlake.analysis.stats.shares import accuracy, against_rival
from semlake.analysis.step import Step
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.schemas.columns import MODEL, integer, number, text
from semlake.lake.schemas.results import REASON, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Column, Section, as_list

YES = ("true", "yes", "1", "good", "acceptable", "grammatical")
NO = ("false", "no", "0", "bad", "unacceptable", "ungrammatical")


class PairSettings(Section):
    pair: Column = "row"
    """The column whose value the two texts of a pair share. The default suits the versions of `texts.text`."""
    acceptable: Column = "version"
    """The column that is `true`, `yes`, `1`, `good`, `acceptable` or `grammatical` for one text of each pair, and the
    opposite for the other."""
    by: Annotated[list[Column] | None, BeforeValidator(as_list)] = Field(None, max_length=5)
    """Columns of the texts. The result is then also computed within each of their values, which is its `subset`. By
    default it is `file`, where the texts are versions of the rows of several files."""


class MinimalPairs(Step):
    reads = ("items", Surprisals)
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
            number(
                "baseline_accuracy",
                "The accuracy of preferring the text with fewer tokens, on the same pairs. A tie counts as half.",
            ),
            integer("n_pairs", "The pairs that were compared."),
            integer("n_equal", "Those of them whose two texts are the same. Each is a tie."),
            integer(
                "n_left_out",
                "The pairs that lack the measure for a text, or whose `total` lacks a first token that differs.",
            ),
            number("p_value", "Of the two-sided binomial test against an accuracy of 0.5."),
            number("baseline_p_value", "Of McNemar's two-sided test of `accuracy` against `baseline_accuracy`."),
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
        if not self.settings.minimal_pairs:
            return
        surprisals = self.read(Surprisals)
        if not (models := [model for model in surprisals.models if self.covers(model)]):
            return
        items = self.read("items")[0].read()
        pairs, parts = _pairs(self.settings.minimal_pairs, items)
        shown = zip(pc.utf8_trim_whitespace(items["text"]).to_pylist(), items["instruction"].to_pylist(), strict=True)
        numbers: dict[Any, int] = {}
        texts = np.array([numbers.setdefault(each, len(numbers)) for each in shown])[pairs]
        wordings, is_equal = texts @ [len(numbers), 1], texts[:, 0] == texts[:, 1]
        for model in models:
            table = surprisals.texts(model)
            table = table.take(pc.index_in(items["item"], table["item"].combine_chunks()))
            opens_alike = np.equal(*np.array(unscored_openings(items, table), object)[pairs].T)
            baseline = _wins(*table["n_tokens"].to_numpy()[pairs].T)
            for measure, column in (("total", "total"), ("target", "target_value")):
                good, bad = table[column].to_numpy()[pairs].T
                if not (has_both := np.isfinite(good) & np.isfinite(bad)).any():
                    continue
                # Rounding must not decide between equal texts. Their targets may be different words, though.
                is_tie = is_equal & ((measure == "total") | np.isclose(good, bad, rtol=1e-3))
                wins = np.where(is_tie, 0.5, _wins(good, bad))
                is_fair = has_both & (opens_alike | (measure == "target"))
                for subset, is_in in parts.items():
                    own = is_fair & is_in
                    row: Document = {"n_pairs": int(own.sum()), "n_left_out": int((is_in & ~own).sum())}
                    if own.any():
                        row |= accuracy(wins[own], wordings[own], chance=0.5)
                        row |= {"baseline_accuracy": float(baseline[own].mean()), "n_equal": int(is_equal[own].sum())}
                        row["baseline_p_value"] = against_rival(wins[own], baseline[own], wordings[own])
                    elif (has_both & is_in).any():
                        row["reason"] = "every pair differs in its first token, and no start token came before it"
                    else:
                        row["reason"] = "no pair has the measure for both texts"
                    self.add("minimal_pairs", model=model, measure=measure, subset=subset, **row)


def _wins(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    return (np.sign(bad - good) + 1) / 2


def _pairs(settings: PairSettings, items: pa.Table) -> tuple[np.ndarray, dict[str | None, np.ndarray]]:
    """Returns the rows of each pair's acceptable text and of its other one, and a mask of each subset's pairs."""
    columns = item_columns(items)
    if {settings.pair, settings.acceptable} & {"row", "version"} - columns.keys():
        raise SemlakeError(
            "[analysis.minimal_pairs] needs `pair` and `acceptable`, the columns that say which two texts are a pair "
            'and which of them is acceptable. Or, if a row has both, write text = { good = "{one_column}", '
            'bad = "{another}" } under [texts].'
        )
    by = settings.by if settings.by is not None else ["file"] * ({"file", "row", "version"} <= columns.keys())
    check_known("minimal_pairs", [settings.pair, settings.acceptable, *by], columns, "texts' columns")
    has_text = pc.match_substring_regex(items["text"], r"[^\s\pZ]").fill_null(False)
    rows = np.flatnonzero(pc.and_(has_text, pc.is_valid(columns[settings.pair])))
    names, values = columns[settings.pair].take(rows), pc.utf8_lower(columns[settings.acceptable].take(rows))
    codes = np.asarray(pc.index_in(names, distinct := pc.unique(names)))
    sides = [np.asarray(pc.is_in(values, pa.array(side))) for side in (YES, NO)]
    n_good, n_bad, n = (np.bincount(own, minlength=len(distinct)) for own in (codes[sides[0]], codes[sides[1]], codes))
    for code in np.flatnonzero((n_good != 1) | (n_bad != 1) | (n != 2)):
        raise SemlakeError(
            f"The pair {distinct[code].as_py()!r} must have two texts, "
            f"with {settings.acceptable} true (or good) for one and false (or bad) for the other."
        )
    pairs = np.column_stack([rows[side][codes[side].argsort()] for side in sides])
    of_pairs: dict[str, Any] = {"": pairs}
    for name in by:
        of_pairs[name], others = (columns[name].take(side).to_pylist() for side in pairs.T)
        if of_pairs[name] != others:
            first = next(place for place, other in enumerate(others) if other != of_pairs[name][place])
            raise SemlakeError(
                f"The texts of the pair {distinct[first].as_py()!r} differ in {name}, so `by` cannot name that column."
            )
    return pairs, dict(subsets(of_pairs, by))
