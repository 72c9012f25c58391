"""A word's states: the mean over the tokens that overlap its characters, in each of its contexts."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.extract.states.contexts import Context
from semlake.extract.states.pooling import Span, pool_states
from semlake.lake.errors import SemlakeError

WORDS_PER_BLOCK = 256


def word_states(
    model: LocalModel,
    contexts: Sequence[Sequence[Context]],
    layers: Sequence[int],
    progress: Progress = ignore_progress,
) -> Iterator[np.ndarray]:
    """Blocks of [word, layer, dim]. The next block is tokenised while the model works on this one."""
    blocks = [contexts[start : start + WORDS_PER_BLOCK] for start in range(0, len(contexts), WORDS_PER_BLOCK)]
    with ThreadPoolExecutor(1) as tokenizing:
        upcoming = tokenizing.submit(_find_spans, model.tokenizer, blocks[0])
        for index, block in enumerate(blocks, start=1):
            spans = upcoming.result()
            if index < len(blocks):
                upcoming = tokenizing.submit(_find_spans, model.tokenizer, blocks[index])
            yield pool_states(model, spans, len(block), layers)
            progress(len(block))


def token_counts(tokenizer: Any, contexts: Sequence[Sequence[Context]]) -> list[int]:
    """How many tokens each word has, in its first context."""
    return [len(span.positions) for span in _find_spans(tokenizer, [each[:1] for each in contexts])]


def _find_spans(tokenizer: Any, block: Sequence[Sequence[Context]]) -> list[Span]:
    flat = [(row, context) for row, contexts in enumerate(block) for context in contexts]
    encoded = tokenizer([context.text for _, context in flat], return_offsets_mapping=True)
    spans = []
    for (row, context), ids, offsets in zip(flat, encoded["input_ids"], encoded["offset_mapping"], strict=True):
        overlapping = [i for i, (start, end) in enumerate(offsets) if start < context.end and end > context.start]
        if not overlapping:
            raise SemlakeError(f"The tokenizer drops the word {context.text[context.start : context.end]!r}.")
        spans.append(Span(ids, range(overlapping[0], overlapping[-1] + 1), row))
    return spans
