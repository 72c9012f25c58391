"""Behaviour from part of the trials: split halves, and smaller budgets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.counts import ppmi, row_cosines, spearman_brown
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Keep, Similarity, in_memory
from semlake.analysis.steps.behavior import Behavior
from semlake.analysis.steps.workspace import Workspace
from semlake.lake.schemas.raw import RETEST_RUN
from semlake.lake.sql import literal


class Runs:
    """A behaviour's usable responses, by run."""

    def __init__(self, work: Workspace, behavior: Behavior) -> None:
        self._work, self._behavior = work, behavior
        is_counted = f"is_usable and reading = {literal(work.description['count_with'])}"
        self._cells = behavior.cells("responses", "run::int as run, candidate_group::int as part", is_counted)
        runs = behavior.query(
            "select run, max(candidate_group) + 1 as n from trials where {series} group by run order by run"
        )
        self._runs, self._n_groups = runs["run"][runs["run"] != RETEST_RUN], int(runs["n"].max())

    def record_reliability(self) -> None:
        run, n_half = self._cells["run"], len(self._runs) // 2
        if n_half:
            measure, factor = "split_half", len(self._runs) / n_half
            halves = [np.isin(run, self._runs[start : 2 * n_half : 2]) for start in (0, 1)]
        else:
            # The study is one shuffle, so two shuffles give its reliability with no correction.
            measure, factor = "retest", 1.0
            is_retested = np.isin(self._cells["row"], self._cells["row"][run == RETEST_RUN])
            halves = [run == RETEST_RUN, is_retested & (run != RETEST_RUN)]
        if n_half or halves[0].any():
            found = correlate(self._similarity(halves[0]), self._similarity(halves[1]))
        else:
            found = Estimate(None, 0, reason="one run has no halves")
        reliability = spearman_brown(found.value, factor) if found.value is not None and found.value > 0 else None
        self._work.add(
            "reliability",
            **self._behavior.series._asdict(),
            measure=measure,
            runs=n_half or 1,
            r=found.value,
            reliability=reliability,
            noise_ceiling=reliability and reliability**0.5,
            n_words=found.n_words,
            reason=found.reason or (None if reliability else "the halves do not agree at all"),
        )

    def budgets(self) -> Iterator[tuple[dict[str, Any], Similarity]]:
        """Less than one shuffle changes which pairs were offered, so it is called coverage."""
        run, seen = self._cells["run"], {0.0, float(len(self._runs))}
        for fraction in sorted(self._work.settings.budgets):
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
                yield {"measure": measure, "runs": amount}, self._similarity(kept, self._work.shelve)
        yield {"measure": "runs", "runs": len(self._runs)}, self._behavior.ppmi

    def _similarity(self, kept: np.ndarray, keep: Keep = in_memory) -> Similarity:
        return row_cosines(ppmi(self._behavior.as_matrix(self._cells, np.ones(len(kept), np.float32), kept)), keep)
