"""Drift: whether a model that is asked on many dates still answers as it did."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import PositiveInt

from semlake.analysis.inputs.behavior import OF_SERIES, Behaviors, Series
from semlake.analysis.inputs.runs import ceiling
from semlake.analysis.scopes import Scope
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.divergence import divergence_by_cue, divergence_test, equality_test
from semlake.analysis.stats.strings import LONGEST_WORD_SHOWN, numbered, shortened
from semlake.analysis.step import Step
from semlake.analysis.workspace import Workspace
from semlake.lake.schemas.columns import CONDITION, CUE, MODEL, PARADIGM, flag, integer, number, text
from semlake.lake.schemas.results import REASON, R, interval, result, strict
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

LEVEL = 0.005
"""Each of a date's two comparisons has this level. A model's paradigms and conditions share it."""
PERMUTATIONS_WITHIN_LEVEL, N_CUES_SHOWN, N_RESPONSES_SHOWN = 5, 10, 3
NO_ANSWER = "(no usable answer)"
COMPARED = (
    MODEL,
    text("date", "The model's date."),
    PARADIGM,
    CONDITION,
    text("other_model", "The earlier member of its family."),
)

# A trial with no usable word counts as one response, so that a model which starts to refuse has drifted.
_RESPONSES = f"""
    with own as (
        select model, paradigm, condition, trial_id, run,
            concat_ws(' #', cue, item, if(items in ('pairs', 'triplets'), candidate_group, null)) as cue
        from trials join paradigms using (model, paradigm, condition)
        where model in ($model, $other) and paradigm = $paradigm and condition = $condition
            and not is_retest
    ),
    cues as (select cue from own group by cue having count(distinct model) = 2 order by md5(cue) limit $n_cues),
    usable as (
        select model, paradigm, condition, trial_id, response from responses
        where model in ($model, $other) and reading = $reading and is_usable
    )
    select model = $model as is_later, run, cue, coalesce(response, '{NO_ANSWER}') as response
    from own semi join cues using (cue) left join usable using (model, paradigm, condition, trial_id)
    order by all"""
_FIRST_ANSWERS = f"select trial_id, output from attempts where {OF_SERIES} and attempt = 1"


class Drift(Step):
    reads = ("models.date", "models.written_label", "series", "trials", "repeats", "count_with", Behaviors)
    tables = {
        "drift": result(
            "A dated model against the first or the latest one before it.",
            *COMPARED,
            flag("is_first", "Whether the other is the family's first."),
            flag("is_latest", "Whether the other is the latest before it."),
            *(R, *interval("r")),
            number("ceiling", "The r to expect if nothing changed: the geometric mean of the two reliabilities."),
            number("divergence", "The mean Jensen-Shannon divergence of the cues' responses, from 0 (alike) to 1."),
            number("equal_within", "For greedy answers, the share that are equal when asked twice on one date."),
            number("equal_between", "For greedy answers, the share that are equal between the two dates."),
            number("p_value", "The p-value of the change in the answers, against their noise."),
            strict("p_value"),
            flag("has_drifted", "Whether `p_value` is at most 0.005 over the number of paradigms and conditions."),
            integer("n_cues", "The cues or texts compared."),
            REASON,
        ),
        "drift_cues": result(
            "One of the ten cues whose responses moved most between two dates.",
            *COMPARED,
            CUE,
            number("divergence", "The Jensen-Shannon divergence of its responses, from 0 (alike) to 1."),
            text("before", "Its commonest responses on the earlier date."),
            text("after", "Those on the later date."),
        ),
    }

    class Settings(Section):
        drift_cues: PositiveInt = 200
        """The most cues, a fixed random sample, on which two dates of a model are compared."""

    settings: Settings

    @classmethod
    def scopes(cls, work: Workspace) -> list[Scope]:
        """A dated model sees only the dates that it is compared with. The part about no model holds the columns."""
        earlier = defaultdict[str, set[str]](set)
        for series, first, latest in _comparisons(work):
            earlier[series.model] |= {first.model, latest.model}
        dated = (Scope((model,), frozenset([model]), frozenset(others)) for model, others in earlier.items())
        return [Scope((), frozenset()), *dated]

    def start(self) -> None:
        for series, first, latest in _comparisons(self.work):
            level = LEVEL / sum(row["model"] == series.model for row in self.read("series"))
            for other in dict.fromkeys([first, latest]) if self.covers(series.model) else ():
                key = {**series._asdict(), "date": self.read("models.date")[series.model], "other_model": other.model}
                counted, strictly = (
                    self._responses(series, other, each) for each in (self.read("count_with"), "strict")
                )
                found, moved = self._compare(counted, series, other, level)
                is_same = all(np.array_equal(counted[column], strictly[column]) for column in counted)
                strict_test = found if is_same else self._compare(strictly, series, other, level)[0]
                found["strict_p_value"] = strict_test.get("p_value")
                for cue in moved:
                    self.add("drift_cues", **key, **cue)
                if found.get("p_value") is not None:
                    found["has_drifted"] = found["p_value"] <= level
                if (now := self.read(Behaviors).every.get(series)) and (then := self.read(Behaviors).every.get(other)):
                    found |= correlate(now.ppmi, then.ppmi).interval("r") | {"ceiling": ceiling(now, then)}
                self.add("drift", **key, is_first=other == first, is_latest=other == latest, **found)

    def _responses(self, one: Series, other: Series, reading: str) -> Document:
        values = {**one._asdict(), "other": other.model, "reading": reading, "n_cues": self.settings.drift_cues}
        return self.read("trials").sql(_RESPONSES, values).fetchnumpy()

    def _compare(self, rows: Document, one: Series, other: Series, level: float) -> tuple[Document, list[Document]]:
        """Returns the test's columns, and those of the cues that moved most."""
        n_permutations = round(PERMUTATIONS_WITHIN_LEVEL / level) - 1
        if not len(is_later := rows["is_later"]):
            return {"n_cues": 0, "reason": "the two dates have no cue in common"}, []
        (names, cues), (_, responses) = numbered(rows["cue"]), numbered(rows["response"])
        runs, units = np.unique(2 * rows["run"] + is_later, return_inverse=True)
        twice = self._asked_twice(one, other)
        divergence, p_value = divergence_test(
            units, cues, responses, runs % 2 == 1, 0 if len(twice) else n_permutations
        )
        by_cue, moved = divergence_by_cue(cues, responses, is_later), []
        for cue in (cue for cue in (-by_cue).argsort(kind="stable")[:N_CUES_SHOWN] if by_cue[cue] > 1e-9):
            before, after = (_commonest(rows["response"][(cues == cue) & (is_later == side)]) for side in (False, True))
            moved.append({"cue": names[cue], "divergence": by_cue[cue], "before": before, "after": after})
        found: dict[str, Any] = {"divergence": divergence, "n_cues": len(names), "p_value": p_value}
        if len(twice):
            found |= zip(
                ("equal_within", "equal_between", "p_value"), equality_test(twice, n_permutations), strict=True
            )
        elif p_value is None or math.comb(len(runs), int((runs % 2).sum())) < 4 / level:
            found |= {
                "p_value": None,
                "reason": "there are too few runs for any change to be significant. Raise them to 8",
            }
        return found, moved

    def _asked_twice(self, one: Series, other: Series) -> np.ndarray:
        """Returns both answers of both dates as [prompt, 4], where the model answers greedily."""
        sides = []
        for key in (one._asdict(), other._asdict()):
            rows = [
                row
                for each in self.read("repeats")
                if key.items() <= each.key.items()
                for row in each.read().to_pylist()
            ]
            firsts = dict(self.read("trials").sql(_FIRST_ANSWERS, key).fetchall()) if rows else {}
            again = (row for row in rows if row["trial_id"] in firsts)
            sides.append({_asked(row): (firsts[row["trial_id"]], row["output"]) for row in again})
        return np.array(
            [[*answers, *sides[1][prompt]] for prompt, answers in sides[0].items() if prompt in sides[1]], object
        )


def _comparisons(work: Workspace) -> Iterator[tuple[Series, Series, Series]]:
    """Yields each dated series that has earlier dates, with the first and the latest of those."""
    dates, labels = work.read("models.date"), work.read("models.written_label")
    families = defaultdict[tuple[str, ...], list[Series]](list)
    for _, series in sorted(
        (dates[row["model"]], Series.of(row)) for row in work.read("series") if row["model"] in dates
    ):
        if earlier := families[key := (labels[series.model], *series[1:])]:
            yield series, earlier[0], earlier[-1]
        families[key].append(series)


def _asked(attempt: Document) -> tuple[Any, ...]:
    return attempt["cue"], attempt.get("item"), attempt["candidate_group"]


def _commonest(words: np.ndarray) -> str:
    commonest = Counter(sorted(words.tolist())).most_common(N_RESPONSES_SHOWN)
    return ", ".join(shortened(word, LONGEST_WORD_SHOWN) for word, _ in commonest)
