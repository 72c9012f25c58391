"""Labelled texts as token ids, cut to a model's length where they must be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from semlake.extract.backends.tokenizer import count_appended, render_chat
from semlake.lake.errors import SemlakeError

MARK = "\ue000"  # a private-use character


class Framed(NamedTuple):
    before: str
    text: str
    after: str
    """Such as an instruction."""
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


def encode_texts(
    tokenizer: Any,
    texts: Sequence[Framed],
    limit: int | None,
    *,
    chat: bool = False,
    system_prompt: str | None = None,
    to_continue: bool = False,
) -> list[EncodedText]:
    """A cut takes the end of the text only, and keeps its frame."""
    messages = ["".join(text[:3]) for text in texts]
    wholes = render_chat(tokenizer, messages, system_prompt) if chat else messages
    head, _, tail = render_chat(tokenizer, [MARK], system_prompt)[0].partition(MARK) if chat else ("", "", "")
    n_appended = count_appended(tokenizer) if to_continue and not chat else 0
    options = {"return_offsets_mapping": True, "return_special_tokens_mask": True, "verbose": False}
    encoded, found = tokenizer(wholes, add_special_tokens=not chat, **options), []
    columns = (encoded[name] for name in ("input_ids", "offset_mapping", "special_tokens_mask"))
    for framed, message, whole, ids, offsets, is_added in zip(texts, messages, wholes, *columns, strict=True):
        ids, start, stop = ids[: len(ids) - n_appended], len(head), len(whole) - len(tail)
        # Some templates trim the white space around a message.
        text_start = start + len(framed.before) - message.find(whole[start:stop])
        own = [
            place
            for place, (a, b) in enumerate(offsets)
            if not is_added[place] and (not chat or (b > start and a < stop))
        ]
        n_tokens, excess = len(ids), max(0, len(ids) - limit) if limit else 0
        target = None
        if framed.target:
            first, end = (text_start + each for each in framed.target)
            places = [place for place in own if offsets[place][0] < end and offsets[place][1] > first]
            target = range(places[0], places[-1] + 1) if places else range(0)
        if excess:
            in_text = [place for place in own if text_start < offsets[place][1] <= text_start + len(framed.text)]
            if excess >= len(in_text):
                raise SemlakeError(f"An instruction alone is longer than the model's {limit} tokens.")
            target = range(0) if target and target.stop > in_text[-excess] else target
            ids = ids[: in_text[-excess]] + ids[in_text[-1] + 1 :]
        positions = range(own[0], own[-1] + 1 - excess) if own else range(0)
        found.append(
            EncodedText(ids, positions, len(ids) - 1 if chat else positions.stop - 1, n_tokens, excess > 0, target)
        )
    return found
