"""The texts in which a word is shown to a model, each with the word's own characters marked."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa


class Context(NamedTuple):
    text: str
    start: int
    end: int


def framed(frame: str, words: Sequence[str]) -> list[list[Context]]:
    """The word is the frame's last `{word}` slot, whatever else in the frame is spelled like it."""
    before, _, after = frame.rpartition("{word}")
    contexts = []
    for word in words:
        start = before.replace("{word}", word)
        contexts.append([Context(start + word + after, len(start), len(start) + len(word))])
    return contexts


def in_sentences(sentences: pa.Table, words: Sequence[str]) -> list[list[Context]]:
    """A word that the corpus lacks gets no context."""
    found = defaultdict(list)
    columns = (sentences[name].to_pylist() for name in ("word", "sentence", "char_start", "char_end"))
    for word, sentence, start, end in zip(*columns, strict=True):
        found[word].append(Context(sentence, start, end))
    return [found[word] for word in words]
