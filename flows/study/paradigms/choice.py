"""Paradigms in which the words most related to a cue are picked from a list of candidates."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt

from semlake.extract.backends.protocol import Backend, Progress
from semlake.extract.paradigms.asking import Judge
from semlake.extract.paradigms.trials import Trial, shuffled
from semlake.extract.stimuli import prompts
from semlake.flows.study.paradigms.answers import Choice
from semlake.flows.study.paradigms.base import GeneratedParadigm, Paradigm, Work
from semlake.flows.study.paradigms.items import Lists
from semlake.flows.study.paradigms.reading import AsProbabilities, AsText, Subject
from semlake.lake.schemas.raw import RETEST_RUN
from semlake.lake.settings import ADDS, BY_CONTENT, only_for


class ListParadigm(Paradigm):
    item_kind, runs_setting = Lists, "shuffles"

    candidates: int = Field(16, ge=3)
    """The most words that one trial offers to choose from."""
    picks: int = Field(2, ge=2)
    """How many of the offered words are to be chosen."""
    shuffles: Annotated[PositiveInt, ADDS] = 1
    """How often the vocabulary is shuffled and cut into lists. One shuffle offers each cue every other word once, so
    small vocabularies need several."""


class ForcedChoice(ListParadigm, GeneratedParadigm):
    runs_per_shard, bytes_per_trial, built_in_n_asked = 8, 190, 2

    corrective_prompt: Annotated[str | None, BY_CONTENT] = None
    """Replaces the built-in prompt for asking again. `{answer}` is the latest answer."""
    max_new_tokens: PositiveInt = 10
    """The most tokens that the model may write in one answer. Left unset, it grows where the study's longest words need
    more."""
    greedy_retries: int = Field(1, ge=0, le=1)
    """With 1, an answer in the wrong format is first asked for again without sampling. With 0, that retry is
    skipped."""
    sampled_retries: NonNegativeInt = 5
    """How often an answer that is still in the wrong format is asked for again, with sampling."""
    retry_temperature: float = Field(0.5, gt=0)
    """The sampling temperature of those retries that sample."""
    retry_top_p: float = Field(0.9, gt=0, le=1)
    """Retries that sample keep only the likeliest tokens that together have this share of the probability."""
    constrain: Literal["never", "last", "always"] = "never"
    """When to force the model to answer with words from the list. `last` adds one such attempt after the retries have
    failed."""
    retest_cues: Annotated[NonNegativeInt, only_for("retest")] = 200
    """In a study with one shuffle, how many cues get a second one, to measure how well the choices repeat."""

    @property
    def built_in_prompt(self) -> str:
        return prompts.FORCED_CHOICE[self.style]

    @cached_property
    def reader(self) -> AsText:
        return AsText(
            Choice(self.picks),
            self.style == "chat",
            self.max_new_tokens,
            self.has_own_token_limit,
            greedy_retries=self.greedy_retries,
            sampled_retries=self.sampled_retries,
            retry_sampling=(self.retry_temperature, self.retry_top_p),
            constrain=self.constrain,
        )

    @property
    def asks_again(self) -> bool:
        return True

    def templates(self, condition: str) -> dict[str, str]:
        wording = self.wordings[condition]
        corrective = wording.corrective_prompt or self.corrective_prompt or prompts.CORRECTIVE[self.style]
        return {"prompt": wording.prompt, "corrective_prompt": corrective}

    def work(self, subject: Subject) -> Iterator[Work]:
        yield from super().work(subject)
        if self.shuffles == 1:
            words = subject.items.words
            drawn = shuffled(len(words), subject.seed, "retest")[: self.retest_cues]
            yield Work("attempts", tuple(words[index] for index in sorted(drawn)), range(RETEST_RUN, 0))


class ScoredChoice(ListParadigm):
    """The likeliest candidates after a frame are the picks. dbt centres the scores and picks."""

    runs_per_shard, bytes_per_trial = 32, 90
    slots: ClassVar = ("cue",)

    @property
    def built_in_prompt(self) -> str:
        return prompts.SCORED_CHOICE

    @cached_property
    def reader(self) -> AsProbabilities:
        return AsProbabilities(Choice(self.picks), is_chat=False)

    def work(self, subject: Subject) -> Iterator[Work]:
        """The candidate lists need no model, so more shuffles cost nothing."""
        yield Work("log_probabilities", subject.items.cues, range(1))
        yield from (work._replace(kind="offers") for work in super().work(subject))

    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        if work.kind == "offers":
            offers = subject.series.table(subject.items.trials(work.cues, work.runs), self.n_asked)
            progress(len(offers))
            return offers
        trials, words = [Trial(cue, 0) for cue in work.cues], subject.items.words
        scores = np.array(self.reader.score(subject, trials, [words] * len(trials), backend(), progress))
        cue_of, word_of = np.divmod(np.arange(scores.size), len(words))
        return pa.table(
            {
                **subject.series.constant_columns(scores.size),
                "cue": pa.array(work.cues).take(cue_of),
                "word": pa.array(words).take(word_of),
                "log_probability": scores.ravel(),
            }
        )
