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
    """How often each cue is asked."""
    associations: PositiveInt = 5
    """How many words the model is asked to name in one answer."""
    temperature: float = Field(0.7, ge=0)
    """The sampling temperature. At 0 the model always gives its likeliest token, and higher values give more varied
    answers."""
    top_p: float = Field(0.95, gt=0, le=1)
    """Sampling keeps only the likeliest tokens that together have this share of the probability. 1 keeps them all."""
    max_new_tokens: PositiveInt = 25
    """The most tokens that the model may write in one answer. Left unset, it grows where the study's longest words need
    more."""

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
