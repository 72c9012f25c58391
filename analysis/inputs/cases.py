"""The settings of predictions, and how they sort the texts into cases: a formula, and a text for each condition."""

from collections import defaultdict
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field

from semlake.analysis.facts import check_known
from semlake.analysis.inputs.measures import suggestion
from semlake.analysis.inputs.regions import Regions
from semlake.analysis.inputs.subsets import subsets
from semlake.analysis.stats.formulas import WHOLE_TEXT, Formula, FormulaError, Term, parse
from semlake.lake.errors import SemlakeError
from semlake.lake.items import CONDITION_NAME, FORMULA, SUITE, item_columns
from semlake.lake.settings import Column, Section, as_list

MOST_FORMULAS = 1_000


class PredictionSettings(Section):
    formula: str | None = Field(None, min_length=1)
    """What should hold of each item's surprisals in bits, as in `(verb;%ambiguous%) > (verb;%plain%)`. By default it is
    the texts' column `formula`, which for a suite of SyntaxGym has the suite's first."""
    factor: Column = CONDITION_NAME
    """The column whose values the formula names between percent signs. The default is SyntaxGym's."""
    within: Column = "item_number"
    """The column whose value the conditions of one item share. Each subset or suite may count its items anew."""
    by: Annotated[list[Column] | None, BeforeValidator(as_list)] = Field(None, max_length=5)
    """Columns of the texts. The result is then also computed within each of their values, which is its `subset`. By
    default it is `suite`, or else `file`, where the texts have that column."""


class Case(NamedTuple):
    name: str
    """This is its value of `within`."""
    formula: str
    row: int
    """This text is its first."""
    spans: dict[Term, tuple[int, str]] | None
    """Each term has its text's row and its region there. It is None if the item lacks one of them."""


class Cases:
    """It lays out the predictions, and raises if a formula is malformed or does not fit the texts."""

    def __init__(self, settings: PredictionSettings, items: pa.Table) -> None:
        known, self.settings, self.regions = item_columns(items), settings, Regions(items)
        sets = [name for name in (SUITE, "file") if name in known][:1]
        by = sets if settings.by is None else settings.by
        if not settings.formula and FORMULA not in known:
            raise SemlakeError("[analysis.predictions] needs a `formula`, since the texts are no suites of SyntaxGym.")
        for setting, names in (("factor", [settings.factor]), ("within", [settings.within]), ("by", by)):
            check_known(f"predictions.{setting}", names, known, "texts' columns")
        # Items of two suites are never one, whatever `by` says.
        self._scope = list(dict.fromkeys([*[SUITE] * (SUITE in known), *by]))
        needed = {"item", settings.factor, settings.within, *self._scope, *[FORMULA] * (not settings.formula)}
        self._columns: dict[str, list[Any]] = {name: known[name].to_pylist() for name in needed}
        self.formulas: dict[str, Formula] = {}
        self.cases = [case for scope, groups in self._groups().items() for case in self._cases(*scope, groups)]
        if not any(case.spans for case in self.cases):
            raise SemlakeError(
                f"No value of {settings.within} has all the conditions and regions that the formula names. Under "
                "[analysis.predictions], `within` must be the column that the conditions of one item share, and `by` "
                f"none that differs within an item. `by` is now: {', '.join(by) or 'empty'}."
            )
        of_cases = {name: [self._columns[name][case.row] for case in self.cases] for name in ("item", *by)}
        self.subsets: dict[str | None, np.ndarray] = dict(subsets(of_cases, by))

    def _groups(self) -> dict[tuple[str, str | None], dict[Any, dict[str, int]]]:
        """Returns the row of each condition of each item, under the formula and the name of the suite."""
        factor, within, columns = self.settings.factor, self.settings.within, self._columns
        found: dict[Any, Any] = defaultdict(lambda: defaultdict(dict))
        for row, (name, condition) in enumerate(zip(columns[within], columns[factor], strict=True)):
            if name is None or condition is None:
                continue
            suite = columns[SUITE][row] if SUITE in columns else None
            if not (formula := self.settings.formula or columns[FORMULA][row]):
                raise SemlakeError(
                    f"The text {columns['item'][row]!r} has no formula. Give its suite a prediction of the type "
                    "`formula`, or write a `formula` under [analysis.predictions]."
                )
            group = found[formula, suite][name, *(columns[each][row] for each in self._scope)]
            if (first := group.setdefault(condition, row)) != row:
                raise SemlakeError(
                    f"The texts {columns['item'][first]!r} and {columns['item'][row]!r} both have {within} {name!r} "
                    f"and {factor} {condition!r}, and a formula needs one such text. Under [analysis.predictions], "
                    "name the column that tells them apart in `by`."
                )
        return found

    def _cases(self, text: str, suite: str | None, groups: dict[Any, dict[str, int]]) -> list[Case]:
        try:
            if text not in self.formulas:
                if len(self.formulas) == MOST_FORMULAS:
                    raise SemlakeError(f"The texts have more than the limit of {MOST_FORMULAS:,} formulas.")
                self.formulas[text] = parse(text)
            places = self.formulas[text].places
            spans = {term: self._spans(term, place, list(groups.values())) for term, place in places.items()}
        except FormulaError as error:
            whose = "of [analysis.predictions]" if self.settings.formula else "in the texts' column `formula`"
            if suite:
                whose = f"{whose}, for the suite {suite!r}," if self.settings.formula else f"of the suite {suite!r}"
            raise SemlakeError(f"The formula {whose} {str(error).removesuffix('.')}. It reads: {text[:300]}") from None
        cases = []
        for number, ((name, *_), rows) in enumerate(groups.items()):
            own = {term: span for term in places if (span := spans[term][number])}
            cases.append(Case(name, text, min(rows.values()), own if len(own) == len(places) else None))
        return cases

    def _spans(self, term: Term, place: int, groups: list[dict[str, int]]) -> list[tuple[int, str] | None]:
        rows = [group.get(term.condition) for group in groups]
        if not (present := [row for row in rows if row is not None]):
            levels = list(dict.fromkeys(level for group in groups for level in group))
            raise FormulaError(
                f"names the condition {term.condition!r} at character {place}, which is no value of "
                f"{self.settings.factor}. {suggestion(term.condition, levels)}"
            )
        is_whole = term.region == WHOLE_TEXT
        found = {row: {WHOLE_TEXT} if is_whole else self.regions.find(row, term.region) for row in present}
        named = f"names the region {term.region!r} at character {place}"
        if not any(found.values()):
            names = list(dict.fromkeys(name for row in present for name, _ in self.regions.names(row)))
            advice = suggestion(term.region, [*names, WHOLE_TEXT])
            raise FormulaError(f"{named}, which no text in the condition {term.condition!r} has. {advice}")
        if several := next((own for own in found.values() if len(own) > 1), None):
            raise FormulaError(f"{named}, which could be {' or '.join(sorted(several))}. Write one of these")
        return [(row, min(found[row])) if row is not None and found[row] else None for row in rows]
