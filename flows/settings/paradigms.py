"""The settings of the three paradigms."""

from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from semlake.analysis.settings import Section
from semlake.extract.stimuli import prompts
from semlake.lake.schemas.raw import DEFAULT_CONDITION


class Wording(Section):
    prompt: str
    """This condition's prompt."""
    corrective_prompt: str | None = None
    """In forced choice, its corrective prompt. By default the paradigm's."""


class ParadigmSettings(Section):
    slots: ClassVar[tuple[str, ...]] = ("{cue}",)

    prompt: str | None = None
    """Replaces the built-in prompt. Its slots are `{cue}`, `{candidates}`, and `{n}` for the words asked."""
    conditions: dict[str, Wording] = {}
    """More wordings by name, each run beside the `default` one."""

    @property
    def built_in_prompt(self) -> str:
        raise NotImplementedError

    @property
    def n_asked(self) -> int:
        raise NotImplementedError

    @property
    def n_runs(self) -> int:
        raise NotImplementedError

    @property
    def wordings(self) -> dict[str, Wording]:
        return {DEFAULT_CONDITION: Wording(prompt=self.prompt or self.built_in_prompt), **self.conditions}

    @model_validator(mode="after")
    def _check_prompts(self) -> Self:
        if DEFAULT_CONDITION in self.conditions:
            raise ValueError(f"the condition {DEFAULT_CONDITION!r} is the paradigm's own `prompt`")
        for name, wording in self.wordings.items():
            for template in filter(None, (wording.prompt, wording.corrective_prompt)):
                if missing := [slot for slot in self.slots if slot not in template]:
                    raise ValueError(f"the prompt of the condition {name!r} lacks the slot {missing[0]}")
        return self


class TextParadigmSettings(ParadigmSettings):
    built_in_n_asked: ClassVar[int]

    style: Literal["chat", "few_shot"] = "chat"
    """`chat` is one user turn in the model's template. `few_shot` is plain text that ends at a line break."""

    @model_validator(mode="after")
    def _check_worked_example(self) -> Self:
        if self.prompt is None and self.n_asked != self.built_in_n_asked:
            raise ValueError(f"the built-in prompt's examples show {self.built_in_n_asked} words, so write a `prompt`")
        return self


class ChoiceSettings(Section):
    candidates: int = Field(16, ge=3)
    """The most candidates in a trial."""
    picks: int = Field(2, ge=2)
    """How many to choose."""
    shuffles: PositiveInt = 1
    """Runs. Each offers a cue every other word once, so small vocabularies need several."""

    @property
    def n_asked(self) -> int:
        return self.picks

    @property
    def n_runs(self) -> int:
        return self.shuffles


class ForcedChoiceSettings(ChoiceSettings, TextParadigmSettings):
    slots = ("{cue}", "{candidates}")
    built_in_n_asked = 2

    corrective_prompt: str | None = None
    """Replaces the built-in prompt for asking again. `{answer}` is the latest answer."""
    max_new_tokens: PositiveInt = 10
    """The token limit of an answer."""
    greedy_retries: int = Field(1, ge=0, le=1)
    """Whether a non-compliant answer is asked again greedily, 0 or 1."""
    sampled_retries: NonNegativeInt = 5
    """How often it is then asked again with sampling."""
    retry_temperature: float = Field(0.5, gt=0)
    """Of the sampled retries."""
    retry_top_p: float = Field(0.9, gt=0, le=1)
    """Of the sampled retries."""
    constrain: Literal["never", "last", "always"] = "never"
    """When only unused candidates can be spelled. `last` adds such an attempt after the retries."""
    retest_cues: NonNegativeInt = 200
    """With one shuffle, the cues that get a second one to measure reliability."""

    @property
    def built_in_prompt(self) -> str:
        return prompts.FORCED_CHOICE[self.style]

    @model_validator(mode="after")
    def _check_corrective_prompt(self) -> Self:
        if missing := [slot for slot in self.slots if slot not in (self.corrective_prompt or slot)]:
            raise ValueError(f"corrective_prompt lacks the slot {missing[0]}")
        return self


class FreeAssociationSettings(TextParadigmSettings):
    built_in_n_asked = 5

    runs: PositiveInt = 126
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

    @property
    def n_runs(self) -> int:
        return self.runs


class ScoredChoiceSettings(ChoiceSettings, ParadigmSettings):
    @property
    def built_in_prompt(self) -> str:
        return prompts.SCORED_CHOICE
