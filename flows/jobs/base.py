"""A job makes one shard. What it costs, and what the lake says of it, is worked out in `flows/planning/`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.kinds import OWN_ENGINE, BackendKind
from semlake.extract.backends.protocol import ModelSpec, Progress
from semlake.extract.backends.tokenizer import spelled_alike, unspellable
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import recorded_identity, refuse_rival
from semlake.lake.records import PlanPart
from semlake.lake.sealed import Document

LOOK_FOR_REMOVAL_SECONDS = 1.0
"""A job looks so often, so that it does not go on paying for answers that nobody wants."""


class Inspected(NamedTuple):
    """This much of a model is known without its weights."""

    architecture: Architecture
    tokenizer: Any


@dataclass(frozen=True)
class Job(ABC):
    stage: ClassVar[str] = "extract"
    is_for_every_share: ClassVar[bool] = False

    study: Study
    model: ModelSettings | None
    """It is None for work that all models share."""
    part: str
    """It names its paradigm, strategy, intervention or reference."""

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @property
    @abstractmethod
    def key(self) -> dict[str, str]: ...

    @property
    @abstractmethod
    def identity(self) -> Document:
        """Its data depends on these settings. Jobs of one kind in one part of the plan have the same."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def unit(self) -> str: ...

    @abstractmethod
    def run(self, progress: Progress) -> None: ...

    @property
    def plan_part(self) -> PlanPart:
        return PlanPart.of(self.key)

    def is_for(self, stage: str) -> bool:
        return stage == self.stage

    @property
    def title(self) -> str:
        return f"{self.model.label} {self.part}" if self.model else self.part

    @property
    def name(self) -> str:
        return " ".join(value for part, value in self.key.items() if part != "study") if self.model else self.part

    @property
    def spec(self) -> ModelSpec | None:
        """It runs this model, if any."""
        return self.study.spec(self.model) if self.model else None

    @property
    def runs_on(self) -> BackendKind:
        return OWN_ENGINE

    def check(self, model: Inspected) -> Iterator[str]:
        """Raises if the model cannot do it, and yields what its user should know first."""
        return iter(())

    def remaining(self, held: Contents) -> list["Job"]:
        return [] if held.of_block(self.kind, self.key) else [self]

    def run_unless_done(self, progress: Progress) -> None:
        """Another worker may have got there since the plan was made."""
        store, name, looked = self.study.store, self.study.name, time.monotonic()

        def unless_removed(count: float) -> None:
            nonlocal looked
            if time.monotonic() - looked >= LOOK_FOR_REMOVAL_SECONDS:
                looked = time.monotonic()
                store.removals.check(name)
            progress(count)

        with store.removals.guarding(name):
            if done := store.shards(self.kind, **self.key):
                refuse_rival(name, recorded_identity(name, done, store.study(name).upgrades), self.identity)
                progress(self.size)
            else:
                self.run(unless_removed)


def one_of_each(jobs: Sequence[Job]) -> list[Job]:
    """Returns the first job of each kind in each part of the plan, which stands for the others in checks."""
    found: dict[tuple[str, PlanPart], Job] = {}
    for job in jobs:
        found.setdefault((job.kind, job.plan_part), job)
    return list(found.values())


def check_spelling(label: str, tokenizer: Any, words: Sequence[str]) -> Iterator[str]:
    if not words:
        return
    if lost := unspellable(tokenizer, words):
        raise SemlakeError(
            f"The tokenizer of {label} cannot spell {len(lost)} of the study's words, so the model would never see "
            f"them: {', '.join(lost[:10])}. Take them out of the vocabulary, or use a model of their language."
        )
    if alike := spelled_alike(tokenizer, words):
        yield (
            f"{label} cannot tell some words apart, because they have the same tokens: "
            f"{'; '.join(' and '.join(group) for group in alike[:10])}."
        )


def origin(model: str, part: str, how: str) -> Document:
    """A model's trials in a paradigm, or its states, are collected or imported, never both."""
    return {f"models.{model}.{part}": how}
