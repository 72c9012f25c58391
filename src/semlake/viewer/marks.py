"""Finds the words that were read from an answer in its text."""

import re
from typing import NamedTuple

from semlake.analysis.report.rows import Rows

MOST_STARTS, MOST_CHARACTERS = 20, 20_000


class Piece(NamedTuple):
    text: str
    kind: str = ""
    """It is `usable`, `repaired`, `rejected`, or empty for the text between the words."""


def marked(answer: str | None, words: Rows) -> list[Piece]:
    """The tables have no offsets, so the words are looked for in their order, where they stand closest together.

    A word that a rule has respelled may not be found, and is then only listed beside the answer.
    """
    text = answer or ""
    patterns = [(word, _pattern(word["response"])) for word in words if word["response"]]
    present = [(word, pattern) for word, pattern in patterns if pattern.search(text, 0, MOST_CHARACTERS)]
    starts = [found.start() for found in present[0][1].finditer(text, 0, MOST_CHARACTERS)] if present else []
    trials = [_spans(text, present, start) for start in starts[-MOST_STARTS:]]
    spans = min(trials, key=lambda own: (-len(own), own[-1][1] - own[0][0]), default=[])
    pieces, end = [], 0
    for start, stop, kind in spans:
        pieces, end = [*pieces, Piece(text[end:start]), Piece(text[start:stop], kind)], stop
    return [piece for piece in (*pieces, Piece(text[end:])) if piece.text]


def kind_of(word: dict) -> str:
    return "rejected" if not word["is_usable"] else "repaired" if word["repair"] else "usable"


def _pattern(word: str) -> re.Pattern[str]:
    """Scripts from Thai on may have no spaces between their words."""
    letter = r"[^\W_\u0e00-\U0010ffff]"
    return re.compile(rf"(?<!{letter}){re.escape(word)}(?!{letter})", re.IGNORECASE)


def _spans(text: str, words: list[tuple[dict, re.Pattern[str]]], start: int) -> list[tuple[int, int, str]]:
    spans = []
    for word, pattern in words:
        if found := pattern.search(text, start, MOST_CHARACTERS):
            spans.append((found.start(), start := found.end(), kind_of(word)))
    return spans
