"""A measure is one number for each text, such as an option's probability. This finds it by its name."""

from difflib import get_close_matches
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.facts import Facts
from semlake.analysis.step import Input
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION

Series = tuple[str | None, str | None]
"""A series is a model under a condition."""
SURPRISAL = "surprisal"
VALUES = pa.schema(
    dict.fromkeys(("model", "condition", "item"), pa.string()) | dict.fromkeys(("value", "strict_value"), pa.float64())
)
_PROBABILITIES = """select model, condition, item, probability, strict_probability
    from item_choices where paradigm = ? and option = ?"""
_RATINGS = "select model, condition, item, rating, strict_rating from judgments where paradigm = ? and item is not null"


class Measure(NamedTuple):
    part: str
    """This is the paradigm, or `surprisal`."""
    option: str | None = None

    @property
    def quantity(self) -> str:
        if self.option:
            return f"probability of “{self.option}” in {self.part}"
        return "surprisal in nats" if self.part == SURPRISAL else f"rating in {self.part}"

    def series(self, facts: Facts) -> list[Series]:
        """Returns the models and conditions that have it or are to get it, with `default` before other conditions."""
        found = {(each.model, each.condition) for each in facts.parts if each.model and each.part == self.part}
        return sorted(found, key=lambda each: (each[0] or "", each[1] != DEFAULT_CONDITION, each[1] or ""))


def find_measure(name: str, facts: Facts) -> Measure:
    known = {SURPRISAL: Measure(SURPRISAL)} if any(each.part == SURPRISAL for each in facts.parts) else {}
    for paradigm, options in facts.options.items():
        known |= {f"{paradigm}.{each}": Measure(paradigm, each) for each in options} or {paradigm: Measure(paradigm)}
    if name in known:
        return known[name]
    paradigm, _, option = name.partition(".")
    # Until a planned paradigm has a trial, the lake does not know its options.
    if paradigm in facts.awaited:
        return Measure(paradigm, option or None)
    if name == SURPRISAL:
        raise SemlakeError("The measure 'surprisal' needs surprisal = true under [texts].")
    if not known:
        raise SemlakeError(
            f'The measure {name!r} needs a paradigm with items = "texts", whose answer is a choice or a number.'
        )
    raise SemlakeError(f"There is no measure {name!r}. {suggestion(name, list(known))}")


def suggestion(name: str, known: list[str]) -> str:
    near = [f"Did you mean {each!r}?" for each in get_close_matches(name, known, n=1)]
    return " ".join([*near, f"The study has: {', '.join(known[:30])}{' and more' * (len(known) > 30)}."])


class Measures(Input):
    reads = ("trials", "surprisals")

    def by_series(self, measure: Measure, items: pa.Table) -> dict[Series, pa.Table]:
        """Returns `VALUES` with a row for each of the items, for the series that have data. A missing one is null."""
        table, found = self._values(measure), {}
        for model, condition in measure.series(self.work.facts):
            is_own = pc.field("model") == model
            if own := table.filter(is_own & (pc.field("condition") == condition) if condition else is_own):
                found[model, condition] = own.take(pc.index_in(items["item"], own["item"].combine_chunks()))
        return found

    def _values(self, measure: Measure) -> pa.Table:
        if measure.part == SURPRISAL:
            tables = (shard.read() for shard in self.read("surprisals"))
            rows = ([own["model"], pa.nulls(len(own)), own["item"], own["total"], own["total"]] for own in tables)
            return pa.concat_tables([VALUES.empty_table(), *(pa.table(own, schema=VALUES) for own in rows)])
        query, names = (_PROBABILITIES, [*measure]) if measure.option else (_RATINGS, [measure.part])
        return pa.table(self.read("trials").sql(query, names).to_arrow_table().columns, schema=VALUES)
