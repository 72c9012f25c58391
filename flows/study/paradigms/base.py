"""What every paradigm offers, and what those that generate text have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from semlake.extract.backends.options import spell_options
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import Backend, Decoding, Progress, Scoring
from semlake.extract.paradigms.asking import Intervene, Judge, Stage, answer_lead, ask, change_for, render
from semlake.extract.paradigms.trials import Series, Trial
from semlake.flows.study.settings.interventions import AppliedIntervention
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.settings import ADDS, BY_CONTENT, Section


class Wording(Section):
    prompt: Annotated[str, BY_CONTENT] = ""
    """This condition's prompt. A condition that has an intervention may leave it out, and then takes the paradigm's."""
    corrective_prompt: Annotated[str | None, BY_CONTENT] = None
    """This condition's prompt for asking again after an unusable answer. By default, the paradigm's."""
    intervention: Annotated[AppliedIntervention | None, BY_CONTENT] = None
    """Changes the model's states in every trial of this condition: at the cue's tokens, or where a trial has no cue,
    from the prompt's last token on."""


@dataclass(frozen=True)
class Subject:
    """One model under one condition, with the study's words and seed."""

    series: Series
    model: ModelSettings
    words: tuple[str, ...]
    seed: int
    listed: tuple[tuple[str, ...], ...] = ()
    """The pairs or triplets of a file."""
    intervene: Intervene | None = None
    """Only while its trials are being collected."""
    tokens_needed: int = 0
    """The length of the longest well-formed answer for this model, once its tokenizer is at hand."""


class Work(NamedTuple):
    """Some cues by a range of runs, which make shards of one kind."""

    kind: str
    cues: tuple[Any, ...]
    """Or whatever else the paradigm makes its trials of."""
    runs: range


class Paradigm(Section):
    kind: ClassVar[Document]
    slots: ClassVar[tuple[str, ...]] = ("{cue}",)
    runs_setting: ClassVar[str]
    runs_per_shard: ClassVar[int]
    bytes_per_trial: ClassVar[int]
    """Raw data and the tables built from it."""

    prompt: Annotated[str | None, BY_CONTENT] = None
    """Replaces the built-in prompt. Its slots are `{cue}`, `{candidates}`, and `{n}` for the words asked."""
    conditions: Annotated[dict[str, Wording], ADDS] = {}
    """Variations of the paradigm by name: another prompt, an intervention or both. Each runs beside `default`."""
    models: Annotated[list[str], ADDS] = []
    """The labels of the models that take part in this paradigm. By default, all do."""

    @property
    @abstractmethod
    def built_in_prompt(self) -> str: ...

    @property
    @abstractmethod
    def n_asked(self) -> int: ...

    @abstractmethod
    def trials(self, subject: Subject, cues: Sequence[Any], runs: range) -> list[Trial]: ...

    @abstractmethod
    def work(self, subject: Subject) -> Iterator[Work]:
        """All that the subject is to do."""

    @abstractmethod
    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        """The rows of one shard."""

    @property
    def n_runs(self) -> int:
        return getattr(self, self.runs_setting)

    @property
    def wordings(self) -> dict[str, Wording]:
        own = self.prompt or self.built_in_prompt
        others = {
            name: each if each.prompt else each.model_copy(update={"prompt": own})
            for name, each in self.conditions.items()
        }
        return {DEFAULT_CONDITION: Wording(prompt=own), **others}

    @property
    def is_chat(self) -> bool:
        return False

    @property
    def asks_again(self) -> bool:
        return False

    @property
    def cues_per_word(self) -> int:
        """How many of its cues a shard takes for each of `cues_per_shard`."""
        return 1

    def row(self, condition: str) -> Document:
        """Its columns of the table `paradigms`, by which dbt judges and counts its answers."""
        return self.kind

    def listed(self, references: Callable[[str], pa.Table]) -> tuple[tuple[str, ...], ...]:
        """The items that it takes from a file, or from the named ratings."""
        return ()

    def trials_per_run(self, subject: Subject) -> int:
        """For one cue."""
        return 1

    def templates(self, condition: str) -> dict[str, str]:
        return {"prompt": self.wordings[condition].prompt}

    def stages(self, subject: Subject) -> list[Stage]:
        """Empty if the paradigm reads probabilities, not text."""
        return []

    def samples(self, subject: Subject) -> dict[str, str]:
        """The first trial's prompts, by what follows the paradigm's name in their titles."""
        [trial, *_] = self.trials(subject, next(self.work(subject)).cues[:1], range(1))
        found = {"": render(self.templates(subject.series.condition)["prompt"], trial, self.n_asked)}
        for stage in self.stages(subject):
            if stage.name in ("corrective", "sampled"):
                found[", asked again"] = render(stage.template, trial, self.n_asked, "(its latest answer)")
        return found

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        """Raises if the model cannot be asked so, and yields what its user should know first."""
        return iter(())

    def tokens_needed(self, subject: Subject, count_tokens: Callable[[list[str]], list[int]]) -> int:
        """Returns the tokens of an answer that names the study's longest words, with a full stop and an end token."""
        lead, *words = count_tokens([answer_lead(self.stages(subject)[0]), *(f", {word}" for word in subject.words)])
        return lead + sum(sorted(words)[-self.n_asked :]) + 1

    @property
    def has_own_token_limit(self) -> bool:
        return "max_new_tokens" in self.model_fields_set and getattr(self, "max_new_tokens", None) is not None

    def subject_identity(self, subject: Subject) -> Document:
        name, condition = subject.series.paradigm, subject.series.condition
        prefix = name if condition == DEFAULT_CONDITION else f"{name}.conditions.{condition}"
        found: Document = dict(self.templates(condition))
        if condition != DEFAULT_CONDITION:
            found |= self.conditions[condition].model_dump(mode="json", include={"intervention"})
        limit = {f"{name}.max_new_tokens_is_set": self.has_own_token_limit} if self.stages(subject) else {}
        return {f"{prefix}.{name}": value for name, value in found.items()} | limit

    def ask(
        self,
        subject: Subject,
        trials: Sequence[Trial],
        backend: Backend,
        judge: Judge,
        progress: Progress,
        n_stages: int | None = None,
    ) -> pa.Table:
        stages = self.stages(subject)[:n_stages]
        return ask(
            stages, self.n_asked, subject.series, trials, backend, judge, subject.seed, progress, subject.intervene
        )

    def _score(
        self,
        subject: Subject,
        trials: Sequence[Trial],
        options: Sequence[Sequence[str]],
        how: Scoring,
        backend: Backend,
        progress: Progress,
    ) -> list[np.ndarray]:
        template = self.wordings[subject.series.condition].prompt
        changes = [change_for(subject.intervene, template, trial, self.n_asked) for trial in trials]
        return backend.score(
            [render(template, trial, self.n_asked) for trial in trials], options, how, progress, changes
        )

    def _decoding(self, subject: Subject, max_new_tokens: int, temperature: float = 0, top_p: float = 1) -> Decoding:
        limit = max_new_tokens if self.has_own_token_limit else max(max_new_tokens, subject.tokens_needed)
        return Decoding(self.is_chat, limit, temperature, top_p, (*subject.model.stop, *["\n"] * (not self.is_chat)))

    def _check_options(
        self, subject: Subject, tokenizer: Any, options: Sequence[str], *, numbers: bool = False
    ) -> None:
        shown = Presentation(self.is_chat, subject.model.system_prompt)
        try:
            spell_options(tokenizer, shown, [self.samples(subject)[""]], [options], numbers)
        except SemlakeError as error:
            raise SemlakeError(f"{subject.model.label} cannot be asked {subject.series.paradigm}. {error}") from None

    def _run_ranges(self) -> list[range]:
        starts = range(0, self.n_runs, self.runs_per_shard)
        return [range(start, min(start + self.runs_per_shard, self.n_runs)) for start in starts]

    @model_validator(mode="after")
    def _check_prompts(self) -> Self:
        if DEFAULT_CONDITION in self.conditions:
            raise ValueError(f"the condition {DEFAULT_CONDITION!r} is the paradigm's own `prompt`")
        if bare := [name for name, each in self.conditions.items() if not each.prompt and not each.intervention]:
            raise ValueError(f"the condition {bare[0]!r} needs a `prompt`, an `intervention` or both")
        for name, wording in self.wordings.items():
            for template in filter(None, (wording.prompt, wording.corrective_prompt)):
                if missing := [slot for slot in self.slots if slot not in template]:
                    raise ValueError(f"the prompt of the condition {name!r} lacks the slot {missing[0]}")
        return self


