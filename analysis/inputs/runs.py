"""Behaviour from part of its runs. A participant counts as a run."""

from collections.abc import Iterator

import numpy as np

from semlake.analysis.inputs.behavior import OF_SERIES, Behavior
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.counts import ppmi, row_cosines, runs_needed, spearman_brown
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Keep, Similarity, on_demand
from semlake.lake.schemas.columns import CONDITION, MODEL, PARADIGM, flag, integer, number, text
from semlake.lake.schemas.raw import RETEST_RUN
from semlake.lake.schemas.results import N_WORDS, REASON, result
from semlake.lake.sealed import Document

LEAST_RELIABILITY = 0.5
"""No finding rests on a measure with less."""


def reliability(behavior: Behavior, runs: "Runs | None" = None) -> Document:
    """Returns its columns of the table `reliability`. A caller that has the runs at hand saves reading them again."""
    return behavior.remember(reliability, lambda: (runs or Runs(behavior)).reliability())


def ceiling(one: Behavior, other: Behavior) -> float | None:
    first, second = (reliability(each)["reliability"] for each in (one, other))
    return first and second and (first * second) ** 0.5


def stepped_up(r: float | None, factor: float, reason: str | None) -> Document:
    """Returns the columns that follow from the correlation `r` of two parts, where the whole is `factor` times one."""
    if r is None or r <= 0:
        return {"r": r, "reliability": None, "reason": reason or "the halves do not agree at all"}
    return {"r": r, "reliability": (whole := spearman_brown(r, factor)), "noise_ceiling": whole**0.5}


class Runs:
    """It holds a behaviour's usable responses by run."""

    def __init__(self, behavior: Behavior) -> None:
        self._behavior = behavior
        is_counted = (
            f"is_usable and reading in (select reading from usable_associations where {OF_SERIES} and is_counted)"
        )
        self._cells = behavior.cells("responses", "run::int as run, candidate_group::int as part", is_counted)
        runs = behavior.query(
            f"select run, max(candidate_group) + 1 as n from trials where {OF_SERIES} group by run order by run"
        )
        self._runs, self._n_groups = runs["run"][runs["run"] != RETEST_RUN], int(runs["n"].max())

    def reliability(self) -> Document:
        run, n_half = self._cells["run"], len(self._runs) // 2
        if n_half:
            measure, factor = "split_half", len(self._runs) / n_half
            halves = [np.isin(run, self._runs[start : 2 * n_half : 2]) for start in (0, 1)]
        else:
            # The study is one shuffle, so two shuffles give its reliability with no correction.
            measure, factor = "retest", 1.0
            is_retested = np.isin(self._cells["row"], self._cells["row"][run == RETEST_RUN])
            halves = [run == RETEST_RUN, is_retested & (run != RETEST_RUN)]
        found = Estimate(None, 0, reason="one run has no halves")
        if has_halves := bool(n_half or halves[0].any()):
            found = correlate(self._similarity(halves[0]), self._similarity(halves[1], on_demand))
        row = stepped_up(found.value, factor, found.reason) | {"measure": measure, "runs": n_half or 1}
        is_short = (row["reliability"] or 0) < LEAST_RELIABILITY
        # Probabilities are read without noise, so only an answer that was written can be too noisy.
        is_text = self._behavior.query(f"select is_text from paradigms where {OF_SERIES}")["is_text"].all()
        row["is_too_noisy"] = bool(is_text and has_halves and (is_short or (found.interval("r")["r_low"] or 0) <= 0))
        if row["is_too_noisy"] and is_short and row["reliability"]:
            row["runs_needed"] = runs_needed(row["reliability"], len(self._runs), LEAST_RELIABILITY)
        return row | {"n_words": found.n_words}

    def budgets(self, fractions: list[float]) -> Iterator[tuple[Document, Similarity]]:
        """Less than one shuffle changes which pairs were offered, so it is called coverage."""
        run, seen = self._cells["run"], {0.0, float(len(self._runs))}
        for fraction in sorted(fractions):
            wanted = fraction * len(self._runs)
            n_groups = round(wanted * self._n_groups)
            if wanted >= 1 or n_groups == self._n_groups:
                amount, measure = float(round(wanted)), "runs"
                kept = np.isin(run, self._runs[: round(wanted)])
            else:
                amount, measure = n_groups / self._n_groups, "coverage"
                kept = (run == self._runs[0]) & (self._cells["part"] < n_groups)
            if amount not in seen:
                seen.add(amount)
                yield {"measure": measure, "runs": amount}, self._similarity(kept)
        yield {"measure": "runs", "runs": len(self._runs)}, self._behavior.ppmi

    def _similarity(self, kept: np.ndarray, keep: Keep | None = None) -> Similarity:
        counts = self._behavior.as_matrix(self._cells, np.ones(len(kept), np.float32), kept)
        return row_cosines(self._behavior.of_sample(ppmi(counts)), keep or self._behavior.work.shelve)


RELIABILITY = result(
    "A paradigm's split halves, or its RSA at a layer with part of its trials.",
    MODEL,
    PARADIGM,
    CONDITION,
    text("measure", "`split_half` or `retest`; for budgets `runs`, or `coverage` below one shuffle."),
    text("strategy", "The strategy of the states that a budget is compared with."),
    integer("layer", "The layer that a budget is compared with."),
    number("runs", "The runs in each half, or in the budget."),
    number("r", "The correlation between the halves, or between the budget's behaviour and the layer."),
    number("reliability", "That of all the runs, by Spearman-Brown. It does not cover the wording. Null for budgets."),
    number("noise_ceiling", "Its square root: the highest RSA to expect."),
    flag("is_too_noisy", "Whether the reliability is under 0.5, or the halves do not clearly correlate."),
    integer("runs_needed", "The runs that would bring a lower reliability up to 0.5, by Spearman-Brown."),
    N_WORDS,
    REASON,
)
