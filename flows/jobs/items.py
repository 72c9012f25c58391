"""Items are what a model is shown to measure it: the study's words in their contexts, or its texts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from semlake.flows.jobs.base import Inspected, Job, origin
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.sealed import Document

if TYPE_CHECKING:
    from semlake.extract.states.shown import Shown


@dataclass(frozen=True)
class Items(ABC):
    unit: ClassVar[str]
    why_unseen: ClassVar[str]
    """An item that cannot be shown to the model is left out, and said to have this."""

    study: Study
    model: ModelSettings
    part: str
    """The strategy under which they are shown."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def sample(self) -> str | None:
        """This is the first one's text, if that is known before the run."""

    @abstractmethod
    def check(self, model: Inspected) -> Iterator[str]: ...

    @abstractmethod
    def shown(self, tokenizer: Any, config: Any) -> "Shown": ...

    @property
    def window(self) -> int:
        """The model writes so many tokens after each item, whose states are then kept one by one."""
        return 0

    @property
    def identity(self) -> Document:
        return {
            **self.study.settings.states.identity("states"),
            **self.study.model_identity(self.model),
            **origin(self.model.label, self.part, "collected"),
        }


@dataclass(frozen=True)
class ItemsJob(Job):
    """It measures one thing on all items."""

    model: ModelSettings

    @property
    @abstractmethod
    def items(self) -> Items: ...

    @property
    def key(self) -> dict[str, str]:
        return {"study": self.study.name, "model": self.model.label, "strategy": self.part, "shard": "all"}

    @property
    def identity(self) -> Document:
        return self.items.identity

    @property
    def size(self) -> int:
        return len(self.items.names)

    @property
    def unit(self) -> str:
        return self.items.unit

    def check(self, model: Inspected) -> Iterator[str]:
        return self.items.check(model)


def start_token_text(tokenizer: Any, start: int | None) -> str | None:
    return None if start is None else tokenizer.decode([start])
