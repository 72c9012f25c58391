"""SyntaxGym's formulas, such as `(verb;%ambiguous%) > (verb;%plain%)`. They are parsed, and never run as code."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, NoReturn

import numpy as np

LONGEST, DEEPEST, MOST_TERMS = 2_000, 20, 50
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-3, 1e-5
"""SyntaxGym's `=` allows these."""
WHOLE_TEXT = "*"
_DRAWS = 200_000
_CLOSING = {"(": ")", "[": "]"}
_TOKEN = re.compile(r"\((?P<region>[^;()\[\]%]+);\s*%(?P<condition>[^%]+)%\s*\)|(?P<number>[0-9]*\.?[0-9]+)|\S")


class FormulaError(ValueError):
    """Its message goes on from a formula's name, as in "has ... at character 3"."""


class Term(NamedTuple):
    region: str
    condition: str


Sum = tuple[tuple[int, Term | float], ...]
"""A sum has terms and numbers, each after its sign."""


@dataclass(frozen=True)
class Comparison:
    operator: str
    left: Sum
    right: Sum

    @property
    def difference(self) -> Sum:
        return (*self.left, *_negated(self.right))


@dataclass(frozen=True)
class Junction:
    operator: str
    parts: tuple["Comparison | Junction", ...]


Claim = Comparison | Junction


@dataclass(frozen=True)
class Formula:
    claim: Claim
    places: dict[Term, int]
    """Each term has the character at which it first stands, counted from 1."""

    def judge(self, bits: Mapping[Term, float]) -> tuple[bool, float]:
        """Returns whether it holds, and by how many bits its deciding comparison is met or missed."""
        return _judge(self.claim, bits)

    def cancels(self, unknown: Mapping[Term, object]) -> bool:
        """Says whether amounts that these terms lack change no comparison. Equal values stand for equal amounts."""
        for comparison in _comparisons(self.claim):
            left = Counter[object]()
            for sign, term in comparison.difference:
                if isinstance(term, Term) and term in unknown:
                    left[unknown[term]] += sign
            if any(left.values()):
                return False
        return True

    def chance(self) -> float | None:
        """Returns how often it holds, to two decimals, if each term is drawn at random from one normal distribution.

        It has no answer where that would depend on the distribution's mean or spread.
        """
        zeros = dict.fromkeys(self.places, 0.0)
        for each in _comparisons(self.claim):
            signs = [sign for sign, term in each.difference if isinstance(term, Term)]
            if each.operator == "=" or sum(signs) != 0 or _total(each.difference, zeros):
                return None
        share = round(float(_holds(self.claim, {term: _draws(n) for n, term in enumerate(self.places)}).mean()), 2)
        return share if 0 < share < 1 else None


def parse(text: str) -> Formula:
    if len(text) > LONGEST:
        raise FormulaError(f"has {len(text):,} characters, and the limit is {LONGEST:,}")
    parser = _Parser(text)
    claim = parser.junction(0)
    if parser.next:
        parser.refuse("an operator or the end")
    if isinstance(claim, tuple):
        parser.refuse("`<`, `>` or `=`")
    if not 0 < len(parser.places) <= MOST_TERMS:
        raise FormulaError(f"has {len(parser.places)} terms such as (verb;%plain%), and needs 1 to {MOST_TERMS}")
    return Formula(claim, parser.places)


