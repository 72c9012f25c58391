"""A word's states: the mean over the tokens that overlap its characters, in each of its contexts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.presentation import AUTO, NONE, Presentation, start_for_states
from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.extract.backends.tokenizer import added_tokens, unreadable_tokens
from semlake.extract.states.contexts import Context
from semlake.extract.states.pooling import Span, outlier_limits, pool_states

WORDS_PER_BLOCK = 256


@dataclass(frozen=True)
class ShownWords:
    """Words in their contexts, as one model will read them."""

    spans: dict[int, list[Span]]
    """By the word's number. A word is missing if it has no context in which the tokenizer can spell it."""
    start: int | None
    """The token that was put before every context, beyond what the tokenizer does by itself."""
    keeps_outliers: bool

    @classmethod
    def of(
        cls,
        label: str,
        tokenizer: Any,
        config: Any,
        contexts: Sequence[Sequence[Context]],
        start: str = AUTO,
        *,
        is_corpus: bool = False,
    ) -> "ShownWords":
        """A corpus always gets the start token, so that one more sentence cannot change how all the others are read."""
        pools_first = not added_tokens(tokenizer)[0] and (
            is_corpus or any(0 in span.positions for span in _find_spans(tokenizer, contexts, None))
        )
        token, found = start_for_states(label, tokenizer, config, start, pools_first), dict[int, list[Span]]()
        for span in _find_spans(tokenizer, contexts, token):
            found.setdefault(span.target, []).append(span)
        return cls(found, token, keeps_outliers=start == NONE)

    @property
    def n_tokens(self) -> list[int]:
        """How many tokens each word has, in its first context."""
        return [len(spans[0].positions) for spans in self.spans.values()]

    def states(
        self, model: LocalModel, layers: Sequence[int], progress: Progress = ignore_progress
    ) -> Iterator[np.ndarray]:
        """Yields blocks of [word, layer, dim], with NaN for a word whose tokens are all outliers."""
        words, limits = list(self.spans.values()), None if self.keeps_outliers else outlier_limits(model, layers)
        for first in range(0, len(words), WORDS_PER_BLOCK):
            block = words[first : first + WORDS_PER_BLOCK]
            spans = [span._replace(target=row) for row, own in enumerate(block) for span in own]
            yield pool_states(model, spans, len(block), layers, limits=limits)
            progress(len(block))


def word_states(
    model: LocalModel,
    contexts: Sequence[Sequence[Context]],
    layers: Sequence[int],
    progress: Progress = ignore_progress,
) -> Iterator[np.ndarray]:
    return ShownWords.of(model.name, model.tokenizer, model.config, contexts).states(model, layers, progress)


def _find_spans(tokenizer: Any, contexts: Sequence[Sequence[Context]], start: int | None) -> Iterator[Span]:
    shown, unreadable = Presentation(start=start, is_prompt=False), unreadable_tokens(tokenizer)
    for first in range(0, len(contexts), WORDS_PER_BLOCK):
        block = [
            (word, each) for word, own in enumerate(contexts[first : first + WORDS_PER_BLOCK], first) for each in own
        ]
        for (word, context), encoded in zip(block, shown.encode(tokenizer, [c.text for _, c in block]), strict=True):
            places = encoded.places(context.start, context.end)
            if places and unreadable.isdisjoint(encoded.ids[places.start : places.stop]):
                yield Span(encoded.ids, places, word)
