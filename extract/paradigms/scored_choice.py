"""Scored choice: the likeliest candidates after a frame are the picks. dbt centres and picks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from semlake.extract.backends.protocol import Backend, Progress, ignore_progress
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.protocol import Stage
from semlake.extract.paradigms.trials import CandidateLists, Series, Trial


@dataclass(frozen=True)
class ScoredChoice:
    lists: CandidateLists
    n_asked: int
    prompt: str
    stages: tuple[Stage, ...] = ()

    @property
    def trials_per_run(self) -> int:
        return self.lists.per_run

    def plan(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return self.lists.plan(cues, runs)

    def first_prompt(self, trial: Trial) -> str:
        return render(self.prompt, trial, self.n_asked)

    def log_probabilities(
        self, series: Series, cues: Sequence[str], backend: Backend, progress: Progress = ignore_progress
    ) -> pa.Table:
        words = self.lists.words
        scores = backend.score([self.first_prompt(Trial(cue, 0)) for cue in cues], words, progress)
        cue_of, word_of = np.divmod(np.arange(scores.size), len(words))
        return pa.table(
            {
                **series.constant_columns(scores.size),
                "cue": pa.array(cues).take(cue_of),
                "word": pa.array(words).take(word_of),
                "log_probability": scores.ravel(),
            }
        )