class _Parser:
    """Sums bind most tightly, then comparisons, then `&` or `|`. Each method reads one of these levels."""

    def __init__(self, text: str) -> None:
        self.tokens, self.end, self.places = list(_TOKEN.finditer(text))[::-1], len(text) + 1, dict[Term, int]()

    @property
    def next(self) -> str:
        return self.tokens[-1][0] if self.tokens else ""

    @property
    def place(self) -> int:
        return self.tokens[-1].start() + 1 if self.tokens else self.end

    def refuse(self, wanted: str) -> NoReturn:
        found = f"has {self.next!r}" if self.next else "ends"
        raise FormulaError(f"{found} at character {self.place}, where it needs {wanted}")

    def junction(self, depth: int) -> Claim | Sum:
        first = self.comparison(depth)
        if (operator := self.next) not in ("&", "|"):
            return first
        parts = [self._claim(first)]
        while self.next == operator:
            self.tokens.pop()
            parts.append(self._claim(self.comparison(depth)))
        if self.next in ("&", "|"):
            self.refuse("brackets that say whether `&` or `|` comes first")
        return Junction(operator, tuple(parts))

    def comparison(self, depth: int) -> Claim | Sum:
        left = self.sum(depth)
        if (operator := self.next) not in ("<", ">", "=") or not isinstance(left, tuple):
            return left
        self.tokens.pop()
        return Comparison(operator, left, self._amount(self.place, self.sum(depth)))

    def sum(self, depth: int) -> Claim | Sum:
        total = () if self.next == "-" else self.operand(depth)
        while isinstance(total, tuple) and self.next in ("+", "-"):
            sign = self.tokens.pop()[0]
            more = self._amount(self.place, self.operand(depth))
            total = (*total, *(more if sign == "+" else _negated(more)))
        return total

    def operand(self, depth: int) -> Claim | Sum:
        if closing := _CLOSING.get(self.next):
            if depth == DEEPEST:
                self.refuse(f"at most {DEEPEST} brackets within each other")
            self.tokens.pop()
            inner = self.junction(depth + 1)
            if self.next != closing:
                self.refuse(f"an operator or `{closing}`")
            self.tokens.pop()
            return inner
        if not self.tokens or not self.tokens[-1].lastgroup or len(self.tokens[-1]["number"] or "") > 20:
            self.refuse("a number, or a region in a condition, written as (verb;%plain%)")
        token = self.tokens.pop()
        if token["number"]:
            return ((1, float(token["number"])),)
        term = Term(token["region"].strip(), token["condition"].strip())
        self.places.setdefault(term, token.start() + 1)
        return ((1, term),)

    def _claim(self, read: Claim | Sum) -> Claim:
        if isinstance(read, tuple):
            self.refuse("`<`, `>` or `=`")
        return read

    @staticmethod
    def _amount(place: int, read: Claim | Sum) -> Sum:
        if not isinstance(read, tuple):
            raise FormulaError(f"has a comparison at character {place}, where it needs an amount of surprisal")
        return read


def _negated(amount: Sum) -> Sum:
    return tuple((-sign, term) for sign, term in amount)


def _comparisons(claim: Claim) -> Iterator[Comparison]:
    if isinstance(claim, Comparison):
        yield claim
    else:
        for part in claim.parts:
            yield from _comparisons(part)


def _total(amount: Sum, bits: Mapping[Term, float]) -> float:
    """The sum is exact, so that terms which cancel leave a tie in whatever order they stand."""
    return math.fsum(sign * (bits[term] if isinstance(term, Term) else term) for sign, term in amount)


def _judge(claim: Claim, bits: Mapping[Term, float]) -> tuple[bool, float]:
    if isinstance(claim, Junction):
        return (min if claim.operator == "&" else max)(_judge(part, bits) for part in claim.parts)
    difference = _total(claim.difference, bits)
    if claim.operator == "=":
        margin = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(_total(claim.right, bits)) - abs(difference)
        return margin >= 0, margin
    margin = difference if claim.operator == ">" else -difference
    return margin > 0, margin


@cache
def _draws(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(_DRAWS, np.float32)


def _holds(claim: Claim, draws: Mapping[Term, np.ndarray]) -> np.ndarray:
    if isinstance(claim, Junction):
        return (np.all if claim.operator == "&" else np.any)([_holds(part, draws) for part in claim.parts], axis=0)
    terms = (sign * draws[term] for sign, term in claim.difference if isinstance(term, Term))
    difference = sum(terms, np.zeros(_DRAWS))
    return difference > 0 if claim.operator == ">" else difference < 0
