"""Whether a paradigm's answers survive a change of its wording."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.behavior import OF_SERIES, Behaviors, Series
from semlake.analysis.stats.agreement import correlate_answers
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.jackknife import Estimate, combine
from semlake.analysis.stats.strings import numbered
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import MODEL, PARADIGM, integer, number, texts
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.schemas.results import REASON, interval, result
from semlake.lake.settings import Section, as_list

# An option's mean is taken off, since two prompts that both favour "yes" agree about no text.
_ANSWERS = f"""
    select list_filter([cue, other, item], lambda each: each is not null) as about, '' as option, rating as value
    from judgments where {OF_SERIES}
    union all
    select [item], option, probability - avg(probability) over (partition by option) from item_choices where {OF_SERIES}
    union all
    select about, option, avg((odd = option)::int) from (
        select list_sort([word1, word2, word3]) as about, unnest([word1, word2, word3]) as option, odd
        from triplet_choices where {OF_SERIES}
    ) group by all
    order by all"""


class Paraphrases(Step):
    reads = (Behaviors, "series", "trials")
    tables = {
        "paraphrase_agreement": result(
            "A model's answers in one paradigm, under its own prompt and the conditions in `analysis.paraphrases`.",
            MODEL,
            PARADIGM,
            texts("conditions", "The conditions compared, with `default` first."),
            number(
                "r",
                "The mean Pearson's r between two of them: of the similarities of cues, or else of the ratings or of "
                "the options' shares.",
            ),
            *interval("r", "word or text"),
            number("lowest_r", "That of the two which agree least."),
            integer("n_items", "The words or texts used."),
            REASON,
        )
    }

    class Settings(Section):
        paraphrases: Annotated[list[str], BeforeValidator(as_list)] = []
        """The names of the conditions that only reword their paradigm's prompt. The report says how well the answers
        agree between these and `default`. A condition that has an intervention is never a paraphrase."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        conditions = {part.condition for part in facts.parts if part.condition}
        check_known("paraphrases", settings.paraphrases, conditions, "study's conditions")

    def start(self) -> None:
        wordings, wanted = defaultdict[tuple[str, ...], list[Series]](list), [DEFAULT_CONDITION]
        wanted += self.settings.paraphrases
        rows = (row for row in self.read("series") if row["condition"] in wanted and not row.get("intervention"))
        for row in sorted(rows, key=lambda row: wanted.index(row["condition"])):
            wordings[row["model"], row["paradigm"]].append(Series.of(row))
        for (model, paradigm), series in wordings.items():
            if series[1:] and self.covers(model):
                key = {"model": model, "paradigm": paradigm, "conditions": [each.condition for each in series]}
                self.add("paraphrase_agreement", **key, **agreement([*self._pairs(series)]))

    def _pairs(self, series: list[Series]) -> Iterator[Estimate]:
        behaviors = self.read(Behaviors).every
        if all(each in behaviors for each in series):
            yield from (correlate(behaviors[a].ppmi, behaviors[b].ppmi) for a, b in itertools.combinations(series, 2))
            return
        found = (self.read("trials").sql(_ANSWERS, each._asdict()).fetchall() for each in series)
        answers = [{(*about, option): value for about, option, value in rows} for rows in found]
        if not (keys := sorted(set().union(*answers))):
            yield Estimate(None, 0, reason="a wording has no ratings, choices or associations of words")
            return
        units = numbered([name for key in keys for name in key[:-1]])[1].reshape(len(keys), -1)
        values = np.array([[each.get(key) for key in keys] for each in answers], float)
        yield from (correlate_answers(one, other, units) for one, other in itertools.combinations(values, 2))


def agreement(pairs: Sequence[Estimate]) -> dict[str, object]:
    """Takes the correlation of each two wordings. If one is undefined, so is their mean."""
    found = combine(pairs, np.full(len(pairs), 1 / len(pairs)))
    lowest = None if found.value is None else min(each.value or 0 for each in pairs)
    return found.interval("r") | {"lowest_r": lowest, "n_items": found.n_words, "reason": found.reason}
