"""Labelled texts as token ids, cut to a model's length where they must be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from semlake.extract.backends.presentation import Presentation
from semlake.lake.errors import SemlakeError


class Framed(NamedTuple):
    before: str
    text: str
    after: str
    target: tuple[int, int] | None = None
    """The characters of a word of `text`."""


class EncodedText(NamedTuple):
    ids: list[int]
    own: range
    """The positions of the framed text's tokens, without a tokenizer's or a chat template's around them."""
    last: int
    """The last of those; in a chat, the token after which the model answers."""
    n_tokens: int
    """Before any cut."""
    is_cut: bool
    target: range | None = None
    """The positions of the target's tokens. Empty if the tokenizer or a cut drops it."""

    def pooled(self, strategy: str) -> range:
        """Returns the positions whose states the strategy takes the mean of."""
        last = range(self.last, self.last + 1)
        return {"cls": range(1), "last": last, "mean": self.own, "target": self.target}.get(strategy) or range(0)


def encode_texts(tokenizer: Any, texts: Sequence[Framed], limit: int | None, shown: Presentation) -> list[EncodedText]:
    """A cut takes the end of the text only, and keeps its frame."""
    found = []
    for framed, encoded in zip(texts, shown.encode(tokenizer, ["".join(text[:3]) for text in texts]), strict=True):
        ids, own, start = encoded.ids, encoded.own, len(framed.before)
        excess = max(0, len(ids) - limit) if limit else 0
        target = framed.target and encoded.places(*(start + each for each in framed.target))
        if excess:
            end = start + len(framed.text)
            in_frame = encoded.places(end, end + len(framed.after)) if framed.after else ()
            in_text = [place for place in encoded.places(start, end) if place not in in_frame]
            if excess >= len(in_text):
                raise SemlakeError(f"An instruction alone is longer than the model's {limit} tokens.")
            target = range(0) if target and target.stop > in_text[-excess] else target
            ids, own = ids[: in_text[-excess]] + ids[in_text[-1] + 1 :], own[:-excess]
        last = len(ids) - 1 if shown.chat else own.stop - 1
        found.append(EncodedText(ids, own, last, len(encoded.ids), excess > 0, target))
    return found
