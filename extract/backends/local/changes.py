"""Adds vectors to a model's states during a pass, or puts them in the states' place.

A token that is to be changed carries the number of its change in the high bits of its id. So it differs from the
unchanged token, and whatever shares work between equal tokens shares it only between equal changes.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.local.recording import Lineage, Recording
from semlake.extract.backends.local.transfer import upload
from semlake.extract.backends.protocol import Change, Tokens
from semlake.lake.errors import SemlakeError

MARK = 1 << 32
"""A token's id plus n times this gets change n, counted from 1."""


def marked(ids: Tokens, places: Collection[int], number: int) -> list[int]:
    return [token + number * MARK * (place in places) for place, token in enumerate(ids)]


def mark_of_later_tokens(prompt: Tokens, change: Change | None) -> int:
    """This is added to the id of each token that follows a marked prompt."""
    return prompt[-1] // MARK * MARK if change and not change.spans else 0


def n_unchanged(ids: Tokens) -> int:
    return next((place for place, token in enumerate(ids) if token >= MARK), len(ids))


class Changer:
    def __init__(self, blocks: Sequence[torch.nn.Module], body: Any) -> None:
        # OPT's head calls its decoder, and not the body around that.
        self._blocks, self._body = blocks, getattr(body, "decoder", body)
        # Later blocks of Gemma 3n and Gemma 4 read the keys and values that these leave, so these must always run.
        lends = [any(getattr(part, "store_full_length_kv", False) for part in block.modules()) for block in blocks]
        # The last block must too, since a pass finishes it only for the tokens whose logits it wants.
        self._most_skipped = [*lends[:-1], True].index(True)
        self._layers: np.ndarray | None = None
        self._vectors, self._replaces = torch.empty(0), False
        self.recorded_to: Recording | None = None
        self.replayed: Recording | None = None
        self._n_skipped = 0

    @contextmanager
    def using(
        self, layers: Sequence[int], vectors: np.ndarray, recording: Recording | None = None, *, replaces: bool = False
    ) -> Iterator[None]:
        """Change n adds `vectors[n - 1]` at `layers[n - 1]`, or `replaces` the state with it.

        With a `recording` of the same sequences, neither the blocks nor the tokens before a change are run again.
        """
        if len(layers) and not self._blocks:
            raise SemlakeError("This model's blocks cannot be told apart, so its states cannot be changed.")
        self._layers = np.array([-1, *layers]) if len(layers) else None
        self._vectors, self._replaces = torch.from_numpy(np.asarray(vectors, np.float32)), replaces
        self.replayed, self._n_skipped = recording, min(*layers, self._most_skipped) if recording else 0
        try:
            yield
        finally:
            self._layers = self.replayed = None

    @contextmanager
    def recording(self, layers: Collection[int]) -> Iterator[Recording]:
        """Records passes in which nothing is changed, for later ones that change one of `layers`."""
        self.recorded_to = Recording({min(layer, self._most_skipped) for layer in layers} - {0})
        try:
            yield self.recorded_to
        finally:
            self.recorded_to = None

    @contextmanager
    def around(self, tokens: torch.Tensor, lineage: Lineage | None = None) -> Iterator[tuple[torch.Tensor, int]]:
        """Surrounds one pass on tokens[batch, place]. Yields their plain ids, and how many blocks will be skipped.

        Only a packed pass, which has a `lineage`, is recorded or replayed.
        """
        if self._layers is None and self.recorded_to is None:
            yield tokens, 0
            return
        with ExitStack() as hooks:
            ids, n_skipped = tokens % MARK, 0
            if lineage and self.replayed and (n_skipped := self._n_skipped):
                self._skip(hooks, n_skipped, self.replayed.replay(n_skipped, ids[0].tolist(), lineage))
            if lineage and self.recorded_to:
                self.recorded_to.note(ids[0].tolist(), lineage)
                self._record(hooks, self.recorded_to)
            pending = set() if self._layers is None else self._add(hooks, (tokens // MARK).cpu().numpy(), self._layers)
            yield ids, n_skipped
        if pending:
            raise SemlakeError(f"The states of this model's layer {min(pending)} cannot be reached, to change them.")

    def _add(self, hooks: ExitStack, numbers: np.ndarray, layers: np.ndarray) -> set[int]:
        """Returns the layers that are yet to be changed, which the pass then empties."""
        pending = set(np.unique(layers[numbers]).tolist()) - {-1}

        def changed(layer: int, states: torch.Tensor) -> torch.Tensor:
            if states.ndim != 3:
                raise SemlakeError("This model has several states for each token, so it cannot be intervened on.")
            pending.discard(layer)
            # Gemma 4 may take only the last tokens through the blocks that make no keys and values of their own.
            kept = numbers[:, -states.shape[1] :]
            cells = np.nonzero(layers[kept] == layer)
            self._vectors = self._vectors.to(states.device)
            rows, columns, which = upload(states.device, *cells, kept[cells] - 1)
            vectors = self._vectors[which].to(states.dtype)
            return states.index_put((rows, columns), vectors if self._replaces else states[rows, columns] + vectors)

        def entering(layer: int, _: Any, arguments: tuple, named: dict) -> tuple[tuple, dict]:
            if arguments:
                return (changed(layer, arguments[0]), *arguments[1:]), named
            return arguments, {**named, (first := next(iter(named))): changed(layer, named[first])}

        def leaving(_: Any, __: tuple, output: Any) -> None:
            output.last_hidden_state = changed(len(self._blocks), output.last_hidden_state)

        for layer in pending:
            hooks.enter_context(
                self._blocks[layer].register_forward_pre_hook(partial(entering, layer), with_kwargs=True)
                if layer < len(self._blocks)
                else self._body.register_forward_hook(leaving)
            )
        return pending

    def _record(self, hooks: ExitStack, recording: Recording) -> None:
        for layer in recording.layers:
            keep = partial(recording.keep, layer)
            hooks.enter_context(self._blocks[layer - 1].register_forward_hook(lambda _, __, out, keep=keep: keep(out)))

    def _skip(self, hooks: ExitStack, layer: int, output: Any) -> None:
        """Every block before the change returns what the last of them did in the recording."""
        for block in self._blocks[:layer]:
            # A model that is spread over GPUs has a `forward` of its own on each block.
            own = vars(block).get("forward")
            hooks.callback(partial(setattr, block, "forward", own) if own else partial(delattr, block, "forward"))
            block.forward = lambda *_, **__: output
