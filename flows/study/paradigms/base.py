"""What every paradigm offers to the jobs. It does so through its items, its answer and its reader."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pyarrow as pa
from pydantic import model_validator

from semlake.extract.backends.protocol import Backend, Progress
from semlake.extract.paradigms.asking import Judge, Stage, render
from semlake.flows.study.paradigms.items import Items, Listed
from semlake.flows.study.paradigms.reading import Reader, Subject
from semlake.flows.study.settings.interventions import AppliedIntervention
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


class Work(NamedTuple):
    """Some of the items' cues by a range of runs make shards of one kind."""

    kind: str
    cues: tuple[Any, ...]
    runs: range


class Paradigm(Section):
    item_kind: ClassVar[type[Items]]
    runs_setting: ClassVar[str]
    runs_per_shard: ClassVar[int]
    bytes_per_trial: ClassVar[int]
    """This counts the raw data and the tables that are built from it."""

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
    def reader(self) -> Reader: ...

    @property
    def slots(self) -> tuple[str, ...]:
        return self.item_kind.slots

    @property
    def n_asked(self) -> int:
        return self.reader.answer.n_asked

    @property
    def n_runs(self) -> int:
        return getattr(self, self.runs_setting)

    @property
    def is_chat(self) -> bool:
        return self.reader.is_chat

    @property
    def asks_again(self) -> bool:
        return False

    @property
    def has_own_token_limit(self) -> bool:
        return "max_new_tokens" in self.model_fields_set and getattr(self, "max_new_tokens", None) is not None

    @property
    def kind(self) -> Document:
        return {"items": self.item_kind.name, "answer_kind": self.reader.answer.judged_as}

    @cached_property
    def wordings(self) -> dict[str, Wording]:
        own = self.prompt or self.built_in_prompt
        others = {
            name: each if each.prompt else each.model_copy(update={"prompt": own})
            for name, each in self.conditions.items()
        }
        return {DEFAULT_CONDITION: Wording(prompt=own), **others}

    def row(self, condition: str) -> Document:
        """Returns its columns of the table `paradigms`, by which dbt judges and counts its answers."""
        return self.kind

    def listed(self, references: Callable[[str], pa.Table], texts: pa.Table | None) -> Listed:
        """Returns the items that it takes from a file, from the named ratings, or from the study's texts."""
        return ()

    def make_items(self, name: str, words: tuple[str, ...], seed: int, listed: Listed) -> Items:
        added = dataclasses.fields(self.item_kind)[len(dataclasses.fields(Items)) :]
        return self.item_kind(name, words, seed, listed, *(getattr(self, field.name) for field in added))

    def templates(self, condition: str) -> dict[str, str]:
        return {"prompt": self.wordings[condition].prompt}

    def samples(self, subject: Subject) -> dict[str, str]:
        """Returns the first trial's prompts, by what follows the paradigm's name in their titles."""
        trial = subject.items.first_trial
        found = {"": render(subject.templates["prompt"], trial, self.n_asked)}
        if any(stage.name in ("corrective", "sampled") for stage in self.stages(subject)):
            again = subject.templates["corrective_prompt"]
            found[", asked again"] = render(again, trial, self.n_asked, "(its latest answer)")
        return found

    def subject_identity(self, subject: Subject) -> Document:
        name, condition = subject.series.paradigm, subject.series.condition
        prefix = name if condition == DEFAULT_CONDITION else f"{name}.conditions.{condition}"
        found: Document = dict(subject.templates)
        if condition != DEFAULT_CONDITION:
            found |= self.conditions[condition].model_dump(mode="json", include={"intervention"})
        limit = {f"{name}.max_new_tokens_is_set": self.has_own_token_limit} if self.stages(subject) else {}
        return {f"{prefix}.{name}": value for name, value in found.items()} | limit

    def work(self, subject: Subject) -> Iterator[Work]:
        """Yields all that the subject is to do."""
        for start in range(0, self.n_runs, self.runs_per_shard):
            runs = range(start, min(start + self.runs_per_shard, self.n_runs))
            yield Work(self.reader.shard_kind, subject.items.cues, runs)

    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        """Returns the rows of one shard."""
        return self.reader.collect(subject, subject.items.trials(work.cues, work.runs), backend(), judge, progress)

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        """Raises if the model cannot be asked so, and yields what its user should know first."""
        yield from self.reader.check(subject, tokenizer)
        yield from subject.items.warnings()

    def stages(self, subject: Subject) -> list[Stage]:
        return self.reader.stages(subject)

    @model_validator(mode="after")
    def _check_prompts(self) -> Self:
        if DEFAULT_CONDITION in self.conditions:
            raise ValueError(f"the condition {DEFAULT_CONDITION!r} is the paradigm's own `prompt`")
        if bare := [name for name, each in self.conditions.items() if not each.prompt and not each.intervention]:
            raise ValueError(f"the condition {bare[0]!r} needs a `prompt`, an `intervention` or both")
        for condition in self.wordings:
            for role, template in self.templates(condition).items():
                if missing := [slot for slot in self.slots if f"{{{slot}}}" not in template]:
                    raise ValueError(f"the {role} of the condition {condition!r} lacks the slot {{{missing[0]}}}")
        return self


class GeneratedParadigm(Paradigm):
    built_in_n_asked: ClassVar[int]

    style: Literal["chat", "few_shot"] = "chat"
    """`chat` sends the prompt as a user's turn in the model's chat template. `few_shot` sends plain text with solved
    examples, and ends the answer at a line break."""

    @model_validator(mode="after")
    def _check_worked_example(self) -> Self:
        if self.prompt is None and self.n_asked != self.built_in_n_asked:
            raise ValueError(f"the built-in prompt's examples show {self.built_in_n_asked} words, so write a `prompt`")
        return self
