"""The settings of an effect, and how they sort the texts into cells and groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from semlake.analysis.inputs.measures import Series, suggestion
from semlake.analysis.inputs.subsets import BySettings, subsets
from semlake.analysis.stats.effects import FEWEST_FOR_WELCH, Groups
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.settings import Column, as_list

MOST_CELLS, FEW_LEVELS = 200, 10
OURS = ("model", "condition")
"""These are factors too, unless the texts have a column of that name."""


class EffectSettings(BySettings):
    name: str = Field(pattern=r"^\w[\w-]*$", max_length=60)
    """What the tables and the report call this analysis. It may have letters, digits, `_` and `-`."""
    measure: str
    """The number that each text has: an option's probability, as in `qa.yes`; a paradigm's rating, as in `qa`;
    `surprisal`, that of the whole text; or a region's, as in `surprisal.verb`."""
    factors: Annotated[list[Column], BeforeValidator(as_list)] = Field(min_length=1, max_length=3)
    """One to three columns of the texts, whose levels are compared. `model`, and `condition` for the paradigm's
    conditions, are factors too, unless the texts have a column of that name."""
    within: Column | None = None
    """The column whose value the versions of one stimulus share. Levels are then compared within each such group.
    Without it, the texts count as independent."""

    @property
    def columns(self) -> list[str]:
        return [*self.factors, *filter(None, [self.within]), *self.by]

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if twice := [name for name in self.columns if self.columns.count(name) > 1]:
            raise ValueError(f"the column {twice[0]!r} is named twice among `factors`, `within` and `by`")
        return self


@dataclass(frozen=True)
class Comparison:
    """It is one subset of the texts, in the series that are compared with each other or in a single one."""

    series: Series
    """A model or condition that is a factor is None here."""
    subset: str | None
    levels: list[list[str]]
    codes: np.ndarray
    groups: Groups | None
    """It is None if a factor has fewer than two levels here."""
    n_unplaced: int


