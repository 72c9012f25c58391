"""What a model's surprisal adds to a baseline in predicting people's reading times."""

import itertools
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from semlake.analysis.inputs.readings import Reading, Readings
from semlake.analysis.inputs.surprisals import Surprisals
from semlake.analysis.stats.effects import holm
from semlake.analysis.stats.reading import Fit, compare, fit_added, split_half_reliability
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import MODEL, flag, integer, number, text
from semlake.lake.schemas.results import REASON, interval, result
from semlake.lake.sealed import Document

SHIFT_LEVEL = 0.01
_WHAT = (text("name", "The name of the `[[readings]]`."), text("measure", "The column that is predicted."))
_AMOUNTS = (
    integer("n_words", "The words that have the measure and every predictor, and are not skipped."),
    integer("n_texts", "The different texts that they are in."),
)


class ReadingFits(Step):
    reads = (Readings, Surprisals)
    tables = {
        "reading_fits": result(
            "A measure of people's reading, predicted from a model's surprisal.",
            MODEL,
            *_WHAT,
            number("gain", "The log-likelihood that surprisal adds to the baseline, in nats a word of held-out texts."),
            *interval("gain", "text"),
            number("in_sample_gain", "The log-likelihood that it adds over all words, with none held out."),
            number("slope", "How much the measure grows with one nat of the word's own surprisal."),
            *interval("slope", "text"),
            number("r2", "The share of the measure's variance that is predicted in held-out texts, with surprisal."),
            number("baseline_r2", "The same for the baseline alone."),
            number(
                "ceiling",
                "The highest `r2` that the participants' agreement allows: the correlation between halves of them, "
                "stepped up to their full number. Null without participants, or if most words have only one.",
            ),
            *_AMOUNTS,
            integer("n_left_out", "The words that have the measure, but are skipped or lack a predictor."),
            number("next_slope", "The slope of the next word's surprisal, in a fit that has it too."),
            *interval("next_slope", "text"),
            flag(
                "seems_shifted",
                "Whether that slope is clear (p < 0.01) and at least half the size of the word's own in that fit.",
            ),
            REASON,
        ),
        "reading_comparisons": result(
            "Two models' gains for one measure of reading, on the words that both have.",
            MODEL,
            text("other_model", "The model that it is compared with."),
            *_WHAT,
            number("difference", "The model's `gain` less the other's."),
            *interval("difference", "text"),
            number("p_value", "From flipping the sign of each text's part in the difference."),
            number("p_holm", "The p-value with Holm's correction for all pairs of models on this measure."),
            *_AMOUNTS,
            REASON,
        ),
    }

    def start(self) -> None:
        surprisals = self.read(Surprisals)
        for name, reading in self.read(Readings).by_name.items():
            values = {model: reading.by_word(surprisals.words(model), "value") for model in surprisals.models}
            for measure in reading.settings["measures"]:
                fits, at = _Fits(reading, measure, values), {"name": name, "measure": measure}
                for model in values:
                    self.add("reading_fits", model=model, **at, **fits.of_model(model))
                for row in fits.comparisons():
                    self.add("reading_comparisons", **at, **row)


class _Fits:
    """These are all models' fits to one measure."""

    def __init__(self, reading: Reading, measure: str, surprisals: Mapping[str, np.ndarray]) -> None:
        self._reading, self._measure, self._values = reading, measure, reading.column(measure)
        self._added = {model: reading.with_spillover(values) for model, values in surprisals.items()}
        is_usable = np.isfinite(self._values) & np.isfinite(reading.baseline).all(axis=1) & ~reading.is_skipped
        self._used = {model: is_usable & np.isfinite(added).all(axis=1) for model, added in self._added.items()}

    def of_model(self, model: str) -> Document:
        fit, used, halves = self._own[model], self._used[model], self._reading.halves(self._measure)
        return {
            **fit.gain.columns("gain", np.inf),
            **(fit.slopes[0].interval("slope", np.inf) if fit.slopes else {}),
            **{name: getattr(fit, name) for name in ("in_sample_gain", "r2", "baseline_r2")},
            "ceiling": None if halves is None else split_half_reliability(halves[used]),
            "n_texts": self._n_texts(used),
            "n_left_out": int(np.isfinite(self._values).sum() - used.sum()),
            **self._shift(model),
        }

    def comparisons(self) -> list[Document]:
        rows: list[Document] = []
        for one, other in itertools.combinations(self._added, 2):
            both = self._used[one] & self._used[other]
            fits = (
                self._own[model] if (both == self._used[model]).all() else self._fit(self._added[model], both)
                for model in (one, other)
            )
            difference, p_value = compare(*(fit.gain for fit in fits))
            found = difference.columns("difference", np.inf) | {"p_value": p_value, "n_texts": self._n_texts(both)}
            rows.append({"model": one, "other_model": other} | found)
        tested = [row for row in rows if row["p_value"] is not None]
        for row, corrected in zip(tested, holm([row["p_value"] for row in tested]) if tested else (), strict=True):
            row["p_holm"] = float(corrected)
        return rows

    @cached_property
    def _own(self) -> dict[str, Fit]:
        return {model: self._fit(added, self._used[model]) for model, added in self._added.items()}

    def _fit(self, added: np.ndarray, used: np.ndarray) -> Fit:
        reading = self._reading
        return fit_added(self._values[used], reading.baseline[used], added[used], reading.text_numbers[used])

    def _n_texts(self, used: np.ndarray) -> int:
        return len(np.unique(self._reading.text_numbers[used]))

    def _shift(self, model: str) -> Document:
        """Readers can glimpse the next word, so a slope that is small beside the word's own is no sign of a shift."""
        from scipy import special

        following = self._reading.before(self._added[model][:, 0], -1)
        slopes = self._fit(np.c_[self._added[model], following], self._used[model] & np.isfinite(following)).slopes
        if not slopes or (ahead := slopes[-1]).deviations is None:
            return {}
        least = special.stdtrit(ahead.freedom, 1 - SHIFT_LEVEL / 2) * np.linalg.norm(ahead.deviations)
        seems_shifted = abs(ahead.value or 0) > max(least, abs(slopes[0].value or 0) / 2)
        return ahead.interval("next_slope", np.inf) | {"seems_shifted": bool(seems_shifted)}
