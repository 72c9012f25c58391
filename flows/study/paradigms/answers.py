"""The kinds of answer that a paradigm can ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Answer:
    settings: ClassVar[tuple[str, ...]] = ()
    """An own paradigm may give these settings only with such an answer."""
    is_open: ClassVar[bool] = False
    """An open answer has no fixed options, so it can be read only as text."""
    is_number: ClassVar[bool] = False

    judged_as: str
    """dbt picks its rules for the answer by this name."""
    n_asked: int

    def options(self, offered: Sequence[str]) -> Sequence[str]:
        """Returns what the answer is made of, where a trial offers these words."""
        return offered


class Named(Answer):
    """The model names any words or phrases."""

    settings, is_open = ("picks",), True


class Choice(Answer):
    settings = ("constrain",)

    def __init__(self, n_asked: int, has_options: bool = False) -> None:
        super().__init__("option" if has_options else "pick" if n_asked == 1 else "choice", n_asked)


@dataclass(frozen=True)
class Number(Answer):
    settings, is_number = ("scale", "reverse"), True

    low: int
    high: int

    def options(self, offered: Sequence[str]) -> Sequence[str]:
        return [str(point) for point in range(self.low, self.high + 1)]
