"""Predictions: for how many items a formula over the surprisals of their regions holds."""

import math
from typing import Any

import numpy as np

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.cases import Case, Cases, PredictionSettings
from semlake.analysis.inputs.regions import Scores
from semlake.analysis.inputs.subsets import SUBSET
from semlake.analysis.inputs.surprisals import Surprisals
from semlake.analysis.stats.formulas import WHOLE_TEXT
from semlake.analysis.stats.shares import accuracy
from semlake.analysis.step import Step
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import MODEL, flag, integer, number, text, texts
from semlake.lake.schemas.results import REASON, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class Predictions(Step):
    reads = ("items", Surprisals)
    tables = {
        "predictions": result(
            "A model on the items of one suite, which is its `subset`, or on all items.",
            MODEL,
            SUBSET,
            text("formula", "What should hold. Null if the items have several formulas."),
            number("accuracy", "The share of the items for which it holds. Each item weighs the same, not each suite."),
            number("accuracy_low", "Lower end of the 95% Wilson interval. A repeated item does not narrow it."),
            number("accuracy_high", "Its upper end."),
            number(
                "chance",
                "How often the formula holds for random surprisals. Null if that depends on their scale, as with `=`.",
            ),
            number("p_value", "Of the two-sided binomial test against `chance`."),
            integer("n", "The items that have a verdict."),
            integer("n_left_out", "Those that have none. `prediction_verdicts` says why."),
            REASON,
        ),
        "prediction_verdicts": result(
            "An item under a formula, as a model found it. An item here is all the conditions of one stimulus.",
            MODEL,
            text("subset", "Its value of the setting `by`, such as its suite. Null if it has none."),
            text("within", "Its value of the setting `within`, such as its number in the suite."),
            texts("items", "The ids of the texts that the formula names."),
            flag("is_met", "Whether the formula holds. Null if the item is left out."),
            number("margin", "The bits by which the deciding comparison is met, or if negative, missed."),
            REASON,
        ),
    }

    class Settings(Section):
        predictions: PredictionSettings | None = None
        """Tests a formula over the surprisals of regions on each item, as SyntaxGym does."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        if settings.predictions:
            if not facts.items or "surprisal" not in facts.strategies:
                raise SemlakeError("[analysis.predictions] needs surprisal = true under [texts].")
            Cases(settings.predictions, facts.items)

    def start(self) -> None:
        if not self.settings.predictions:
            return
        surprisals = self.read(Surprisals)
        if not (models := [model for model in surprisals.models if self.covers(model)]):
            return
        items = self.read("items")[0].read()
        self.design, self.ids = Cases(self.settings.predictions, items), items["item"].to_pylist()
        cases, shown, numbers = self.design.cases, items["text"].to_pylist(), dict[Any, int]()
        keys = ((case.formula, *(shown[row] for row, _ in (case.spans or {}).values())) for case in cases)
        self.wordings = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        self.chances = {written: formula.chance() for written, formula in self.design.formulas.items()}
        subset_of = {int(at): name for name, is_in in self.design.subsets.items() for at in np.flatnonzero(is_in)}
        for model in models:
            scores = Scores.of(surprisals, model, items)
            verdicts = [self._verdict(case, scores) for case in cases]
            for place, (case, verdict) in enumerate(zip(cases, verdicts, strict=True)):
                ids = [self.ids[row] for row in sorted({row for row, _ in (case.spans or {}).values()})]
                key = {"model": model, "subset": subset_of[place], "within": case.name, "items": ids}
                self.add("prediction_verdicts", **key, **verdict)
            for subset, is_in in self.design.subsets.items():
                self.add("predictions", model=model, subset=subset, **self._summary(verdicts, np.flatnonzero(is_in)))

    def _verdict(self, case: Case, scores: Scores) -> Document:
        if not case.spans:
            return {"reason": "it lacks a condition or a region that the formula names"}
        formula, bits, unscored = self.design.formulas[case.formula], {}, {}
        for term, (row, region) in case.spans.items():
            is_whole = term.region == WHOLE_TEXT
            nats = scores.totals[row] if is_whole else scores.regions.get((self.ids[row], region), math.nan)
            if scores.openings[row] is not None and (is_whole or self.design.regions.opens(row, region)):
                unscored[term], nats = scores.openings[row], nats or 0.0
            if nats is None or not math.isfinite(nats):
                return {"reason": "a region has no surprisal"}
            bits[term] = nats / math.log(2)
        if not formula.cancels(unscored):
            return {"reason": "the formula depends on a first token, and no start token came before it"}
        return dict(zip(("is_met", "margin"), formula.judge(bits), strict=True))

    def _summary(self, verdicts: list[Document], places: np.ndarray) -> Document:
        judged = [place for place in places if "is_met" in verdicts[place]]
        formula, *others = {self.design.cases[place].formula for place in places}
        row = {"formula": None if others else formula, "n": len(judged), "n_left_out": len(places) - len(judged)}
        if not judged:
            return row | {"reason": f"no item has a verdict, as for the first {verdicts[places[0]]['reason']}"}
        chances = np.array([self.chances[self.design.cases[place].formula] for place in judged], float)
        chance = None if np.isnan(chances).any() else round(float(chances.mean()), 6)
        wins = np.array([verdicts[place]["is_met"] for place in judged], float)
        return row | accuracy(wins, self.wordings[judged], chance) | {"chance": chance}
