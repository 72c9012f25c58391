"""Runs a batch as a tree of tokens: what sequences have in common is computed and stored once.

A forward pass holds only the distinct new tokens, packed into one row with no padding. Each attends
to the prefix that the whole batch shares, of which there is one copy, and apart from that to its own
sequence. The two results are merged by their log-sum-exp, which is exact.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

from semlake.extract.backends.local.attention import HIDDEN, attend

ATTENTION_NAME = "semlake_tree"
KeysAndValues = tuple[torch.Tensor, torch.Tensor]
Tokens = Sequence[int]


@dataclass
class _Store:
    """Each layer's keys and values, [slot, head, dim], one slot a token."""

    capacity: int
    used: int = 0
    layers: dict[int, KeysAndValues] = field(default_factory=dict)

    def add(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> KeysAndValues:
        if layer not in self.layers:
            self.layers[layer] = (
                key.new_empty(self.capacity, *key.shape[1:]),
                value.new_empty(self.capacity, *value.shape[1:]),
            )
        for stored, new in zip(self.layers[layer], (key, value), strict=True):
            stored[self.used : self.used + len(new)] = new
        return self.layers[layer]


@dataclass
class _Pass:
    """How the packed tokens of one forward pass see each other."""

    prefix: dict[int, KeysAndValues]
    prefix_length: int
    store: _Store | None
    depths: torch.Tensor
    """[token]: its position after the prefix."""
    paths: torch.Tensor
    """[row, depth]: each sequence's tokens, padded on the right. In a step, their slots."""
    cells: tuple[torch.Tensor, torch.Tensor] | None
    """The row and depth in `paths` of each token. None in a step, where token i ends row i."""
    biases: dict[int | None, tuple[torch.Tensor | None, torch.Tensor | None]] = field(default_factory=dict)

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        """All of [token, head, dim]."""
        if window not in self.biases:
            self.biases[window] = self._biases(window)
        own_bias, prefix_bias = self.biases[window]
        stored = self.store.add(layer, key, value) if self.store else (key, value)
        if self.cells is None:
            stacked = query.reshape(len(query), key.shape[1], -1, query.shape[-1])
            key, value = map(self._by_row, stored)
            own = attend(stacked, key, value, scale, bias=own_bias, softcap=softcap)
            output, weight = own.output.flatten(1, 2), own.log_sum_exp.flatten(1, 2)
        else:
            padded, key, value = map(self._by_row, (query, key, value))
            own = attend(padded, key, value, scale, causal=own_bias is None, bias=own_bias, softcap=softcap)
            output, weight = (part.transpose(1, 2)[self.cells] for part in own)
        if not self.prefix:
            return output
        shared = attend(query.transpose(0, 1)[None], *self.prefix[layer], scale, bias=prefix_bias, softcap=softcap)
        share = torch.sigmoid(shared.log_sum_exp[0].T - weight).to(output.dtype)
        return output.lerp_(shared.output[0].transpose(0, 1), share[..., None])

    def _by_row(self, tokens: torch.Tensor) -> torch.Tensor:
        return tokens.index_select(0, self.paths.view(-1)).unflatten(0, self.paths.shape).transpose(1, 2)

    def _biases(self, window: int | None) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        if window is not None and self.prefix_length + self.paths.shape[1] <= window:
            window = None

        def bias(distance: torch.Tensor) -> torch.Tensor:
            too_far = distance >= window if window else False
            return torch.where((distance < 0) | too_far, HIDDEN, 0.0)

        depths = torch.arange(-self.prefix_length, self.paths.shape[1], device=self.paths.device)
        prefix_depths, own_depths = depths[: self.prefix_length], depths[self.prefix_length :]
        prefix_bias = bias(self.depths[:, None] - prefix_depths)[None, None] if window else None
        if self.cells is None:
            return bias(self.depths[:, None] - own_depths)[:, None, None], prefix_bias
        return bias(own_depths[:, None] - own_depths)[None, None] if window else None, prefix_bias


_current_pass: ContextVar[_Pass] = ContextVar("semlake_pass")


def _tree_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    scale = scaling or query.shape[-1] ** -0.5
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    output = _current_pass.get().attend(module.layer_idx, query, key, value, scale, sliding_window, softcap)
    return output[None], None


AttentionInterface.register(ATTENTION_NAME, _tree_attention)


class TreeRunner:
    """Runs sequences that all begin with `prefix`, and have at least one token more."""

    def __init__(self, model: Any, prefix: Tokens, tokens_per_pass: int) -> None:
        model.set_attn_implementation(ATTENTION_NAME)
        self._model, self._tokens_per_pass = model, tokens_per_pass
        self._prefix: dict[int, KeysAndValues] = {}
        self.prefix_length = 0
        if prefix:
            store = _Store(len(prefix))
            tokens, this_pass, _ = self._pack([prefix], store)
            self._forward(model.base_model, tokens, this_pass)
            for layer, (key, value) in store.layers.items():
                self._prefix[layer] = (
                    key.transpose(0, 1)[None].contiguous(),
                    value.transpose(0, 1)[None].contiguous(),
                )
            self.prefix_length = len(prefix)

    def begin(self, sequences: Sequence[Tokens], n_more_tokens: int) -> torch.Tensor:
        """The next token's logits for each sequence. `advance` may then add `n_more_tokens` in all."""
        own = [sequence[self.prefix_length :] for sequence in sequences]
        self._lengths = np.array([len(tokens) for tokens in own])
        self._store = _Store(int(self._lengths.sum()) + n_more_tokens)
        self._paths = np.zeros((len(own), self._lengths.max()), np.int64)
        logits = []
        for rows in self._passes(own):
            tokens, this_pass, paths = self._pack(own[rows], self._store)
            self._paths[rows, : paths.shape[1]] = paths + self._store.used
            last = self._tensor(paths[np.arange(len(paths)), self._lengths[rows] - 1])
            logits.append(self._forward(self._model, tokens, this_pass, logits_to_keep=last).logits[0])
        return torch.cat(logits)

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
        """Continues sequence `parents[i]` with `tokens[i]`. Sequences that are not named are dropped."""
        depths = self._lengths[parents]
        self._paths = np.pad(self._paths[parents, : depths.max()], ((0, 0), (0, 1)))
        self._paths[np.arange(len(tokens)), depths] = self._store.used + np.arange(len(tokens))
        self._lengths = depths + 1
        this_pass = _Pass(
            self._prefix,
            self.prefix_length,
            self._store,
            self._tensor(depths),
            self._tensor(self._paths),
            None,
        )
        return self._forward(self._model, self._tensor(tokens), this_pass).logits[0]

    def states(self, sequences: Sequence[Tokens], positions: Sequence[range], layers: Sequence[int]) -> torch.Tensor:
        """[position, layer, dim] for each sequence's `positions` in turn. The output head is skipped."""
        own = [sequence[self.prefix_length :] for sequence in sequences]
        found = []
        for rows in self._passes(own):
            tokens, this_pass, paths = self._pack(own[rows], None)
            wanted = self._tensor(
                np.concatenate(
                    [
                        path[span.start - self.prefix_length : span.stop - self.prefix_length]
                        for path, span in zip(paths, positions[rows], strict=True)
                    ]
                )
            )
            hidden = self._forward(self._model.base_model, tokens, this_pass, output_hidden_states=True).hidden_states
            found.append(torch.stack([hidden[layer][0, wanted] for layer in layers], dim=1))
        return torch.cat(found)

    def _passes(self, sequences: Sequence[Tokens]) -> Iterator[slice]:
        start, longest = 0, 0
        for end, sequence in enumerate(sequences):
            longest = max(longest, len(sequence))
            if end > start and (end + 1 - start) * longest > self._tokens_per_pass:
                yield slice(start, end)
                start, longest = end, len(sequence)
        yield slice(start, len(sequences))

    def _pack(self, sequences: Sequence[Tokens], store: _Store | None) -> tuple[torch.Tensor, _Pass, np.ndarray]:
        """The distinct tokens of `sequences`, their pass, and each sequence as indices into them."""
        lengths = np.array([len(sequence) for sequence in sequences])
        padded = np.full((len(sequences), lengths.max()), -1)
        is_token = np.arange(padded.shape[1]) < lengths[:, None]
        padded[is_token] = np.concatenate(sequences)
        # Once sorted, a sequence shares its longest beginning with the one before it.
        order = np.lexsort(padded.T[::-1])
        is_new = is_token[order]
        is_new[1:] &= ~np.logical_and.accumulate(padded[order[1:]] == padded[order[:-1]], axis=1)
        numbers = np.where(is_new, np.cumsum(is_new).reshape(is_new.shape) - 1, 0)
        paths = np.empty_like(numbers)
        paths[order] = np.maximum.accumulate(numbers, axis=0)
        sorted_rows, depths = np.nonzero(is_new)
        cells = (self._tensor(order[sorted_rows]), self._tensor(depths))
        this_pass = _Pass(self._prefix, self.prefix_length, store, cells[1], self._tensor(paths), cells)
        return self._tensor(padded[order][is_new]), this_pass, paths

    def _forward(self, module: Any, tokens: torch.Tensor, this_pass: _Pass, **options: Any) -> Any:
        positions = this_pass.depths + self.prefix_length
        reset = _current_pass.set(this_pass)
        try:
            output = module(input_ids=tokens[None], position_ids=positions[None], use_cache=False, **options)
        finally:
            _current_pass.reset(reset)
        if this_pass.store:
            this_pass.store.used += len(tokens)
        return output

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, dtype=np.int64)).to(self._model.device)


def shared_prefix(sequences: Sequence[Tokens], limit: int) -> Tokens:
    """Found on ids, so a shared text that ends inside a token is no trouble."""
    first, last = (pick(list(sequence[:limit]) for sequence in sequences) for pick in (min, max))
    return first[: next((place for place, (a, b) in enumerate(zip(first, last, strict=True)) if a != b), limit)]
