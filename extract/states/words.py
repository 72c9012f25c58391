"""A word's states: the mean over the tokens that overlap its characters, in each of its contexts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.presentation import AUTO, NONE, Presentation, start_for_states
from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.extract.backends.tokenizer import added_tokens, unreadable_tokens
from semlake.extract.states.contexts import Context, framed
from semlake.extract.states.pooling import Span
from semlake.extract.states.shown import ITEMS_PER_BLOCK, Shown

Contexts = Sequence[Sequence[Context]]


def shown_words(
    label: str, tokenizer: Any, config: Any, contexts: Contexts, start: str = AUTO, *, is_corpus: bool = False
) -> Shown:
    """A word is left out if it has no context in which the tokenizer can spell it.

    A corpus always gets the start token, so that one more sentence cannot change how all the others are read.
    """
    pools_first = not added_tokens(tokenizer)[0] and (
        is_corpus or any(0 in span.positions for span in _find_spans(tokenizer, contexts, None))
    )
    token, found = start_for_states(label, tokenizer, config, start, pools_first), dict[int, list[Span]]()
    for span in _find_spans(tokenizer, contexts, token):
        found.setdefault(span.target, []).append(span)
    return Shown(found, token, start == NONE, n_tokens=[len(spans[0].positions) for spans in found.values()])


def word_states(
    model: LocalModel, contexts: Contexts, layers: Sequence[int], progress: Progress = ignore_progress
) -> Iterator[np.ndarray]:
    return shown_words(model.name, model.tokenizer, model.config, contexts).states(model, layers, progress)


def output_embeddings(model: LocalModel, words: Sequence[str]) -> np.ndarray | None:
    """Returns [word, dim]: the mean of the head's rows for the tokens that spell the word after a space.

    A word that cannot be spelled gets NaN. A model with no head, or one whose weights are packed, gives None.
    """
    weight = getattr(model.module.get_output_embeddings(), "weight", None)
    if weight is None or weight.is_meta or not weight.is_floating_point() or weight.dtype.itemsize < 2:
        return None
    found = np.full((len(words), weight.shape[1]), np.nan, np.float32)
    for span in _find_spans(model.tokenizer, framed("a {word}", words), None):
        if max(tokens := [span.ids[place] for place in span.positions]) < len(weight):
            found[span.target] = weight.detach()[tokens].mean(0, dtype=torch.float32).cpu().numpy()
    return found


def _find_spans(tokenizer: Any, contexts: Contexts, start: int | None) -> Iterator[Span]:
    shown, unreadable = Presentation(start=start, is_prompt=False), unreadable_tokens(tokenizer)
    for first in range(0, len(contexts), ITEMS_PER_BLOCK):
        block = [
            (word, each) for word, own in enumerate(contexts[first : first + ITEMS_PER_BLOCK], first) for each in own
        ]
        for (word, context), encoded in zip(block, shown.encode(tokenizer, [c.text for _, c in block]), strict=True):
            places = encoded.places(context.start, context.end)
            if places and unreadable.isdisjoint(encoded.ids[places.start : places.stop]):
                yield Span(encoded.ids, places, word)
