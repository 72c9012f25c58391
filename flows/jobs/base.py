"""What every job offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from semlake.extract.backends.protocol import Progress
from semlake.flows.settings.models import ModelSettings
from semlake.flows.study import Study
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

Shards = dict[str, list[Shard]]


@dataclass(frozen=True)
class Job(ABC):
    study: Study
    model: ModelSettings | None
    """None for work that all models share."""
    part: str
    """The paradigm, strategy or reference."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """Of its shard."""

    @property
    @abstractmethod
    def key(self) -> dict[str, str]:
        """Of its shard."""

    @property
    @abstractmethod
    def identity(self) -> Document:
        """The settings that its data depends on."""

    @property
    @abstractmethod
    def size(self) -> int:
        """In `unit`s."""

    @property
    @abstractmethod
    def unit(self) -> str: ...

    @abstractmethod
    def run(self, progress: Progress) -> None: ...

    @property
    def title(self) -> str:
        return f"{self.model.label} {self.part}" if self.model else self.part

    @property
    def name(self) -> str:
        return " ".join(value for part, value in self.key.items() if part != "study")

    def remaining(self, shards: Shards) -> list["Job"]:
        """What is left of it, given the study's shards."""
        return [] if any(shard.key == self.key for shard in shards[self.kind]) else [self]

    def run_unless_done(self, progress: Progress) -> None:
        """Another worker may have got there since the plan was made."""
        if self.study.store.shards(self.kind, **self.key):
            progress(self.size)
        else:
            self.run(progress)


def prefixed(prefix: str, values: Document) -> Document:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def origin(model: str, part: str, how: str) -> Document:
    """A model's trials in a paradigm, or its states, are collected or imported, never both."""
    return {f"models.{model}.{part}": how}
