"""Free association: name the words that the cue brings to mind. It is never asked again."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, PositiveInt

from semlake.extract.stimuli import prompts
from semlake.flows.study.paradigms.answers import Named
from semlake.flows.study.paradigms.base import GeneratedParadigm
from semlake.flows.study.paradigms.items import Words
from semlake.flows.study.paradigms.reading import AsText
from semlake.lake.settings import ADDS


class FreeAssociation(GeneratedParadigm):
    item_kind = Words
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

    @cached_property
    def reader(self) -> AsText:
        answer, sampling = Named("words", self.associations), (self.temperature, self.top_p)
        return AsText(answer, self.style == "chat", self.max_new_tokens, self.has_own_token_limit, sampling)
