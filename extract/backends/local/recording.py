"""Keeps what some blocks made of each token, so that a pass which changes a later layer need not run them again."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map, tree_map_only

from semlake.extract.backends.local.transfer import upload

NO_PARENT = -1


class Lineage(NamedTuple):
    """It says which token each of a pass's tokens follows. They take the slots from `first_slot` on."""

    first_slot: int
    parents: np.ndarray
    """[token]: the slot of the token before it, or `NO_PARENT` right after the runner's prefix."""


class Recording:
    """A token is known by all the tokens before it, so later passes of the runner may batch them in any other way."""

    def __init__(self, layers: Collection[int]) -> None:
        self.layers = layers
        self._outputs: dict[int, list[Any]] = {layer: [] for layer in layers}
        self._rows: dict[tuple[int, int], int] = {}
        """A token's row in the outputs stands under its parent's row and its own id."""
        self.slots: dict[tuple[int, ...], np.ndarray] = {}
        """It says for each prompt where its tokens are in each layer's `keys_and_values`."""
        self.keys_and_values: dict[int, torch.Tensor] = {}
        self._row_in_slot, self._n_rows = {NO_PARENT: NO_PARENT}, 0

    def note(self, ids: list[int], lineage: Lineage) -> None:
        """Announces the tokens whose outputs are kept next."""
        for place, (parent, token) in enumerate(zip(lineage.parents.tolist(), ids, strict=True)):
            row = self._rows.setdefault((self._row_in_slot[parent], token), self._n_rows + place)
            self._row_in_slot[lineage.first_slot + place] = row
        self._n_rows += len(ids)

    def keep(self, layer: int, output: Any) -> None:
        """It makes a copy, because some architectures add to the stream in place."""
        self._outputs[layer].append(tree_map_only(torch.Tensor, torch.clone, output))

    def replay(self, layer: int, ids: list[int], lineage: Lineage) -> Any:
        """Returns what the block before this layer would return for these tokens."""
        rows: list[int] = []
        for slot, (parent, token) in enumerate(zip(lineage.parents.tolist(), ids, strict=True), lineage.first_slot):
            rows.append(self._rows[self._row_in_slot[parent], token])
            self._row_in_slot[slot] = rows[-1]
        if len(passes := self._outputs[layer]) > 1:
            passes[:] = [tree_map(lambda *parts: torch.cat(parts, -2) if _is_by_token(parts[0]) else parts[0], *passes)]

        def taken(part: Any) -> Any:
            return part.index_select(-2, *upload(part.device, np.array(rows))) if _is_by_token(part) else part

        return tree_map(taken, passes[0])


def _is_by_token(part: Any) -> bool:
    return torch.is_tensor(part) and part.ndim >= 2
