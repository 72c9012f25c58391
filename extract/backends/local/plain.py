"""Runs any architecture, with no padding and no cache: exact, and slow for generation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.local.tree import Tokens


class PlainRunner:
    """The methods of `TreeRunner`, by whole forward passes over sequences of equal length."""

    prefix_length = 0

    def __init__(self, model: Any, attention: str, tokens_per_pass: int) -> None:
        model.set_attn_implementation(attention)
        self._model, self._tokens_per_pass = model, tokens_per_pass

    def begin(self, sequences: Sequence[Tokens], n_more_tokens: int) -> torch.Tensor:
        self._sequences = sequences
        found: dict[int, torch.Tensor] = {}
        for rows, ids in self._passes(sequences):
            logits = self._model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
            found.update(zip(rows, logits[:, -1].clone(), strict=True))
        return torch.stack([found[row] for row in range(len(sequences))])

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
        steps = zip(parents.tolist(), tokens.tolist(), strict=True)
        return self.begin([[*self._sequences[parent], token] for parent, token in steps], 0)

    def states(self, sequences: Sequence[Tokens], positions: Sequence[range], layers: Sequence[int]) -> torch.Tensor:
        found = {}
        for rows, ids in self._passes(sequences):
            hidden = self._model.base_model(
                input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
            ).hidden_states
            for index, row in enumerate(rows):
                span = slice(positions[row].start, positions[row].stop)
                found[row] = torch.stack([hidden[layer][index, span] for layer in layers], dim=1)
        return torch.cat([found[row] for row in range(len(sequences))])

    def _passes(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], torch.Tensor]]:
        by_length = defaultdict(list)
        for row, sequence in enumerate(sequences):
            by_length[len(sequence)].append(row)
        for length, all_rows in by_length.items():
            step = max(1, self._tokens_per_pass // length)
            for start in range(0, len(all_rows), step):
                rows = all_rows[start : start + step]
                yield rows, torch.tensor([sequences[row] for row in rows], device=self._model.device)
