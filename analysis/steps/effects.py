"""Effects: how a measure of the texts differs between the levels of their factors."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.factors import Comparison, EffectSettings, Factors
from semlake.analysis.inputs.measures import Measures, Series, find_measure
from semlake.analysis.inputs.subsets import SUBSET
from semlake.analysis.scopes import Scope
from semlake.analysis.stats.effects import FEWEST_FOR_WELCH, Mean, holm
from semlake.analysis.step import Step
from semlake.analysis.workspace import Workspace
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import ITEM, MODEL, flag, integer, integers, number, text, texts
from semlake.lake.schemas.results import result, strict
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

SIGNIFICANT = 0.05
_MEASURE = text("measure", "The measure, as the study file names it.")
_OF_COMPARISON = (
    text("name", "The effect's name in the study file."),
    _MEASURE,
    text("quantity", "The measure in words."),
    text("model", "The model's label. Null if the model is a factor."),
    text("condition", "The paradigm's condition. Null if it is a factor, and for surprisal."),
    SUBSET,
)
_UNIT = text("unit", "What `n` counts: a `group` of `within`, or a `text` where there are no groups.")


class Effects(Step):
    reads = ("items", Measures)
    tables = {
        "cell_means": result(
            "A cell of an effect's design, which is one level of each factor.",
            *_OF_COMPARISON,
            text("cell", "Its levels, with ` / ` between them."),
            texts("factors", "The factors."),
            texts("levels", "Its level of each factor."),
            integers("places", "The place of each level among those of its factor, from 0."),
            number("mean", "The mean over the complete groups, each of which counts once."),
            number("mean_low", "Lower end of the 95% t interval over them. Null if they are one, or all equal."),
            number("mean_high", "Its upper end."),
            integer("n", "The groups or texts that the mean is over."),
            integer("n_items", "The values in those groups. It is more than `n` if a group has several in a cell."),
            _UNIT,
        ),
        "effects": result(
            "A contrast: a level less its factor's first, or a difference between such differences.",
            *_OF_COMPARISON,
            text("term", "The factor of a main effect, or those of an interaction, as in `polarity:distance`."),
            text("contrast", "What is subtracted, as in `negated - plain`, or `(negated - plain) x (far - near)`."),
            texts("factors", "The term's factors."),
            texts("levels", "The level of each that is compared."),
            texts("baselines", "The first level of each, which is subtracted."),
            texts("averaged_over", "The other factors, whose levels weigh the same."),
            number("estimate", "The contrast of the cell means."),
            number("estimate_low", "Lower end of its own 95% t interval, which is Welch's if `test` is."),
            number("estimate_high", "Its upper end."),
            strict("estimate"),
            text("test", "`sign_flip` if every factor varies within groups, and otherwise `welch`."),
            number("p_value", "The test's two-sided p-value, for this contrast alone."),
            number(
                "p_adjusted",
                "The p-value after Holm's correction for `n_contrasts`. For `welch`, it starts from Student's p-value "
                "where that is larger.",
            ),
            integer("n_contrasts", "The contrasts of this name and model: those of the whole, or of all subsets."),
            flag("is_clear", "Whether `p_adjusted` is at most 0.05, 0 is outside the interval, and `n` is enough."),
            number("share_positive", "The share of the groups whose own contrast is above 0. Null for `welch`."),
            integer("n", "The groups or texts that have the measure in all their cells."),
            integer("n_left_out", "Those that do not, and are left out."),
            integer("n_unplaced", "The texts that are left out for an empty factor or `within`."),
            _UNIT,
            text("reason", "Why no effect could have been shown, such as too few groups."),
        ),
        "effect_values": result(
            "A text's value of a measure that an effect names, whether or not its group is complete.",
            _MEASURE,
            MODEL,
            text("condition", "The paradigm's condition. Null for surprisal."),
            ITEM,
            number("value", "The measure. Null if no answer was usable."),
        ),
    }

    class Settings(Section):
        effects: list[EffectSettings] = Field([], max_length=100)
        """Each compares a measure of the texts between the levels of some factors."""

        @field_validator("effects")
        @classmethod
        def _check_names(cls, effects: list[EffectSettings]) -> list[EffectSettings]:
            names = [each.name.lower() for each in effects]
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two effects have the name {twice[0]!r}")
            return effects

    settings: Settings

    @classmethod
    def scopes(cls, work: Workspace) -> list[Scope]:
        """The model may be a factor, so all dates are one part."""
        return [work.scope] if cls.own_settings(work.facts.settings).effects else work.dates[:1]

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        for effect in settings.effects:
            try:
                if not facts.items:
                    raise SemlakeError("The study has no [texts].")
                Factors(effect, facts.items, find_measure(effect.measure, facts).series(facts)).check()
            except SemlakeError as error:
                advice = "Change the study file, or if data was removed, run it again."
                raise SemlakeError(f"The effect {effect.name!r} does not fit the study. {error} {advice}") from None

    def start(self) -> None:
        self._values: dict[tuple[str, Series], pa.Table] = {}
        for effect in self.settings.effects:
            measure, items = find_measure(effect.measure, self.work.facts), self.read("items")[0].read()
            if not (found := self.read(Measures).by_series(measure, items)):
                continue
            for (model, condition), own in found.items():
                same = {"measure": effect.measure, "model": model, "condition": condition}
                schema, columns = self.tables["effect_values"], {"item": items["item"], "value": own["value"]}
                columns = {name: pa.repeat(same.get(name), len(items)) for name in schema.names} | columns
                self._values[effect.measure, (model, condition)] = pa.table(columns, schema=schema)
            values = (np.array([own[name].to_numpy() for own in found.values()]) for name in ("value", "strict_value"))
            self.compare(Factors(effect, items, list(found)), measure.quantity, *values)

    def compare(self, factors: Factors, quantity: str, values: np.ndarray, strict_values: np.ndarray) -> None:
        effect, families = factors.settings, defaultdict[Any, list[Document]](list)
        is_repaired = not np.array_equal(values, strict_values, equal_nan=True)
        strictly = factors.comparisons(strict_values)
        for each in factors.comparisons(values):
            key = {"name": effect.name, "measure": effect.measure, "quantity": quantity, "subset": each.subset}
            key |= {"model": each.series[0], "condition": each.series[1], "unit": "group" if effect.within else "text"}
            for row in _cell_means(effect, each):
                self.add("cell_means", **key, **row)
            rows = list(_contrasts(factors, each))
            strict_rows = _contrasts(factors, next(strictly)) if is_repaired else rows
            estimates = {(row.get("term"), row.get("levels")): row.get("estimate") for row in strict_rows}
            families[each.series[0], each.subset is None] += (
                key | row | {"strict_estimate": estimates.get((row.get("term"), row.get("levels")))} for row in rows
            )
        for family in families.values():
            for row in _judged(family):
                self.add("effects", **row)

    def finish(self) -> None:
        super().finish()
        if self._values:
            self.finished["effect_values"] = pa.concat_tables(self._values.values())


def _ends(name: str, mean: Mean | None) -> Document:
    return {name: mean.value, f"{name}_low": mean.low, f"{name}_high": mean.high} if mean else {}


def _cell_means(effect: EffectSettings, comparison: Comparison) -> Iterator[Document]:
    if not (groups := comparison.groups):
        return
    cells = np.ravel_multi_index(tuple(comparison.codes[:, groups.is_used]), groups.shape)
    sizes = np.bincount(cells, minlength=np.prod(groups.shape)).reshape(groups.shape)
    for places, mean, n in groups.cells():
        levels = [own[place] for own, place in zip(comparison.levels, places, strict=True)]
        cell = {"cell": " / ".join(levels), "factors": effect.factors, "levels": levels, "places": [*places]}
        yield cell | _ends("mean", mean) | {"n": n, "n_items": int(sizes[places])}


def _contrasts(factors: Factors, comparison: Comparison) -> Iterator[Document]:
    groups, fault = comparison.groups, factors.fault(comparison)
    counts = {"n": groups.n, "n_left_out": groups.n_left_out} if groups else {}
    counts["n_unplaced"] = comparison.n_unplaced
    if not groups or not groups.fewest:
        yield counts | {"reason": fault}
        return
    for each in groups.contrasts():
        chosen = zip(factors.settings.factors, comparison.levels, each.levels, strict=True)
        names, levels, firsts = zip(*((name, own[code], own[0]) for name, own, code in chosen if code), strict=True)
        parts = [f"{level} - {first}" for level, first in zip(levels, firsts, strict=True)]
        reason = fault
        if not reason and each.test == "welch" and groups.fewest < FEWEST_FOR_WELCH:
            reason = f"a cell has only {groups.fewest} independent values, and the test needs {FEWEST_FOR_WELCH}"
        if not reason and each.mean.p_value is None:
            reason = "the measure does not vary within any cell"
        yield {
            "term": ":".join(names),
            "averaged_over": [name for name in factors.settings.factors if name not in names],
            "contrast": " x ".join(f"({part})" for part in parts) if parts[1:] else parts[0],
            **{"factors": names, "levels": levels, "baselines": firsts, "test": each.test, "reason": reason},
            **{"p_value": each.mean.p_value, "share_positive": each.share_positive},
            **{"least_p": each.least_p, "cautious_p": each.cautious_p},
            **_ends("estimate", each.mean),
            **counts,
        }


def _judged(family: list[Document]) -> Iterator[Document]:
    """A contrast that cannot be claimed is no chance of a false claim, so it does not count against the others."""
    tested = [row for row in family if not row["reason"]]
    for row, adjusted in zip(tested, holm([row["cautious_p"] for row in tested]).tolist(), strict=True):
        holds_zero = row["estimate_low"] is not None and row["estimate_low"] <= 0 <= row["estimate_high"]
        row |= {"p_adjusted": adjusted, "n_contrasts": len(tested)}
        row["is_clear"] = adjusted <= SIGNIFICANT and not holds_zero
        if adjusted > SIGNIFICANT and row["least_p"] * len(tested) > SIGNIFICANT:
            among = f" among {len(tested):,} contrasts" if tested[1:] else ""
            row["reason"] = f"with {row['n']:,} {row['unit']}s, the test has too few to show any effect{among}"
    for row in family:
        yield {"is_clear": False} | {
            name: value for name, value in row.items() if name not in ("least_p", "cautious_p")
        }
