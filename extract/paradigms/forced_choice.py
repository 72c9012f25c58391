"""Forced choice: pick the candidates that are most related to the cue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from semlake.extract.backends.protocol import Decoding
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.protocol import Stage
from semlake.extract.paradigms.trials import CandidateLists, Trial


@dataclass(frozen=True)
class ForcedChoice:
    lists: CandidateLists
    n_asked: int
    prompt: str
    corrective_prompt: str
    greedy: Decoding
    greedy_retries: int
    sampled_retries: int
    retry_temperature: float
    retry_top_p: float
    constrain: str

    @property
    def trials_per_run(self) -> int:
        return self.lists.per_run

    @property
    def stages(self) -> list[Stage]:
        always = self.constrain == "always"
        sampled = replace(self.greedy, temperature=self.retry_temperature, top_p=self.retry_top_p)
        return [
            Stage("initial", self.prompt, self.greedy, always),
            *[Stage("corrective", self.corrective_prompt, self.greedy, always)] * self.greedy_retries,
            *[Stage("sampled", self.corrective_prompt, sampled, always)] * self.sampled_retries,
            *[Stage("constrained", self.prompt, self.greedy, True)] * (self.constrain == "last"),
        ]

    def plan(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return self.lists.plan(cues, runs)

    def first_prompt(self, trial: Trial) -> str:
        return render(self.prompt, trial, self.n_asked)
