"""The two ways to read a model's answer: as the text that it writes, or as the probabilities of the options."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from semlake.extract.backends.options import Spelling, spell_options
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import Backend, Decoding, Progress, Scoring
from semlake.extract.paradigms.asking import Intervene, Judge, Stage, answer_lead, ask, change_for, render
from semlake.extract.paradigms.trials import Series, Trial
from semlake.flows.study.paradigms.answers import Answer
from semlake.flows.study.paradigms.items import Items
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.errors import SemlakeError

CountTokens = Callable[[list[str]], list[int]]


@dataclass(frozen=True)
class Subject:
    """A subject is one model under one condition, with the paradigm's items and that condition's prompts."""

    series: Series
    model: ModelSettings
    items: Items
    templates: dict[str, str]
    intervene: Intervene | None = None
    """It is set only while the trials are being collected."""
    tokens_needed: int = 0
    """Once the model's tokenizer is at hand, this is the length of the longest well-formed answer."""
    most_stages: int | None = None
    """With 1, no answer is asked for again."""

    @property
    def seed(self) -> int:
        return self.items.seed


@dataclass(frozen=True)
class Reader(ABC):
    shard_kind: ClassVar[str]

    answer: Answer
    is_chat: bool

    @abstractmethod
    def collect(
        self, subject: Subject, trials: Sequence[Trial], backend: Backend, judge: Judge, progress: Progress
    ) -> pa.Table: ...

    @abstractmethod
    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        """Raises if the model cannot be asked so, and yields what its user should know first."""

    def stages(self, subject: Subject) -> list[Stage]:
        """Returns the ways in which a trial is asked for text, one after another."""
        return []

    def tokens_needed(self, subject: Subject, count_tokens: CountTokens) -> int:
        return 0


@dataclass(frozen=True)
class AsText(Reader):
    shard_kind = "attempts"

    max_new_tokens: int
    is_limit_fixed: bool
    """A limit that the study does not set grows with its words."""
    sampling: tuple[float, float] = (0, 1)
    """A way of sampling is a temperature and a `top_p`."""
    greedy_retries: int = 0
    sampled_retries: int = 0
    retry_sampling: tuple[float, float] = (0, 1)
    constrain: str = "never"

    def stages(self, subject: Subject) -> list[Stage]:
        model, always = subject.model, self.constrain == "always"
        prompt, corrective = subject.templates["prompt"], subject.templates.get("corrective_prompt", "")
        limit = self.max_new_tokens if self.is_limit_fixed else max(self.max_new_tokens, subject.tokens_needed)
        stop, (temperature, top_p) = (*model.stop, *["\n"] * (not self.is_chat)), self.retry_sampling
        first = Decoding(self.is_chat, limit, *self.sampling, stop)
        sampled = Decoding(
            self.is_chat, limit, model.retry_temperature or temperature, model.retry_top_p or top_p, stop
        )
        return [
            Stage("initial", prompt, first, always),
            *[Stage("corrective", corrective, first, always)] * self.greedy_retries,
            *[Stage("sampled", corrective, sampled, always)] * self.sampled_retries,
            *[Stage("constrained", prompt, first, True)] * (self.constrain == "last"),
        ][: subject.most_stages]

    def collect(
        self, subject: Subject, trials: Sequence[Trial], backend: Backend, judge: Judge, progress: Progress
    ) -> pa.Table:
        stages, n_asked = self.stages(subject), self.answer.n_asked
        return ask(stages, n_asked, subject.series, trials, backend, judge, subject.seed, progress, subject.intervene)

    def tokens_needed(self, subject: Subject, count_tokens: CountTokens) -> int:
        lead = answer_lead(self.stages(subject)[0])
        return 0 if self.answer.is_number else _longest_answer(subject.items, lead, self.answer.n_asked, count_tokens)

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        """Tries the study's own token limit on well-formed answers made of its words, each with its end token."""
        lead, words = answer_lead(self.stages(subject)[0]), subject.items.answer_words
        if not self.is_limit_fixed or self.answer.is_number or not words:
            return
        answers = [
            lead + ", ".join(words[(start + 7 * place) % len(words)] for place in range(self.answer.n_asked))
            for start in range(len(words))
        ]
        lengths = [len(ids) + 1 for ids in tokenizer(answers, add_special_tokens=False)["input_ids"]]
        if n_cut := sum(length > self.max_new_tokens for length in lengths):
            yield (
                f"{subject.series.paradigm}.max_new_tokens = {self.max_new_tokens} would cut about "
                f"{n_cut / len(lengths):.1%} of {subject.model.label}'s well-formed answers. "
                f"The longest needs {max(lengths)} tokens. Left unset, the limit has room for all of them."
            )


