"""A template turns a row into a text, and each of its slots is a region of that text."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

_SLOT = re.compile(r"\{(\w(?:[\w .-]*\w)?)\}")


class Region(NamedTuple):
    name: str
    start: int
    end: int


class Filled(NamedTuple):
    text: str
    regions: list[Region]


@lru_cache(maxsize=64)
def slots_of(*templates: str) -> tuple[str, ...]:
    """Returns the slots' names in lower case, as the names of a table's columns are."""
    return tuple(dict.fromkeys(name.lower() for template in templates for name in _SLOT.findall(template)))


def fill(template: str, **values: object) -> str:
    """Fills the slots in one pass, so that a value which looks like a slot stays text. Other braces are left alone."""
    return _SLOT.sub(lambda slot: str(values.get(slot[1], slot[0])), template)


def fill_row(template: str, values: Mapping[str, str]) -> Filled:
    """Fills the slots likewise with a table's columns, whose names have no letter case and whose cells may be empty."""
    pieces = _pieces(template)
    parts: list[tuple[str | None, str]] = [(None, pieces[0])]
    for slot, after in zip(pieces[1::2], pieces[2::2], strict=True):
        name = slot.lower()
        parts += [(name, values[name]) if name in values else (None, f"{{{slot}}}"), (None, after)]
    return _joined(parts)


def join_parts(parts: Iterable[tuple[str, str]]) -> Filled:
    """Joins named parts with spaces."""
    return _joined([piece for part in parts for piece in ((None, " "), part)][1:])


def _joined(parts: Iterable[tuple[str | None, str]]) -> Filled:
    """An empty region takes one space with it, so that it leaves no gap."""
    text, regions, owes_space = "", list[Region](), False
    for name, piece in parts:
        if name is None:
            text += piece.removeprefix(" ") if owes_space else piece
        else:
            if not piece and text.endswith(" "):
                text = text[:-1]
            regions.append(Region(name, len(text), len(text) + len(piece)))
            text += piece
        owes_space = name is not None and not piece and text[-1:] in ("", "\n")
    return Filled(text, regions)


@lru_cache(maxsize=64)
def _pieces(template: str) -> list[str]:
    return _SLOT.split(template)