class Factors:
    """It lays out an effect's design, and raises if the texts do not fit it."""

    def __init__(self, settings: EffectSettings, items: pa.Table, series: Sequence[Series]) -> None:
        self.settings, self.series = settings, list(series)
        known = {name: values for name, values in item_columns(items).items() if values.null_count < len(items)}
        own = dict(items["labels"][0].as_py())
        self.ours = [name for name in settings.factors if name in OURS and name not in own]
        if unknown := [name for name in settings.columns if name not in (*known, *own, *self.ours)]:
            raise SemlakeError(f"The texts have no column {unknown[0]!r}. {suggestion(unknown[0], [*own] or [*known])}")
        if empty := [name for name in settings.columns if name not in (*known, *self.ours)]:
            raise SemlakeError(f"The column {empty[0]!r} is empty.")
        known |= {name: pa.chunked_array([[each[OURS.index(name)] for each in series]], "string") for name in self.ours}
        coded, self._ids = {name: _coded(known[name]) for name in settings.columns}, items["item"]
        by = {name: np.array([*coded[name][1], None], object)[coded[name][0]].tolist() for name in settings.by}
        self._subsets = [(name, np.flatnonzero(mask)) for name, mask in subsets(by or {"": self._ids}, settings.by)]
        self._codes = {name: codes for name, (codes, _) in coded.items()}
        self._levels = {name: coded[name][1] for name in settings.factors}
        # A text that every model or condition gets is a group by itself.
        self._groups = self._codes[settings.within] if settings.within else np.arange(len(items))
        placed = [self._codes[name] >= 0 for name in settings.factors if name not in self.ours]
        self._is_placed = np.all([self._groups >= 0, *placed], axis=0)
        self.is_within = [name in self.ours or self._varies_in_a_group(name) for name in settings.factors]

    def comparisons(self, values: np.ndarray) -> Iterator[Comparison]:
        """Takes the measure as [series, text], with NaN where it is missing."""
        together: dict[Series, list[int]] = {}
        for row, (model, condition) in enumerate(self.series):
            key = None if "model" in self.ours else model, None if "condition" in self.ours else condition
            together.setdefault(key, []).append(row)
        for key, rows in together.items():
            for subset, members in self._subsets:
                series, texts = (each.ravel() for each in np.meshgrid(rows, members[self._is_placed[members]]))
                levels, codes = [], []
                for name, names in self._levels.items():
                    present, own = np.unique(self._codes[name][series if name in self.ours else texts], False, True)
                    levels.append([names[code] for code in present])
                    codes.append(own)
                shape, stacked = [*map(len, levels)], np.array(codes)
                found = None
                if min(shape) > 1:
                    found = Groups(values[series, texts], stacked, shape, self.is_within, self._groups[texts])
                yield Comparison(key, subset, levels, stacked, found, int((~self._is_placed[members]).sum()))

    def check(self) -> None:
        for name, levels in self._levels.items():
            if len(levels) < 2:
                whose = "The measure has" if name in self.ours else "The texts have"
                found = f"only the {name} {levels[0]!r}" if levels else f"no {name}"
                raise SemlakeError(f"{whose} {found}, and a factor needs two or more levels.")
            if name not in self.ours:
                self._check_levels(name, levels)
        if (n_cells := prod(map(len, self._levels.values()))) > MOST_CELLS:
            widest = max(self._levels, key=lambda name: len(self._levels[name]))
            raise SemlakeError(
                f"The factors make {n_cells:,} cells, and the limit is {MOST_CELLS}. "
                f"The factor {widest!r} has {len(self._levels[widest]):,} levels."
            )
        faults = map(self.fault, self.comparisons(np.zeros((len(self.series), len(self._groups)))))
        if (first := next(faults)) and all(faults):
            raise SemlakeError(f"Nothing can be compared, because {first}.")

    def _check_levels(self, name: str, levels: list[str]) -> None:
        codes = self._codes[name]
        sizes = np.bincount(codes[codes >= 0])
        if len(levels) > MOST_CELLS or (len(levels) > FEW_LEVELS and sizes.mean() < FEWEST_FOR_WELCH):
            raise SemlakeError(
                f"The factor {name!r} has {len(levels):,} levels in {sizes.sum():,} texts, so it looks like an id. "
                "A column that names the stimuli belongs in `within`."
            )
        spellings: dict[str, list[int]] = {}
        for code in np.argsort(-sizes, kind="stable"):
            spellings.setdefault(levels[code].casefold().rstrip(". "), []).append(code)
        for usual, *others in spellings.values():
            # Levels that differ in nothing else, and are about as frequent, are what the experiment is about.
            if others and (len(spellings) > 1 or 2 * sizes[others[-1]] <= sizes[usual]):
                item = self._ids[int(np.argmax(codes == others[-1]))].as_py()
                raise SemlakeError(
                    f"The item {item!r} has the {name} {levels[others[-1]]!r}, where others have {levels[usual]!r}. "
                    "Write them alike, or if they are two levels, give them names that differ in more."
                )

    def fault(self, comparison: Comparison) -> str | None:
        """Returns why the comparison has no intervals and no tests, if that is so."""
        factors, groups, within = self.settings.factors, comparison.groups, self.settings.within
        if groups is None:
            name = next(name for name, own in zip(factors, comparison.levels, strict=True) if len(own) < 2)
            return f"the factor {name} has fewer than two levels"
        if groups.fewest > 1:
            return None
        inner = [name for name, is_within in zip(factors, self.is_within, strict=True) if is_within]
        unit = f"value of {within}" if within else "text"
        if inner and groups.n < 2:
            return f"{'only one' if groups.n else 'no'} {unit} has the measure in every cell of {' and '.join(inner)}"
        cell = next(levels for levels, _, n in groups.cells() if n == groups.fewest)
        where = " and ".join(
            f"{name} = {levels[code]}"
            for name, levels, code in zip(factors, comparison.levels, cell, strict=True)
            if name not in inner
        )
        return (
            f"{'only one' if groups.fewest else 'no'} {unit} with {where} has the measure"
            f"{' in all its cells' * bool(inner)}, and each level of a factor needs several"
        )

    def _varies_in_a_group(self, name: str) -> bool:
        groups, codes = self._groups[self._is_placed], self._codes[name][self._is_placed]
        return len(np.unique(groups * len(self._levels[name]) + codes)) > len(np.unique(groups))


def _coded(values: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Numbers the values in the order of their first rows. An empty one gets -1."""
    trimmed = pc.utf8_trim_whitespace(values.combine_chunks())
    coded = pc.if_else(pc.equal(trimmed, ""), None, trimmed).dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy().astype(int), coded.dictionary.to_pylist()
