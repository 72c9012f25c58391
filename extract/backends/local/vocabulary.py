"""What a tokenizer's tokens spell."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from semlake.extract.backends.options import DECIMAL_MARKS, Ending
from semlake.extract.backends.tokenizer import continuations, end_of_text_token, stop_tokens

# Tokenizers treat the start of a text apart, so pieces are read and written after this word.
ANCHOR = "a"
PART_OF_A_CHARACTER = "\ufffd"
JOINERS = "\u200c\u200d\u00ad"  # Persian and Indic scripts have the first two inside words; the last is a soft hyphen


class TokenVocabulary:
    def __init__(self, tokenizer: Any, size: int, end_tokens: frozenset[int]) -> None:
        self._tokenizer, self._size, self.end_tokens = tokenizer, size, end_tokens
        self._spellings: dict[str, tuple[int, ...]] = {}
        self._ends: dict[tuple[str, ...], frozenset[int]] = {}
        self._suspects: dict[tuple[str, ...], np.ndarray] = {}

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return self._tokenizer.backend_tokenizer.decode_batch(sequences, skip_special_tokens=True)

    def spell(self, text: str) -> tuple[int, ...]:
        if text not in self._spellings:
            self._spellings[text] = continuations(self._tokenizer, "" if text[0].isalnum() else ANCHOR, [text])[0]
        return self._spellings[text]

    def ends(self, stop: tuple[str, ...]) -> frozenset[int]:
        """Returns the tokens that end an answer by themselves."""
        if stop not in self._ends:
            self._ends[stop] = self.end_tokens | stop_tokens(self._tokenizer, stop)
        return self._ends[stop]

    def may_complete(self, stop: tuple[str, ...]) -> np.ndarray:
        """Says of each token whether it could be the one that completes a stop string."""
        if stop not in self._suspects:
            last = {text[-1] if text[-1].isascii() else PART_OF_A_CHARACTER for text in stop}
            last |= {text[-1] for text in stop}
            found = [not last.isdisjoint(piece) for piece in self._pieces] if stop else [False] * self._size
            self._suspects[stop] = np.array(found)
        return self._suspects[stop]

    @cached_property
    def ends_word(self) -> np.ndarray:
        """Says of each token whether it shows that the word before it is over."""
        found = np.array([bool(piece) and not _continues_word(piece[0]) for piece in self._pieces])
        found[list(self.end_tokens)] = True
        return found

    @cached_property
    def endings(self) -> np.ndarray:
        """Says for each [ending, token] whether the token is such an `Ending`."""
        no_digit = np.array([not piece[:1].isdigit() for piece in self._pieces])
        may_begin_decimals = np.array(
            [bool(piece) and piece[0] in DECIMAL_MARKS and (piece[1:2] or "0").isdigit() for piece in self._pieces]
        )
        masks = {Ending.WORD: self.ends_word, Ending.NUMBER: no_digit & ~may_begin_decimals, Ending.NO_DIGIT: no_digit}
        space = np.array([piece[:1].isspace() for piece in self._pieces])
        ends = (*self.end_tokens, end_of_text_token(self._tokenizer, self._size))
        space[[token for token in ends if token is not None]] = True
        masks |= {Ending.SPACE: space, Ending.NO_SPACE: ~space}
        return np.stack([masks[ending] for ending in Ending])

    @cached_property
    def _pieces(self) -> list[str]:
        anchor = self._tokenizer(ANCHOR, add_special_tokens=False)["input_ids"]
        start, *texts = self.decode([anchor, *([*anchor, token] for token in range(self._size))])
        return [text[len(start) :] for text in texts]


def _continues_word(character: str) -> bool:
    """A combining mark, such as a Hindi vowel sign, is no letter, and yet is part of its word."""
    return (
        character.isalnum() or unicodedata.category(character)[0] == "M" or character in JOINERS + PART_OF_A_CHARACTER
    )
