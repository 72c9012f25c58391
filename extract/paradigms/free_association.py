"""Free association: name the words that the cue brings to mind. It is never asked again."""

from collections.abc import Sequence
from dataclasses import dataclass

from semlake.extract.backends.protocol import Decoding
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.protocol import Stage
from semlake.extract.paradigms.trials import Trial


@dataclass(frozen=True)
class FreeAssociation:
    n_asked: int
    prompt: str
    decoding: Decoding
    trials_per_run: int = 1

    @property
    def stages(self) -> list[Stage]:
        return [Stage("initial", self.prompt, self.decoding)]

    def plan(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return [Trial(cue, run) for cue in cues for run in runs]

    def first_prompt(self, trial: Trial) -> str:
        return render(self.prompt, trial, self.n_asked)
