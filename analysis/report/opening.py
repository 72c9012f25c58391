"""What the report shows before anything is unfolded."""

from collections.abc import Sequence
from typing import NamedTuple

from semlake.analysis.report.exhibits import Shown
from semlake.analysis.report.finding import Finding, Told, name_withheld
from semlake.analysis.report.gate import NOISY
from semlake.analysis.report.topics import Topic

Section = tuple[str, Topic, list[list[Shown]]]
_PLACES_A_TURN = 3
"""Each further sentence of one finding falls back so many places, so that one finding cannot fill the opening."""


class Example(NamedTuple):
    """This is one real prompt or text and what came of it, each after the words that introduce it."""

    before_prompt: str
    prompt: str
    before_answer: str
    answer: str


def lead(
    ranked: Sequence[tuple[str, Finding]], told: Told, most: int
) -> tuple[str | None, Finding | None, list[str], list[str]]:
    """Returns the main topic and finding, the opening's sentences and the others.

    If the study's main result did not pass the gate, the opening begins with that.
    """
    heard = {each.finding for each in told.said} | {finding for finding, _ in told.silenced}
    topic, main = next((each for each in ranked if each[1] in heard), (None, None))
    withheld = dict(told.silenced).get(main, []) if main else []
    notice = name_withheld([each for each in withheld if each.why != NOISY])[:1]  # noise has a finding of its own
    turns = [sum(each.finding is other.finding for other in told.said[:i]) for i, each in enumerate(told.said)]
    order = sorted(range(len(turns)), key=lambda i: (told.said[i].is_aside, i + _PLACES_A_TURN * turns[i]))
    chosen = sorted(order[: most - len(notice)])
    opening = notice + [told.said[i].text for i in chosen]
    further = [each.text for i, each in enumerate(told.said) if i not in chosen]
    return topic, main, opening or ["This study has no findings yet."], further


def take_main_figure(
    sections: Sequence[Section], topic: str | None, finding: Finding | None, chosen: str | None
) -> Shown | None:
    """Takes one figure out of its section, so that the page has it once.

    It is the chosen one, or else the topic's first that shows the main finding's value, or else the topic's first.
    """
    value = finding.evidence.value if finding and finding.evidence else None
    drawn = [(own, variants) for own, _, exhibits in sections for variants in exhibits if variants[0].image]
    ranked = [variants for _, variants in drawn if variants[0].exhibit.name == chosen] or sorted(
        (variants for own, variants in drawn if own == topic),
        key=lambda variants: getattr(variants[0].exhibit.view, "value", None) != value,
    )
    return ranked[0].pop(0) if ranked else None
