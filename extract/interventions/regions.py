"""The regions of a prompt, and which token of one prompt gives its state to which token of another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from semlake.extract.backends.presentation import Encoded
from semlake.extract.stimuli.templates import Filled, Region, fill_row, slots_of
from semlake.extract.surprisal import Text

LAST = "last"
Places = dict[str, list[range]]
"""Each region has some tokens for each time that it stands in the prompt."""


class Alignment(NamedTuple):
    places: Sequence[tuple[int, int]] = ()
    """Each is the place of a token of the receiver, and that of the donor's token whose state it gets."""
    is_last_only: bool = False
    reason: str | None = None
    """It says why the region cannot be patched."""


def apart_from_last(regions: Sequence[Region]) -> list[Region]:
    """A region that is itself called `last` gets braces, which tell it from the last token."""
    return [each._replace(name=f"{{{LAST}}}") if each.name == LAST else each for each in regions]


def prompt_with_regions(template: str, values: Mapping[str, str], of_text: Sequence[Region]) -> Filled:
    """Fills the prompt. The regions of the item's text follow the slot {text}, counted from that slot's start."""
    (prompt, slots), regions, taken = fill_row(template, values), [], {*slots_of(template), LAST}
    for slot in (slot for slot in slots if slot.name != "n"):
        regions += apart_from_last([slot])
        for name, start, end in of_text if slot.name == "text" else ():
            regions.append(Region("text." * (name in taken) + name, slot.start + max(0, start), slot.start + end))
    return Filled(prompt, regions)


def region_places(prompt: Encoded, regions: Sequence[Region]) -> Places:
    found = defaultdict(list)
    for name, start, end in regions:
        # Some words take the space before them into their first token, and others leave it a token of its own.
        has_space = prompt.text[:start].lstrip().endswith(" ")
        found[name].append(prompt.places(start - has_space, end) if end > start else range(0))
    return {**found, LAST: [range(len(prompt.ids) - 1, len(prompt.ids))]}


def places_before(text: Text, regions: Sequence[Region], n_tokens: int) -> Places:
    """The regions lie in the text's first `n_tokens`, and have the tokens that their surprisal is summed over."""
    found = defaultdict(list)
    for name, start, end in regions:
        found[name].append(text.places(start, end))
    return {**found, LAST: [range(n_tokens - 1, n_tokens)]}


def align(own: Sequence[range], donors: Sequence[range]) -> Alignment:
    """Where the two have different numbers of tokens, only the last token is patched."""
    if not own or len(own) != len(donors) or not all([*own, *donors]):
        return Alignment(reason="the region is empty in one of the two items")
    places, is_last_only = dict[int, int](), False
    for ours, theirs in zip(own, donors, strict=True):
        is_last_only |= len(ours) != len(theirs)
        places.update(zip(ours, theirs, strict=True) if len(ours) == len(theirs) else [(ours[-1], theirs[-1])])
    # The state at a first position is up to a hundred times as long as others, so moving it would swamp any effect.
    if any((ours == 0) != (theirs == 0) for ours, theirs in places.items()):
        return Alignment(reason="a state would move to or from the prompt's first token, which is unlike all others")
    return Alignment(list(places.items()), is_last_only)
