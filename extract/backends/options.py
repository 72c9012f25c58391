"""The one way in which a possible answer is written out, to read its probability: its space, spellings and end."""

import itertools
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from semlake.extract.backends.chat import space_before_answer
from semlake.extract.backends.presentation import Encoded, Presentation
from semlake.extract.backends.tokenizer import continuations
from semlake.lake.spelling import takes_space

DECIMAL_MARKS = ".,"
MINUS_SIGNS = "−–"
_SIGN = re.compile(rf"(?<!\w)[+{MINUS_SIGNS}](?=\d)")


class Ending(IntEnum):
    """An ending is what must come after an answer's tokens for it to be over."""

    WORD = 0
    """Anything that cannot be part of a word, so that `car` is not the start of `carpet`."""
    NUMBER = 1
    """Neither a digit nor a mark that may begin decimals, so that 1 is not the start of 10 or of 1.5."""
    NO_DIGIT = 2
    """Anything but a digit. After a number and such a mark, this shows that the mark was punctuation."""
    SPACE = 3
    """White space or the text's end, which is what ends a word between spaces."""
    NO_SPACE = 4
    """Anything else, such as the token that a text's first word begins with."""


class Spelling(NamedTuple):
    tokens: tuple[int, ...]
    ending: Ending


class _Place(NamedTuple):
    """A place holds all about a prompt that decides how answers to it are written."""

    last_character: str
    space: str
    signs: frozenset[str]
    """Those of `+` and the typographic minus signs that the prompt puts before a number."""


def spell_options(
    tokenizer: Any,
    shown: Presentation,
    prompts: Sequence[str],
    options: Sequence[Sequence[str]],
    numbers: bool,
    endings: Sequence[str] = (),
) -> tuple[list[Encoded], list[list[Spelling]], list[int]]:
    """Returns the prompts, the spellings of the distinct options, and which of those each prompt's options have.

    The spellings of one option exclude each other, so their probabilities add up.
    """
    encoded = shown.encode(tokenizer, prompts, endings, trims_end=True)
    places = _places(tokenizer, shown, encoded, numbers)
    wanted: dict[_Place, tuple[str, dict[str, int]]] = {}
    for prompt, place, own in zip(encoded, places, options, strict=True):
        wanted.setdefault(place, (prompt.whole, {}))[1].update(dict.fromkeys(own, 0))
    known: list[list[Spelling]] = []
    for place, (context, numbering) in wanted.items():
        numbering.update(zip(list(numbering), itertools.count(len(known))))
        known += _spell(tokenizer, context, place, list(numbering), numbers)
    chosen = [wanted[place][1][option] for place, own in zip(places, options, strict=True) for option in own]
    return encoded, known, chosen


def counted_once(scores: np.ndarray, tokens: Sequence[Sequence[int]], ends_word: np.ndarray) -> np.ndarray:
    """Takes the log-probabilities [..., spelling] of one prompt's words, and returns those of answers that differ.

    "New" and a word's end is also how "New York" begins, so the probability of the longer one is taken off. Spellings
    with the same tokens share their probability. `tokens` may be padded with -1.
    """
    spelled = [tuple(token for token in each if token >= 0) for each in tokens]
    found = np.array(scores, np.float64)
    for place in sorted(range(len(spelled)), key=lambda place: -len(spelled[place])):
        own, size = spelled[place], len(spelled[place])
        if longer := [n for n, each in enumerate(spelled) if each[:size] == own != each and ends_word[each[size]]]:
            taken = np.exp(found[..., longer] - found[..., place, None]).sum(axis=-1)
            # What is left cannot be told more finely than the model computes, and is never nothing.
            found[..., place] += np.log(np.maximum(1 - taken, np.finfo(np.float32).eps))
        found[..., place] -= np.log(spelled.count(own))
    return found


def _places(tokenizer: Any, shown: Presentation, prompts: Sequence[Encoded], numbers: bool) -> list[_Place]:
    of_template = space_before_answer(tokenizer, shown.system_prompt) if shown.chat and not shown.thinks else ""
    found = []
    for prompt in prompts:
        text = prompt.text
        space = of_template if shown.chat else _space_after(text, numbers)
        signs = _SIGN.findall(f"{shown.system_prompt or ''}\n{text}") if numbers else ()
        found.append(_Place(prompt.whole[-1:], space, frozenset(signs)))
    return found


def _spell(tokenizer: Any, context: str, place: _Place, options: Sequence[str], numbers: bool) -> list[list[Spelling]]:
    if not numbers:
        spelled = continuations(tokenizer, context, [place.space + option for option in options])
        return [[Spelling(tokens, Ending.WORD)] for tokens in spelled]
    marks = [token for mark in DECIMAL_MARKS if (token := tokenizer.backend_tokenizer.token_to_id(mark)) is not None]
    ends = [((), Ending.NUMBER), *(((mark,), Ending.NO_DIGIT) for mark in marks)]
    return [
        [
            Spelling(tokens + mark, ending)
            for tokens in continuations(tokenizer, context, [place.space + each for each in _signed(option, place)])
            for mark, ending in ends
        ]
        for option in options
    ]


def _signed(number: str, place: _Place) -> list[str]:
    if number.startswith("-"):
        return [number, *(sign + number[1:] for sign in MINUS_SIGNS if sign in place.signs)]
    return [number, *["+" + number] * ("+" in place.signs and number != "0")]


def _space_after(prompt: str, numbers: bool) -> str:
    if own := prompt[len(prompt.rstrip(" ")) :]:
        return own
    # A prompt whose examples read `joy:7`, and which ends in `pain:`, wants no space before its answer.
    if numbers and not prompt[-1:].isalnum() and not prompt[-1:].isspace():
        examples = set(re.findall(rf"(?<!\d){re.escape(prompt[-1:])}( *)[-+{MINUS_SIGNS}]?\d", prompt))
        if len(examples) == 1:
            return examples.pop()
    return " " * takes_space(prompt)
