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

from semlake.extract.backends.local.attention import Attended, attend, hiding

ATTENTION_NAME = "semlake_tree"
KeysAndValues = tuple[torch.Tensor, torch.Tensor]


class Unsupported(Exception):
    """The model's attention does something that a tree cannot."""


@dataclass
class Store:
    """Holds each layer's keys and values side by side, so that one copy stores both and one fetches both."""

    capacity: int
    used: int = 0
    layers: dict[int, torch.Tensor] = field(default_factory=dict)
    """[slot, head, dim of a key + dim of a value], with one slot for each token."""
    key_sizes: dict[int, int] = field(default_factory=dict)
    earlier: dict[int, torch.Tensor] = field(default_factory=dict)
    """These fill each layer's first slots, which count as used from the start."""

    def add(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        if layer not in self.layers:
            self.layers[layer] = key.new_empty(self.capacity, key.shape[1], key.shape[2] + value.shape[2])
            self.key_sizes[layer] = key.shape[2]
            if self.earlier:
                self.layers[layer][: len(self.earlier[layer])] = self.earlier[layer]
        torch.cat([key, value], dim=-1, out=self.layers[layer][self.used : self.used + len(key)])
        return self.layers[layer]

    def as_prefix(self) -> dict[int, KeysAndValues]:
        """Returns each layer's keys and values as [1, head, token, dim]."""
        prefix = {}
        for layer, stored in self.layers.items():
            key, value = stored.transpose(0, 1)[None].tensor_split([self.key_sizes[layer]], dim=-1)
            prefix[layer] = key.contiguous(), value.contiguous()
        return prefix


class _Sight(NamedTuple):
    """It says what a pass's tokens see, under one window and on one device."""

    paths: torch.Tensor
    cells: torch.Tensor | None
    own_bias: torch.Tensor | None
    prefix_bias: torch.Tensor | None
    slots: torch.Tensor

    def by_row(self, tokens: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        return tokens.index_select(0, places.view(-1)).unflatten(0, places.shape).transpose(1, 2)

    def by_token(self, rows: torch.Tensor) -> torch.Tensor:
        assert self.cells is not None
        return rows.transpose(1, 2).flatten(0, 1).index_select(0, self.cells)


@dataclass
class Pass:
    """A pass says how the packed tokens of one forward pass see each other."""

    prefix: dict[int, KeysAndValues]
    prefix_length: int
    store: Store | None
    depths: torch.Tensor
    """[token]: its position after the prefix."""
    paths: torch.Tensor
    """[row, depth]: each sequence's tokens, padded on the right. Their queries are found by it."""
    cells: torch.Tensor | None
    """[token]: its place in the flattened `paths`. None in a step, where token i ends row i."""
    slots: torch.Tensor
    """[row, depth]: where the keys and values of each sequence's tokens are. Some may be from an earlier pass."""
    windows: list[int | None] = field(default_factory=list)
    """It has the window of each layer so far. Layers are known by their turn, since not every model numbers them."""
    sights: dict[tuple[int | None, torch.device], _Sight] = field(default_factory=dict)
    projected: dict[torch.nn.Module, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    """It keeps the input and output of linear layers that were computed together with an earlier one."""

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        """The query, key, value and result are all [token, head, dim]."""
        layer, sight = len(self.windows), self._sight(window, query.device, query.dtype)
        self.windows.append(window)
        stored = self.store.add(layer, key, value) if self.store else torch.cat([key, value], dim=-1)
        groups = key.shape[1], -1
        key, value = sight.by_row(stored, sight.slots).tensor_split([key.shape[-1]], dim=-1)
        if sight.cells is None:
            # The heads that share a key stand in for a row's queries, of which a step has only one.
            own = attending.get()(query.unflatten(1, groups), key, value, scale, bias=sight.own_bias, softcap=softcap)
        else:
            is_causal = sight.own_bias is None
            padded = attending.get()(
                sight.by_row(query, sight.paths),
                key,
                value,
                scale,
                causal=is_causal,
                bias=sight.own_bias,
                softcap=softcap,
            )
            own = Attended(*(sight.by_token(part).unflatten(1, groups) for part in padded))
        if not self.prefix:
            return own.output.flatten(1, 2)
        queries = query.transpose(0, 1)[None]
        shared = attending.get()(queries, *self.prefix[layer], scale, bias=sight.prefix_bias, softcap=softcap)
        return _merged(own, Attended(*(part[0].transpose(0, 1).unflatten(1, groups) for part in shared))).flatten(1, 2)

    def _sight(self, window: int | None, device: torch.device, dtype: torch.dtype) -> _Sight:
        if window is not None and self.prefix_length + self.paths.shape[1] <= window:
            window = None
        if (window, device) in self.sights:
            return self.sights[window, device]

        def bias(distance: torch.Tensor) -> torch.Tensor:
            return hiding((distance < 0) | (distance >= window) if window else distance < 0, dtype)

        tokens = self.depths.to(device)[:, None]
        own = torch.arange(self.paths.shape[1], device=device)
        prefix_bias = bias(tokens - torch.arange(-self.prefix_length, 0, device=device))[None, None] if window else None
        slots = self.slots.to(device)
        if self.cells is None:
            sight = _Sight(slots, None, bias(tokens - own)[:, None, None], prefix_bias, slots)
        else:
            own_bias = bias(own[:, None] - own)[None, None] if window else None
            sight = _Sight(self.paths.to(device), self.cells.to(device), own_bias, prefix_bias, slots)
        return self.sights.setdefault((window, device), sight)


def _merged(first: Attended, second: Attended) -> torch.Tensor:
    """The shares stay in float32: where the prefix takes nearly all, half precision would lose what is left."""
    shares = torch.stack([first.log_sum_exp, second.log_sum_exp]).softmax(0)[..., None]
    result = first.output.new_empty(first.output.shape)
    return torch.addcmul(first.output * shares[0], second.output, shares[1], out=result)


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
