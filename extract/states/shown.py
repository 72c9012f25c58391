"""Items, which are words or texts, as one model will read them, and the states that it then has of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.extract.states.pooling import Span, outlier_limits, pool_states

ITEMS_PER_BLOCK = 256
WINDOWS_PER_BLOCK = 64


@dataclass(frozen=True)
class Shown:
    spans: dict[int, list[Span]]
    """The tokens whose states each item takes the mean of, by its number. An item that is missing gets no state."""
    start: int | None = None
    """The token that was put before every text, beyond what the tokenizer does by itself."""
    keeps_outliers: bool = False
    window: int = 0
    """If it is given, no mean is taken, and each item keeps the states of up to so many tokens."""
    n_tokens: list[int] | None = None
    """How many tokens each word has, in its first context."""

    def states(
        self, model: LocalModel, layers: Sequence[int], progress: Progress = ignore_progress
    ) -> Iterator[np.ndarray]:
        """Yields blocks of [item, layer, dim], with NaN for an item whose tokens are all outliers.

        With a window they are [item, layer, token, dim], with NaN past an item's last token.
        """
        items, limits = list(self.spans.values()), None if self.keeps_outliers else outlier_limits(model, layers)
        size, n_rows = (WINDOWS_PER_BLOCK, self.window) if self.window else (ITEMS_PER_BLOCK, 1)
        for first in range(0, len(items), size):
            block = items[first : first + size]
            spans = [span._replace(target=row * n_rows) for row, own in enumerate(block) for span in own]
            states = pool_states(model, spans, len(block) * n_rows, layers, per_token=self.window > 0, limits=limits)
            yield states.reshape(len(block), n_rows, len(layers), -1).swapaxes(1, 2) if self.window else states
            progress(len(block))
