"""What every paradigm offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from semlake.extract.backends.protocol import Decoding
from semlake.extract.paradigms.trials import Trial


@dataclass(frozen=True)
class Stage:
    """One way of asking. A trial goes through its paradigm's stages until an answer is compliant."""

    name: str
    template: str
    decoding: Decoding
    is_constrained: bool = False


class Paradigm(Protocol):
    @property
    def n_asked(self) -> int:
        """The words that a trial asks for."""

    @property
    def trials_per_run(self) -> int:
        """For one cue."""

    @property
    def stages(self) -> Sequence[Stage]:
        """Empty if the paradigm reads probabilities, not text."""

    def plan(self, cues: Sequence[str], runs: range) -> list[Trial]: ...

    def first_prompt(self, trial: Trial) -> str: ...