class GeneratedParadigm(Paradigm):
    built_in_n_asked: ClassVar[int]

    style: Literal["chat", "few_shot"] = "chat"
    """`chat` sends the prompt as a user's turn in the model's chat template. `few_shot` sends plain text with solved
    examples, and ends the answer at a line break."""

    @property
    def is_chat(self) -> bool:
        return self.style == "chat"

    def work(self, subject: Subject) -> Iterator[Work]:
        return (Work("attempts", subject.words, runs) for runs in self._run_ranges())

    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        return self.ask(subject, self.trials(subject, work.cues, work.runs), backend(), judge, progress)

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        """Tries the study's own token limit on well-formed answers made of its words, each with its end token."""
        if not self.has_own_token_limit:
            return
        stage, words = self.stages(subject)[0], subject.words
        answers = [
            answer_lead(stage) + ", ".join(words[(start + 7 * place) % len(words)] for place in range(self.n_asked))
            for start in range(len(words))
        ]
        lengths = [len(ids) + 1 for ids in tokenizer(answers, add_special_tokens=False)["input_ids"]]
        if n_cut := sum(length > stage.decoding.max_new_tokens for length in lengths):
            yield (
                f"{subject.series.paradigm}.max_new_tokens = {stage.decoding.max_new_tokens} would cut about "
                f"{n_cut / len(lengths):.1%} of {subject.model.label}'s well-formed answers. "
                f"The longest needs {max(lengths)} tokens. Left unset, the limit has room for all of them."
            )

    @model_validator(mode="after")
    def _check_worked_example(self) -> Self:
        if self.prompt is None and self.n_asked != self.built_in_n_asked:
            raise ValueError(f"the built-in prompt's examples show {self.built_in_n_asked} words, so write a `prompt`")
        return self
