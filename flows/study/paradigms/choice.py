"""Paradigms in which the words most related to a cue are picked from a list of candidates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from semlake.extract.backends.protocol import Backend, Progress, Scoring
from semlake.extract.paradigms.asking import Judge, Stage
from semlake.extract.paradigms.trials import CandidateLists, Trial, shuffled
from semlake.extract.stimuli import prompts
from semlake.flows.study.paradigms.base import GeneratedParadigm, Paradigm, Subject, Work
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import RETEST_RUN
from semlake.lake.settings import ADDS, BY_CONTENT, only_for


class ListParadigm(Paradigm):
    kind, runs_setting = {"items": "lists", "answer_kind": "choice"}, "shuffles"

    candidates: int = Field(16, ge=3)
    """The most words that one trial offers to choose from."""
    picks: int = Field(2, ge=2)
    """How many of the offered words are to be chosen."""
    shuffles: Annotated[PositiveInt, ADDS] = 1
    """How often the vocabulary is shuffled and cut into lists. One shuffle offers each cue every other word once, so
    small vocabularies need several."""

    @property
    def n_asked(self) -> int:
        return self.picks

    def trials(self, subject: Subject, cues: Sequence[str], runs: range) -> list[Trial]:
        return self._lists(subject).plan(cues, runs)

    def trials_per_run(self, subject: Subject) -> int:
        return self._lists(subject).per_run

    def _lists(self, subject: Subject) -> CandidateLists:
        lists = CandidateLists(subject.words, self.candidates, subject.seed)
        if (smallest := (len(subject.words) - 1) // lists.per_run) <= self.picks:
            raise SemlakeError(
                f"{subject.series.paradigm}: lists of {smallest} candidates leave no choice of {self.picks} picks. "
                "Raise `candidates`."
            )
        return lists


class ForcedChoice(ListParadigm, GeneratedParadigm):
    slots = ("{cue}", "{candidates}")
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

    @property
    def asks_again(self) -> bool:
        return True

    def templates(self, condition: str) -> dict[str, str]:
        wording = self.wordings[condition]
        corrective = wording.corrective_prompt or self.corrective_prompt or prompts.CORRECTIVE[self.style]
        return {"prompt": wording.prompt, "corrective_prompt": corrective}

    def stages(self, subject: Subject) -> list[Stage]:
        prompt, corrective = self.templates(subject.series.condition).values()
        model, always, greedy = subject.model, self.constrain == "always", self._decoding(subject, self.max_new_tokens)
        sampling = model.retry_temperature or self.retry_temperature, model.retry_top_p or self.retry_top_p
        sampled = self._decoding(subject, self.max_new_tokens, *sampling)
        return [
            Stage("initial", prompt, greedy, always),
            *[Stage("corrective", corrective, greedy, always)] * self.greedy_retries,
            *[Stage("sampled", corrective, sampled, always)] * self.sampled_retries,
            *[Stage("constrained", prompt, greedy, True)] * (self.constrain == "last"),
        ]

    def work(self, subject: Subject) -> Iterator[Work]:
        yield from super().work(subject)
        if self.shuffles == 1:
            drawn = shuffled(len(subject.words), subject.seed, "retest")[: self.retest_cues]
            yield Work("attempts", tuple(subject.words[index] for index in sorted(drawn)), range(RETEST_RUN, 0))

    @model_validator(mode="after")
    def _check_corrective_prompt(self) -> Self:
        if missing := [slot for slot in self.slots if slot not in (self.corrective_prompt or slot)]:
            raise ValueError(f"corrective_prompt lacks the slot {missing[0]}")
        return self


class ScoredChoice(ListParadigm):
    """The likeliest candidates after a frame are the picks. dbt centres the scores and picks."""

    runs_per_shard, bytes_per_trial = 32, 90

    @property
    def built_in_prompt(self) -> str:
        return prompts.SCORED_CHOICE

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        self._check_options(subject, tokenizer, subject.words)
        return iter(())

    def work(self, subject: Subject) -> Iterator[Work]:
        """The candidate lists need no model, so more shuffles cost nothing."""
        yield Work("log_probabilities", subject.words, range(1))
        yield from (Work("offers", subject.words, runs) for runs in self._run_ranges())

    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        if work.kind == "offers":
            offers = subject.series.table(self.trials(subject, work.cues, work.runs), self.n_asked)
            progress(len(offers))
            return offers
        trials = [Trial(cue, 0) for cue in work.cues]
        scores = np.array(self._score(subject, trials, [subject.words] * len(trials), Scoring(), backend(), progress))
        cue_of, word_of = np.divmod(np.arange(scores.size), len(subject.words))
        return pa.table(
            {
                **subject.series.constant_columns(scores.size),
                "cue": pa.array(work.cues).take(cue_of),
                "word": pa.array(subject.words).take(word_of),
                "log_probability": scores.ravel(),
            }
        )
