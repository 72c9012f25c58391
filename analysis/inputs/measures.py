"""A measure is one number for each text, such as an option's probability. This finds it by its name."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.regions import Regions, Scores
from semlake.analysis.inputs.surprisals import Surprisals
from semlake.analysis.step import Input
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sql import near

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
    """For `surprisal`, this is a region."""

    @property
    def quantity(self) -> str:
        if self.part == SURPRISAL:
            return f"surprisal of the region “{self.option}” in nats" if self.option else "surprisal in nats"
        if self.option:
            return f"probability of “{self.option}” in the task “{self.part}”"
        return f"rating in the task “{self.part}”"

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
    if paradigm == SURPRISAL and SURPRISAL in known and facts.items:
        _regions_named(option, Regions(facts.items), len(facts.items))
        return Measure(SURPRISAL, option)
    # Until a planned paradigm has a trial, the lake does not know its options.
    if paradigm in facts.awaited:
        return Measure(paradigm, option or None)
    if paradigm == SURPRISAL:
        raise SemlakeError(f"The measure {name!r} needs surprisal = true under [texts].")
    if not known:
        raise SemlakeError(
            f'The measure {name!r} needs a paradigm with items = "texts", whose answer is a choice or a number.'
        )
    raise SemlakeError(f"There is no measure {name!r}. {suggestion(name, list(known))}")


def _regions_named(name: str, regions: Regions, n_items: int) -> list[str | None]:
    """Returns each text's region of that name, or None for a text that has none."""
    found = [regions.find(row, name) for row in range(n_items)]
    if several := next((own for own in found if len(own) > 1), None):
        raise SemlakeError(f"The region {name!r} could be {' or '.join(sorted(several))}. Name one of these.")
    if not any(found):
        if not (names := list(dict.fromkeys(each for row in range(n_items) for each, _ in regions.names(row)))):
            raise SemlakeError(
                f"The texts have no region {name!r}, nor any other. Under [texts], each slot of `text` is a region, as "
                'in text = "{subject} {verb}", and so is each of a text\'s `parts`.'
            )
        raise SemlakeError(f"The texts have no region {name!r}. {suggestion(name, names)}")
    return [min(own, default=None) for own in found]


def suggestion(name: str, known: list[str]) -> str:
    return f"{near(name, known)} The study has: {', '.join(known[:30])}{' and more' * (len(known) > 30)}.".lstrip()


class Measures(Input):
    reads = ("trials", Surprisals)

    def by_series(self, measure: Measure, items: pa.Table) -> dict[Series, pa.Table]:
        """Returns `VALUES` with a row for each of the items, for the series that have data. A missing one is null."""
        table, found = self._values(measure, items), {}
        for model, condition in measure.series(self.work.facts):
            is_own = pc.field("model") == model
            if own := table.filter(is_own & (pc.field("condition") == condition) if condition else is_own):
                found[model, condition] = own.take(pc.index_in(items["item"], own["item"].combine_chunks()))
        return found

    def _values(self, measure: Measure, items: pa.Table) -> pa.Table:
        if measure.part == SURPRISAL:
            n, found = len(items), self._surprisals(measure.option, items)
            rows = ([pa.repeat(model, n), pa.nulls(n), items["item"], values, values] for model, values in found)
            return pa.concat_tables([VALUES.empty_table(), *(pa.table(own, schema=VALUES) for own in rows)])
        query, names = (_PROBABILITIES, [*measure]) if measure.option else (_RATINGS, [measure.part])
        return pa.table(self.read("trials").sql(query, names).to_arrow_table().columns, schema=VALUES)

    def _surprisals(self, name: str | None, items: pa.Table) -> Iterator[tuple[str, pa.Array | pa.ChunkedArray]]:
        """Yields each model with a value for each item: that of the region so named, or else of the whole text."""
        surprisals, own, opening = self.read(Surprisals), list[str | None]([None] * len(items)), [*range(len(items))]
        if name:
            own = _regions_named(name, regions := Regions(items), len(items))
            opening = [row for row, region in enumerate(own) if region and regions.opens(row, region)]
        for model in surprisals.models:
            scores = Scores.of(surprisals, model, items, with_regions=bool(name))
            keys = zip(items["item"].to_pylist(), own, strict=True)
            values = [scores.regions.get(key) for key in keys] if name else scores.totals
            # A first token without a probability is missing from its sum, which is harmless only if all miss it.
            missing = {row: scores.openings[row] for row in opening}
            if len({missing.get(row) for row, value in enumerate(values) if value is not None}) > 1:
                values = [value if missing.get(row) is None else None for row, value in enumerate(values)]
            yield model, pa.array(values, pa.float64())