class AsProbabilities(Reader):
    shard_kind = "option_scores"

    def collect(
        self, subject: Subject, trials: Sequence[Trial], backend: Backend, judge: Judge, progress: Progress
    ) -> pa.Table:
        options = [self.answer.options(trial.candidates or ()) for trial in trials]
        scores = self.score(subject, trials, options, backend, progress)
        for place, trial in enumerate(trials):
            if trial.option_names:
                options[place], scores[place] = summed_spellings(trial.option_names, scores[place])
        table = subject.series.table(trials, self.answer.n_asked)
        return table.append_column("options", [options]).append_column("log_probabilities", [scores])

    def score(
        self,
        subject: Subject,
        trials: Sequence[Trial],
        options: Sequence[Sequence[str]],
        backend: Backend,
        progress: Progress,
    ) -> list[np.ndarray]:
        template, n_asked = subject.templates["prompt"], self.answer.n_asked
        prompts = [render(template, trial, n_asked) for trial in trials]
        changes = [change_for(subject.intervene, template, trial, n_asked) for trial in trials]
        how = Scoring(self.is_chat, self.answer.is_number, exclusive=self.answer.judged_as == "option")
        return backend.score(prompts, options, how, progress, changes)

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        shown = Presentation(self.is_chat, subject.model.system_prompt)
        prompt = render(subject.templates["prompt"], subject.items.first_trial, self.answer.n_asked)
        options = self.answer.options(subject.items.answer_words)
        try:
            _, spelled, _ = spell_options(tokenizer, shown, [prompt], [options], self.answer.is_number)
            if self.answer.judged_as == "option" and len({each[0] for each in spelled}) < len(spelled):
                _check_options_differ(subject.items, dict(zip(options, (each[0] for each in spelled), strict=True)))
        except SemlakeError as error:
            raise SemlakeError(f"{subject.model.label} cannot be asked {subject.series.paradigm}. {error}") from None
        return iter(())


def _check_options_differ(items: Items, spelled: dict[str, Spelling]) -> None:
    for trial in items.trials(items.cues, range(1)):
        names: dict[Spelling, str] = {}
        for name, spelling in zip(trial.option_names or (), trial.candidates or (), strict=True):
            if (other := names.setdefault(spelled[spelling], name)) != name:
                raise SemlakeError(f"Its tokenizer spells the options {other!r} and {name!r} of {trial.item!r} alike.")


def summed_spellings(names: Sequence[str], scores: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Returns the options and their log-probabilities [..., option], from those of their spellings [..., spelling]."""
    options = list(dict.fromkeys(names))
    sums = [np.logaddexp.reduce(scores[..., [each == name for each in names]], axis=-1) for name in options]
    return options, np.stack(sums, axis=-1)


@lru_cache(maxsize=8)
def _longest_answer(items: Items, lead: str, n_asked: int, count_tokens: CountTokens) -> int:
    """Returns the tokens of an answer that names the study's longest words, with a full stop and an end token."""
    n_lead, *n_words = count_tokens([lead, *(f", {word}" for word in items.answer_words)])
    return n_lead + sum(sorted(n_words)[-n_asked:]) + 1
