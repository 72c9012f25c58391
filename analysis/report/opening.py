"""What the report shows before anything is unfolded."""

from collections.abc import Sequence
from typing import NamedTuple

from semlake.analysis.report.exhibits import Shown
from semlake.analysis.report.topics import Topic
from semlake.analysis.report.wording import name

Section = tuple[str, Topic, list[list[Shown]]]


class Example(NamedTuple):
    model: str
    paradigm: str
    prompt: str
    answer: str
    """It is what the model wrote, or else the options with their shares of the probability."""
    is_written: bool

    @property
    def task(self) -> str:
        return name("paradigm", self.paradigm)


def take_main_figure(sections: Sequence[Section], topic: str | None) -> Shown | None:
    """Takes the topic's first figure out of its section, so that the page has it once."""
    for variants in (each for own, _, exhibits in sections if own == topic for each in exhibits):
        if variants[0].image:
            return variants.pop(0)
    return None
