"""Finds the words that were read from an answer in its text."""

import re
from bisect import bisect_left
from typing import NamedTuple

from semlake.analysis.report.rows import Rows

MOST_STARTS, MOST_WORDS, MOST_CHARACTERS = 20, 200, 20_000
FIRST_UNSPACED = "\u0e00"
"""Scripts from Thai on may have no spaces between their words."""
Span = tuple[int, int]


class Piece(NamedTuple):
    text: str
    kind: str = ""
    """It is `usable`, `repaired`, `rejected`, or empty for the text between the words."""


def marked(answer: str | None, words: Rows) -> list[Piece]:
    """The tables have no offsets, so the words are looked for in their order, where they stand closest together.

    Among equals, the first place after a colon or at a line's start is taken, since a preamble ends so.
    A word that a rule has respelled may not be found, and is then only listed beside the answer.
    """
    text, words = answer or "", words[:MOST_WORDS]
    places = {each: _places(text, each) for each in {word["response"] for word in words} if each and each.strip()}
    present = [(own, kind_of(word)) for word in words if (own := places.get(word["response"]))]
    firsts = present[0][0] if present else []
    tried = [_in_order(present, start) for start, _ in sorted({*firsts[:MOST_STARTS], *firsts[-MOST_STARTS:]})]

    def cost(spans: list[tuple[int, int, str]]) -> tuple[int, int, bool]:
        return -len(spans), spans[-1][1] - spans[0][0], text[: spans[0][0]].rstrip(" *\"'")[-1:] not in ("", ":", "\n")

    pieces, end = list[Piece](), 0
    for start, stop, kind in min(tried, key=cost, default=[]):
        pieces += Piece(text[end:start]), Piece(text[start:stop], kind)
        end = stop
    return [piece for piece in (*pieces, Piece(text[end:])) if piece.text]


def kind_of(word: dict) -> str:
    return "rejected" if not word["is_usable"] else "repaired" if word["repair"] else "usable"


def _places(text: str, word: str) -> list[Span]:
    """A class of letters in the pattern would take ten milliseconds to compile, so the edges are checked here."""
    pattern = re.compile(r"\s+".join(map(re.escape, word.split())), re.IGNORECASE)
    spans = (found.span() for found in pattern.finditer(text, 0, MOST_CHARACTERS))
    return [span for span in spans if not any(_is_within_a_word(text, edge) for edge in span)]


def _is_within_a_word(text: str, edge: int) -> bool:
    return 0 < edge < len(text) and all(each.isalnum() and each < FIRST_UNSPACED for each in text[edge - 1 : edge + 1])


def _in_order(words: list[tuple[list[Span], str]], start: int) -> list[tuple[int, int, str]]:
    spans = []
    for places, kind in words:
        if (first := bisect_left(places, (start, 0))) < len(places):
            spans.append((*places[first], kind))
            start = places[first][1]
    return spans
