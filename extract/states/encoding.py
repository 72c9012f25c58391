"""Labelled texts as token ids, cut to a model's length where they must be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from semlake.lake.errors import SemlakeError


class EncodedText(NamedTuple):
    ids: list[int]
    own: range
    """The positions of the text's tokens, without the special ones around them."""
    n_tokens: int
    """Before any cut."""
    is_cut: bool


def encode_texts(tokenizer: Any, texts: Sequence[str], endings: Sequence[str], limit: int | None) -> list[EncodedText]:
    """Each text followed by its ending, such as an instruction. A cut takes the end of the text only."""
    wholes = [text + ending for text, ending in zip(texts, endings, strict=True)]
    encoded = tokenizer(wholes, return_offsets_mapping=True, return_special_tokens_mask=True, verbose=False)
    found = []
    columns = (encoded[name] for name in ("input_ids", "offset_mapping", "special_tokens_mask"))
    for text, ids, offsets, is_special in zip(texts, *columns, strict=True):
        own = [position for position, special in enumerate(is_special) if not special]
        n_tokens, excess = len(ids), max(0, len(ids) - limit) if limit else 0
        if excess:
            in_text = [position for position in own if offsets[position][1] <= len(text)]
            if excess >= len(in_text):
                raise SemlakeError(f"An instruction alone is longer than the model's {limit} tokens.")
            ids = ids[: in_text[-excess]] + ids[in_text[-1] + 1 :]
        positions = range(own[0], own[-1] + 1 - excess) if own else range(0)
        found.append(EncodedText(ids, positions, n_tokens, excess > 0))
    return found
