"""The logits of many tokens of one pass, a block at a time, since all of them can take more room than the model."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

LOGITS_AT_ONCE = {"cpu": 7 << 20, "mps": 1 << 25, "cuda": 1 << 27}
FEWEST_ROWS = 128
"""With fewer, the time would go into reading the head's weights."""


class Block(NamedTuple):
    logits: torch.Tensor
    """[row, token]"""
    cells: np.ndarray
    """These of the wanted places, counted through all sequences in turn, have their logits here."""
    rows: np.ndarray
    """[cell]: its row. Sequences that begin alike share rows."""


def in_blocks(
    module: Any, forward: Callable[[], Any], take: Callable[[torch.Tensor], torch.Tensor], one_token: Callable[[], Any]
) -> Iterator[torch.Tensor]:
    """Runs `forward` once, and yields the logits of the positions that `take` picks from [batch, token, dim].

    Some models scale or cap what their head gives. Each block then takes the place of the states in `one_token`, a
    pass of next to no work, so that the model's own code does that.
    """
    head, blocks, of_head = module.get_output_embeddings(), list[torch.Tensor](), list[torch.Tensor]()
    most = max(FEWEST_ROWS, LOGITS_AT_ONCE[module.device.type] // module.config.get_text_config().vocab_size)

    def keep(_: Any, arguments: tuple) -> torch.Tensor:
        states = take(arguments[0])
        blocks.extend(states.tensor_split(-(-len(states) // most)))
        return blocks[0][None]

    def see(_: Any, __: tuple, output: torch.Tensor) -> None:
        of_head.append(output[0, 0].clone())

    with head.register_forward_pre_hook(keep), head.register_forward_hook(see):
        logits = forward().logits[0]
    [first_row] = of_head
    is_head_alone = len(blocks) > 1 and torch.equal(first_row.to(logits), logits[0])
    yield logits.to(module.device)
    for block in blocks[1:]:
        if is_head_alone:
            logits = head(block)
        else:
            with head.register_forward_pre_hook(lambda *_, block=block: block[None]):
                logits = one_token().logits[0]
        yield logits.to(module.device)


def numbered(blocks: Iterator[torch.Tensor], cells: np.ndarray, rows: np.ndarray) -> Iterator[Block]:
    """`rows[cell]` counts through all the blocks."""
    start = 0
    for logits in blocks:
        is_here = (rows >= start) & (rows < start + len(logits))
        yield Block(logits, cells[is_here], rows[is_here] - start)
        start += len(logits)
