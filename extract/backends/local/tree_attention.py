"""Attention within a tree of tokens, which transformers' models call in place of their own.

Each token attends to the prefix that the whole batch shares, of which there is one copy, and apart
from that to its own sequence. The two results are merged by their log-sum-exp, which is exact.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface

from semlake.extract.backends.local.attention import HIDDEN, Attended, attend

ATTENTION_NAME = "semlake_tree"
KeysAndValues = tuple[torch.Tensor, torch.Tensor]


class Unsupported(Exception):
    """The model's attention does something that a tree cannot."""


@dataclass
class Store:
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


class _Sight(NamedTuple):
    """What a pass's tokens see, under one window and on one device."""

    paths: torch.Tensor
    cells: torch.Tensor | None
    own_bias: torch.Tensor | None
    prefix_bias: torch.Tensor | None

    def by_row(self, tokens: torch.Tensor) -> torch.Tensor:
        return tokens.index_select(0, self.paths.view(-1)).unflatten(0, self.paths.shape).transpose(1, 2)


@dataclass
class Pass:
    """How the packed tokens of one forward pass see each other."""

    prefix: dict[int, KeysAndValues]
    prefix_length: int
    store: Store | None
    depths: torch.Tensor
    """[token]: its position after the prefix."""
    paths: torch.Tensor
    """[row, depth]: each sequence's tokens, padded on the right. In a step, their slots."""
    cells: torch.Tensor | None
    """[token]: its place in the flattened `paths`. None in a step, where token i ends row i."""
    windows: list[int | None] = field(default_factory=list)
    """That of each layer so far. Layers are known by their turn, since not every model numbers them."""
    sights: dict[tuple[int | None, torch.device], _Sight] = field(default_factory=dict)

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        """All of [token, head, dim]."""
        layer, sight = len(self.windows), self._sight(window, query.device)
        self.windows.append(window)
        stored = self.store.add(layer, key, value) if self.store else (key, value)
        if sight.cells is None:
            stacked = query.reshape(len(query), key.shape[1], -1, query.shape[-1])
            key, value = map(sight.by_row, stored)
            own = attending.get()(stacked, key, value, scale, bias=sight.own_bias, softcap=softcap)
            output, weight = own.output.flatten(1, 2), own.log_sum_exp.flatten(1, 2)
        else:
            padded, key, value = map(sight.by_row, (query, key, value))
            own = attending.get()(
                padded, key, value, scale, causal=sight.own_bias is None, bias=sight.own_bias, softcap=softcap
            )
            output, weight = (part.transpose(1, 2).flatten(0, 1).index_select(0, sight.cells) for part in own)
        if not self.prefix:
            return output
        queries = query.transpose(0, 1)[None]
        shared = attending.get()(queries, *self.prefix[layer], scale, bias=sight.prefix_bias, softcap=softcap)
        share = torch.sigmoid(shared.log_sum_exp[0].T - weight)
        return output.float().lerp_(shared.output[0].transpose(0, 1).float(), share[..., None]).to(query.dtype)

    def _sight(self, window: int | None, device: torch.device) -> _Sight:
        if window is not None and self.prefix_length + self.paths.shape[1] <= window:
            window = None
        if (window, device) in self.sights:
            return self.sights[window, device]

        def bias(distance: torch.Tensor) -> torch.Tensor:
            too_far = distance >= window if window else False
            return torch.where((distance < 0) | too_far, HIDDEN, 0.0)

        tokens = self.depths.to(device)[:, None]
        prefix, own = (
            torch.arange(-self.prefix_length, 0, device=device),
            torch.arange(self.paths.shape[1], device=device),
        )
        prefix_bias = bias(tokens - prefix)[None, None] if window else None
        if self.cells is None:
            sight = _Sight(self.paths.to(device), None, bias(tokens - own)[:, None, None], prefix_bias)
        else:
            own_bias = bias(own[:, None] - own)[None, None] if window else None
            sight = _Sight(self.paths.to(device), self.cells.to(device), own_bias, prefix_bias)
        return self.sights.setdefault((window, device), sight)


current_pass: ContextVar[Pass] = ContextVar("semlake_pass")
attending: ContextVar[Callable[..., Attended]] = ContextVar("semlake_attending", default=attend)
"""The self-check puts a watcher here."""


def _tree_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None = None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    position_ids: torch.Tensor | None = None,
    cache_position: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    # Such as gpt-oss's sinks. Their effect may be too small for the self-check to tell from rounding.
    if unknown := [name for name, each in {"mask": attention_mask, **others}.items() if torch.is_tensor(each)]:
        raise Unsupported(f"its attention also takes `{unknown[0]}`")
    scale = scaling or query.shape[-1] ** -0.5
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return current_pass.get().attend(query, key, value, scale, sliding_window, softcap)[None], None


AttentionInterface.register(ATTENTION_NAME, _tree_attention)
