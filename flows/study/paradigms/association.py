"""Free association: name the words that the cue brings to mind. It is never asked again."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveInt

from semlake.extract.paradigms.asking import Stage
from semlake.extract.paradigms.trials import Trial
from semlake.extract.stimuli import prompts
from semlake.flows.study.paradigms.base import GeneratedParadigm, Subject
from semlake.lake.settings import ADDS


class FreeAssociation(GeneratedParadigm):
    kind = {"items": "words", "answer_kind": "words"}
    runs_setting, runs_per_shard, bytes_per_trial, built_in_n_asked = "runs", 128, 130, 5

    runs: Annotated[PositiveInt, ADDS] = 126
    """Trials a cue."""
    associations: PositiveInt = 5
    """The words asked for."""
    temperature: float = Field(0.7, ge=0)
    """0 is greedy."""
    top_p: float = Field(0.95, gt=0, le=1)
    """1 samples from all tokens."""
    max_new_tokens: PositiveInt = 25
    """The token limit of an answer."""

    @property
    def built_in_prompt(self) -> str:
        return prompts.FREE_ASSOCIATION[self.style]

    @property
    def n_asked(self) -> int:
        return self.associations

    def trials(self, subject: Subject, cues: Sequence[str], runs: range) -> list[Trial]:
        return [Trial(cue, run) for cue in cues for run in runs]

    def stages(self, subject: Subject) -> list[Stage]:
        decoding = self._decoding(subject, self.max_new_tokens, self.temperature, self.top_p)
        return [Stage("initial", self.wordings[subject.series.condition].prompt, decoding)]
