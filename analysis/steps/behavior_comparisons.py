"""Two bodies of behaviour side by side: models, people, or conditions of one paradigm."""

import itertools
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from semlake.analysis.inputs.behavior import Behaviors, Series
from semlake.analysis.inputs.runs import ceiling
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.divergence import divergence_test
from semlake.analysis.stats.sampling import first_by_chance
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, MODEL, PARADIGM, integer, number, text
from semlake.lake.schemas.results import RSA, result, strict
from semlake.lake.settings import Section


class BehaviorComparisons(Step):
    reads = (Behaviors, "trials", "count_with")
    tables = {
        "behavior_comparisons": result(
            "Two bodies of behaviour in one paradigm.",
            MODEL,
            PARADIGM,
            CONDITION,
            text("other_model", "The model or imported name that it is set beside."),
            text("other_condition", "That one's condition."),
            *RSA,
            strict("r"),
            number("ceiling", "The highest r to expect: the geometric mean of the two reliabilities."),
            number("divergence", "The mean Jensen-Shannon divergence of the cues' responses, from 0 (alike) to 1."),
            number(
                "p_value",
                "The p-value of that divergence, from permuting whole participants or runs. It needs two on each side.",
            ),
            number("equal_share", "Of the same choices put to two models, the share with the same picks."),
            integer("n_cues", "The cues behind `divergence`, `p_value` and `equal_share`."),
        )
    }

    class Settings(Section):
        comparison_cues: PositiveInt = 200
        """The most cues, a fixed random sample, on which two models, conditions or groups of people are tested for a
        difference in their answers."""
        comparison_permutations: NonNegativeInt = 199
        """How often participants or runs are shuffled between two models, conditions or groups, to test whether their
        answers differ."""

    settings: Settings

    def end(self) -> None:
        """By now the budgets have read the runs, and with them found most of the reliabilities."""
        for one, other in itertools.combinations(self.read(Behaviors).every.values(), 2):
            if one.series.paradigm == other.series.paradigm and self.covers(one.series.model, other.series.model):
                key = one.key | {"other_model": other.series.model, "other_condition": other.series.condition}
                found = self._difference(one.series, other.series, one.counts.has & other.counts.has)
                found |= correlate(one.ppmi, other.ppmi).columns("r")
                found["strict_r"] = correlate(one.strict_ppmi, other.strict_ppmi, is_bare=True).value
                self.add("behavior_comparisons", **key, **found, ceiling=ceiling(one, other))

    def _difference(self, one: Series, other: Series, has: np.ndarray) -> dict[str, Any]:
        places = np.flatnonzero(has)
        chosen = places[first_by_chance(len(places), self.settings.comparison_cues, 0)]
        if not (cues := [self.work.words[place] for place in chosen]):
            return {"n_cues": 0}
        tables, values = self.read("trials"), [self.read("count_with"), cues, *one, other.model, other.condition]
        sides = """
            with sides as (
                select (model, condition) = ($3, $5) as is_first, responses.*,
                    is_imported or items != 'lists' as is_open
                from responses join paradigms using (model, paradigm, condition)
                where reading = $1 and list_contains($2, cue) and paradigm = $4
                    and is_usable and not is_retest and (model, condition) in (($3, $5), ($6, $7))
            )"""
        numbered = ", ".join(
            f"dense_rank() over (order by {each}) - 1" for each in ("is_first, run", "cue", "response")
        )
        units, cue_of, responses, side = (
            tables.sql(f"{sides} select {numbered}, is_first from sides", values).df().to_numpy(np.int64).T
        )
        is_first = np.isin(np.arange(units.max() + 1), units[side == 1])
        divergence, p_value = divergence_test(units, cue_of, responses, is_first, self.settings.comparison_permutations)
        equal = """,
            picks as (
                select is_first, cue, run, candidate_group, list(response order by response) as picked
                from sides where not is_open group by all
            )
            select avg((a.picked = b.picked)::int)
            from picks as a join picks as b using (cue, run, candidate_group) where a.is_first and not b.is_first"""
        [(equal_share,)] = tables.sql(sides + equal, values).fetchall()
        return {"divergence": divergence, "p_value": p_value, "equal_share": equal_share, "n_cues": len(cues)}
