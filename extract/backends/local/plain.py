"""Runs any architecture with transformers' own attention and cache, laid out as its `generate` would."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.architecture import layer_configs
from semlake.extract.backends.local.layers import Layers
from semlake.extract.backends.local.logits import Block, in_blocks, numbered
from semlake.extract.backends.protocol import Tokens

# It is `cache` from transformers 5.27 on, and before that goes by the architecture.
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")
ATTENTION_LAYERS = {"full_attention", "sliding_attention"}


@dataclass
class _Group:
    """Sequences that go through the model together, padded on the left."""

    rows: np.ndarray
    ids: torch.Tensor
    mask: torch.Tensor
    cache: Any = None
    n_cached: int = 0


class PlainRunner:
    """It has the methods of `TreeRunner`. Without `pads`, only sequences of one length go together.

    Without `caches`, each step reads the whole sequence again.
    """

    prefix_length = 0

    def __init__(self, model: Any, layers: Layers, tokens_per_pass: int, *, pads: bool, caches: bool) -> None:
        self._model, self._layers, self._tokens_per_pass, self._pads = model, layers, tokens_per_pass, pads
        self._is_recurrent = not hasattr(layer_configs(model.config.get_text_config())[0], "num_attention_heads")
        self._is_checked = caches
        """The last resort has no self-check, so it takes no short cut."""
        self._accepted = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in CACHE_NAMES if caches and name in self._accepted), None)
        # A recurrent or convolutional layer's cache may only be good for one more token at a time.
        kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
        self._shares = pads and bool(self._cache_name) and not self._is_recurrent and kinds <= ATTENTION_LAYERS

    def begin(self, sequences: Sequence[Tokens], n_more_tokens: int) -> torch.Tensor:
        self._groups = []
        for rows in [list(range(len(sequences)))] if self._pads else _by_length(sequences):
            longest = max(len(sequences[row]) for row in rows)
            padded = np.array([[-1] * (longest - len(sequences[row])) + [*sequences[row]] for row in rows])
            self._groups.append(group := self._group(np.array(rows), padded))
            if self._shares and longest > 1:
                group.n_cached = _cheapest_split(padded)
                distinct, places = np.unique(padded[:, : group.n_cached], axis=0, return_inverse=True)
                self._forward(beginnings := self._group(np.arange(len(distinct)), distinct))
                group.cache = _reordered(beginnings.cache, self._tensor(places.ravel()))
        return self._logits()

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
        for group in self._groups:
            children = np.flatnonzero(np.isin(parents, group.rows))
            places = np.searchsorted(group.rows, parents[children])
            index, new = self._tensor(places), self._tensor(tokens[children])[:, None]
            if group.cache is not None and len(places) and not np.array_equal(places, np.arange(len(group.rows))):
                group.cache = _reordered(group.cache, index)
            group.rows, group.ids = children, torch.cat([group.ids[index], new], dim=1)
            group.mask = torch.cat([group.mask[index], torch.ones_like(new)], dim=1)
        self._groups = [group for group in self._groups if len(group.rows)]
        return self._logits()

    def states(self, sequences: Sequence[Tokens], positions: Sequence[range], layers: Sequence[int]) -> torch.Tensor:
        """Nothing is padded: an encoder's positions, or a recurrent model's state, may depend on it."""
        found: dict[int, torch.Tensor] = {}
        for rows in self._passes(sequences):
            ids, lengths = self._tensor([sequences[row] for row in rows]), [len(positions[row]) for row in rows]
            cells = np.repeat(np.arange(len(rows)), lengths), np.concatenate([positions[row] for row in rows])
            options = {"use_cache": False} if "use_cache" in self._accepted else {}
            forward = partial(self._layers.body, input_ids=ids, attention_mask=torch.ones_like(ids), **options)
            states = self._layers.read(forward, layers, lambda hidden, cells=cells: hidden[cells])  # type: ignore[misc]
            found.update(zip(rows, states.split(lengths), strict=True))
        return torch.cat([found[row] for row in range(len(sequences))])

    def read(self, sequences: Sequence[Tokens], positions: Sequence[range]) -> Iterator[Block]:
        """Yields the logits at each sequence's `positions`. Nothing is padded."""
        firsts = np.cumsum([0, *map(len, positions)])
        options = {"use_cache": False} if "use_cache" in self._accepted else {}

        def forward(ids: torch.Tensor) -> Any:
            return self._model(input_ids=ids, attention_mask=torch.ones_like(ids), **options)

        for rows in self._passes(sequences):
            ids, lengths = self._tensor([sequences[row] for row in rows]), [len(positions[row]) for row in rows]
            wanted = np.repeat(np.arange(len(rows)), lengths), np.concatenate([positions[row] for row in rows])
            if self._is_checked:
                blocks = in_blocks(
                    self._model, partial(forward, ids), itemgetter(wanted), partial(forward, ids[:1, :1])
                )
            else:
                blocks = iter([forward(ids).logits[wanted].to(self._model.device)])
            cells = np.concatenate([np.arange(firsts[row], firsts[row + 1]) for row in rows])
            yield from numbered(blocks, cells, np.arange(len(cells)))

    def _group(self, rows: np.ndarray, padded: np.ndarray) -> _Group:
        return _Group(rows, self._tensor(padded.clip(min=0)), self._tensor(padded >= 0))

    def _logits(self) -> torch.Tensor:
        order = np.argsort(np.concatenate([group.rows for group in self._groups]))
        logits = torch.cat([self._forward(group) for group in self._groups])
        return logits if len(self._groups) == 1 else logits[order]

    def _forward(self, group: _Group) -> torch.Tensor:
        new = slice(0 if group.cache is None else group.n_cached, None)
        options: dict[str, Any] = {"logits_to_keep": 1, "use_cache": bool(self._cache_name)}
        if self._cache_name:
            options[self._cache_name] = group.cache
        if self._pads:
            options["position_ids"] = (group.mask.cumsum(-1) - 1).clamp(min=0)[:, new]
        options = {name: value for name, value in options.items() if name in self._accepted}
        # Once it has a cache, a recurrent model has no use for the mask of earlier tokens.
        mask = None if self._is_recurrent and group.cache is not None else group.mask
        with self._layers.changer.around(group.ids[:, new]) as (ids, _):
            output = self._model(input_ids=ids, attention_mask=mask, **options)
        group.cache, group.n_cached = output.get(self._cache_name), group.ids.shape[1]
        return output.logits[:, -1].to(self._model.device, copy=True)

    def _passes(self, sequences: Sequence[Tokens]) -> Iterator[list[int]]:
        for rows in _by_length(sequences):
            step = max(1, self._tokens_per_pass // len(sequences[rows[0]]))
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self._model.device)


def _by_length(sequences: Sequence[Tokens]) -> list[list[int]]:
    groups = defaultdict(list)
    for row, sequence in enumerate(sequences):
        groups[len(sequence)].append(row)
    return list(groups.values())


def _cheapest_split(padded: np.ndarray) -> int:
    """Returns the column up to which rows that begin alike go through the model once.

    It is in the second half even if that saves nothing, so that the self-check always covers the two passes.
    """
    ordered, length = np.unique(padded, axis=0), padded.shape[1]
    n_alike, splits = (ordered[1:] != ordered[:-1]).argmax(axis=1), np.arange(length // 2, length)
    n_distinct = 1 + (n_alike[:, None] < splits).sum(axis=0)
    return int(splits[np.argmin(n_distinct * splits + len(padded) * (length - splits))])


def _reordered(cache: Any, index: torch.Tensor) -> Any:
    if isinstance(cache, list):  # RWKV's
        return [part[index.to(part.device)] for part in cache]
    cache.reorder_cache(index)
    return cache
