"""Runs a batch as a tree of tokens: what sequences have in common is computed and stored once.

A forward pass holds only the distinct new tokens, packed into one row with no padding.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.local.changes import MARK, n_unchanged
from semlake.extract.backends.local.layers import Layers
from semlake.extract.backends.local.logits import Block, in_blocks, numbered
from semlake.extract.backends.local.recording import NO_PARENT, Lineage
from semlake.extract.backends.local.transfer import upload
from semlake.extract.backends.local.tree_attention import KeysAndValues, Pass, Store, Unsupported, current_pass
from semlake.extract.backends.protocol import Tokens

UNKNOWN = -1
"""It stands for the slot of a token that has yet to be computed."""


class TreeRunner:
    """Runs sequences that all begin with `prefix`, and have at least one token more."""

    def __init__(
        self, model: Any, layers: Layers, prefix: Tokens, tokens_per_pass: int, windows: set[int | None]
    ) -> None:
        """`windows` collects the sliding windows that the model's layers ask for."""
        self._model, self._layers, self._tokens_per_pass, self._windows = model, layers, tokens_per_pass, windows
        self._prefix: dict[int, KeysAndValues] = {}
        self._device, self.prefix_length = model.device, 0
        if prefix:
            store = Store(len(prefix))
            tokens, this_pass, _ = self._pack([prefix], store)
            with layers.only_for(this_pass.depths[-1:]):
                self._forward(layers.body, tokens, this_pass)
            self._prefix, self.prefix_length = store.as_prefix(), len(prefix)

    def begin(self, sequences: Sequence[Tokens], n_more_tokens: int) -> torch.Tensor:
        """Returns the next token's logits for each sequence. `advance` may then add `n_more_tokens` in all."""
        own = [sequence[self.prefix_length :] for sequence in sequences]
        self._lengths = np.array([len(tokens) for tokens in own])
        self._paths = np.full((len(own), self._lengths.max()), UNKNOWN)
        earlier = self._reuse(own)
        n_earlier = len(earlier[0]) if earlier else 0
        self._store = Store(n_earlier + int(self._lengths.sum()) + n_more_tokens, n_earlier, earlier=earlier)
        logits = []
        for rows in self._passes(own):
            slots = self._paths[rows, : self._lengths[rows].max()]
            is_new = (slots == UNKNOWN) & (np.arange(slots.shape[1]) < self._lengths[rows, None])
            tokens, this_pass, paths = self._pack(own[rows], self._store, slots)
            [last] = upload(self._device, paths[np.arange(len(paths)), self._lengths[rows] - 1])
            # `logits_to_keep` would do, but a model that is spread over GPUs moves it to the wrong one.
            head = self._model.get_output_embeddings()
            parents = np.full(len(tokens), NO_PARENT)
            parents[paths[:, 1:][is_new[:, 1:]]] = slots[:, :-1][is_new[:, 1:]]
            with self._layers.only_for(last), head.register_forward_pre_hook(partial(_only_at, last)):
                logits.append(self._forward(self._model, tokens, this_pass, parents).logits[0])
        self._paths = self._paths.clip(min=0)
        if recording := self._layers.changer.recorded_to:
            recording.slots = dict(zip(map(_plain, own), self._paths, strict=True))
            kept = self._store.layers.items()
            recording.keys_and_values = {layer: stored[: self._store.used].clone() for layer, stored in kept}
        return (logits[0] if len(logits) == 1 else torch.cat(logits)).to(self._device)

    def _reuse(self, sequences: Sequence[Tokens]) -> dict[int, torch.Tensor]:
        """Gives the tokens before each sequence's change their slots in the recording, and returns what those hold."""
        recording = self._layers.changer.replayed
        if not recording or any(max(sequence) < MARK for sequence in sequences):
            return {}
        for path, sequence in zip(self._paths, sequences, strict=True):
            n_known = n_unchanged(sequence)
            path[:n_known] = recording.slots[_plain(sequence)][:n_known]
        return recording.keys_and_values

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
        """Continues sequence `parents[i]` with `tokens[i]`. Sequences that are not named are dropped."""
        depths = self._lengths[parents]
        self._paths = np.pad(self._paths[parents, : depths.max()], ((0, 0), (0, 1)))
        self._paths[np.arange(len(tokens)), depths] = self._store.used + np.arange(len(tokens))
        self._lengths = depths + 1
        on_device = upload(self._device, depths, self._paths)
        this_pass = Pass(self._prefix, self.prefix_length, self._store, on_device[0], on_device[1], None, on_device[1])
        before = self._paths[np.arange(len(tokens)), depths - 1]
        return self._forward(self._model, tokens, this_pass, before).logits[0].to(self._device)

    def states(self, sequences: Sequence[Tokens], positions: Sequence[range], layers: Sequence[int]) -> torch.Tensor:
        """Returns [position, layer, dim] for each sequence's `positions` in turn. The output head is skipped."""
        own = [sequence[self.prefix_length :] for sequence in sequences]
        found = []
        for rows in self._passes(own):
            tokens, this_pass, paths = self._pack(own[rows], None)
            spans = (np.asarray(span) - self.prefix_length for span in positions[rows])
            places = [path[span] for path, span in zip(paths, spans, strict=True)]
            [wanted] = upload(self._device, np.concatenate(places))
            forward = partial(self._forward, self._layers.body, tokens, this_pass)
            with self._layers.only_for(wanted):
                found.append(self._layers.read(forward, layers, partial(_at, wanted)))
        return torch.cat(found)

    def read(self, sequences: Sequence[Tokens], positions: Sequence[range]) -> Iterator[Block]:
        """Yields the logits at each sequence's `positions`. No keys and values are kept."""
        own, n_done = [sequence[self.prefix_length :] for sequence in sequences], 0
        for rows in self._passes(own):
            tokens, this_pass, paths = self._pack(own[rows], None)
            spans = (np.asarray(span) - self.prefix_length for span in positions[rows])
            places = np.concatenate([path[span] for path, span in zip(paths, spans, strict=True)])
            distinct, row_of = np.unique(places, return_inverse=True)
            [wanted] = upload(self._device, distinct)
            forward = partial(self._forward_for, wanted, tokens, this_pass)
            blocks = in_blocks(self._model, forward, partial(_at, wanted), partial(self._one_token, tokens[0]))
            yield from numbered(blocks, n_done + np.arange(len(places)), row_of)
            n_done += len(places)

    def _forward_for(self, wanted: torch.Tensor, tokens: np.ndarray, this_pass: Pass) -> Any:
        with self._layers.only_for(wanted):
            return self._forward(self._model, tokens, this_pass)

    def _one_token(self, token: int) -> Any:
        return self._forward(self._model, *self._pack([[token]], None)[:2])

    def _passes(self, sequences: Sequence[Tokens]) -> Iterator[slice]:
        start, longest = 0, 0
        for end, sequence in enumerate(sequences):
            longest = max(longest, len(sequence))
            if end > start and (end + 1 - start) * longest > self._tokens_per_pass:
                yield slice(start, end)
                start, longest = end, len(sequence)
        yield slice(start, len(sequences))

    def _pack(
        self, sequences: Sequence[Tokens], store: Store | None, slots: np.ndarray | None = None
    ) -> tuple[np.ndarray, Pass, np.ndarray]:
        """Returns the distinct tokens of `sequences`, their pass, and each sequence as indices into them.

        Tokens that have `slots[row, depth]` in the store already are left out, and the others' slots are filled in.
        """
        lengths = np.array([len(sequence) for sequence in sequences])
        padded = np.full((len(sequences), lengths.max()), -1)
        is_token = np.arange(padded.shape[1]) < lengths[:, None]
        padded[is_token] = np.concatenate(sequences)
        # Once sorted, a sequence shares its longest beginning with the one before it.
        order = np.lexsort(padded.T[::-1])
        slots = np.full(padded.shape, UNKNOWN) if slots is None else slots
        is_new = (is_token & (slots == UNKNOWN))[order]
        is_new[1:] &= ~np.logical_and.accumulate(padded[order[1:]] == padded[order[:-1]], axis=1)
        numbers = np.where(is_new, np.cumsum(is_new).reshape(is_new.shape) - 1, 0)
        paths = np.empty_like(numbers)
        paths[order] = np.maximum.accumulate(numbers, axis=0)
        sorted_rows, depths = np.nonzero(is_new)
        np.copyto(slots, paths + (store.used if store else 0), where=slots == UNKNOWN)
        on_device = upload(self._device, depths, paths, order[sorted_rows] * padded.shape[1] + depths, slots)
        this_pass = Pass(
            self._prefix, self.prefix_length, store, on_device[0], on_device[1], on_device[2], on_device[3]
        )
        return padded[order][is_new], this_pass, paths

    def _forward(
        self, module: Any, tokens: np.ndarray, this_pass: Pass, parents: np.ndarray | None = None, **options: Any
    ) -> Any:
        lineage = None if parents is None else Lineage(self._store.used, parents)
        positions = this_pass.depths + self.prefix_length
        reset = current_pass.set(this_pass)
        try:
            # The changer reads its marks from the tokens, which costs no wait while they are on the host.
            with self._layers.changer.around(torch.tensor(tokens)[None], lineage) as (ids, n_skipped):
                [ids] = upload(self._device, ids.numpy())
                this_pass.windows += [None] * n_skipped
                output = module(input_ids=ids, position_ids=positions[None], use_cache=False, **options)
        finally:
            current_pass.reset(reset)
        if len(this_pass.windows) != self._layers.last:
            raise Unsupported("not each of its blocks has one plain attention")
        self._windows.update(this_pass.windows)
        if this_pass.store:
            this_pass.store.used += len(tokens)
        return output


def _plain(sequence: Tokens) -> tuple[int, ...]:
    return tuple(token % MARK for token in sequence)


def _at(tokens: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    return states[0, tokens.to(states.device)]


def _only_at(tokens: torch.Tensor, _: Any, arguments: tuple) -> torch.Tensor:
    return _at(tokens, arguments[0])[None]


def shared_prefix(sequences: Sequence[Tokens], limit: int) -> Tokens:
    """The prefix is found on ids, so a shared text that ends inside a token is no trouble."""
    first, last = (pick(list(sequence[:limit]) for sequence in sequences) for pick in (min, max))
    return first[: next((place for place, (a, b) in enumerate(zip(first, last, strict=True)) if a != b), limit)]
