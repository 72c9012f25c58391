"""What a layer's number means in any architecture, and how its states are read during a pass.

Layer 0 is what enters the first block, and layer n what block n passes on. The last layer is the
model's own output, after its final norm. transformers' `hidden_states` mostly mean the same, but
Mamba's and RWKV's begin at block 1, and they hold every token of every layer at once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from semlake.extract.backends.architecture import narrower_layer
from semlake.extract.backends.local.changes import Changer
from semlake.lake.errors import SemlakeError

Take = Callable[[torch.Tensor], torch.Tensor]
"""From a layer's [batch, token, dim] to the [position, dim] that are wanted."""
PROBE_TOKENS = 3


class _HasAll(Exception):
    """Ends a pass at the deepest layer that is wanted."""


class Layers:
    def __init__(self, module: Any) -> None:
        self._config = module.config.get_text_config()
        self.body = getattr(module, "model", module) if module.base_model is module else module.base_model
        """The model without its output head."""
        self.last = self._config.num_hidden_layers
        # A model that also reads images has blocks for them, which text never enters.
        text_body = getattr(self.body, "language_model", self.body)
        lists = (each for each in text_body.modules() if isinstance(each, torch.nn.ModuleList))
        self.blocks: Sequence[torch.nn.Module] = next((list(each) for each in lists if len(each) == self.last), [])
        if self.blocks and not self._blocks_take_states():
            self.blocks = ()
        self.changer = Changer(self.blocks, self.body)

    def read(self, forward: Callable[..., Any], layers: Sequence[int], take: Take) -> torch.Tensor:
        """Returns [position, layer, dim]. `forward` runs the model's body, and passes its options on."""
        found: dict[int, torch.Tensor] = {}

        def keep(layer: int, states: torch.Tensor) -> None:
            states = self.stream(states)
            if states.shape[-1] != self._config.hidden_size:
                raise narrower_layer(layer, states.shape[-1], self._config.hidden_size)
            found[layer] = take(states).to(self.body.device)
            if len(found) == len(layers):
                raise _HasAll

        with suppress(_HasAll):
            if self.blocks:
                with self._entering([layer for layer in layers if layer < self.last], keep):
                    keep(self.last, forward().last_hidden_state)
            else:
                hidden = forward(output_hidden_states=True).hidden_states
                if len(hidden) != self.last + 1:
                    raise SemlakeError(
                        f"The model has {self.last} blocks and {len(hidden)} states, which do not pair up."
                    )
                for layer in layers:
                    keep(layer, hidden[layer])
        return torch.stack([found[layer] for layer in layers], dim=1)

    def stream(self, states: torch.Tensor) -> torch.Tensor:
        """Gemma 3n carries several streams of states, of which one goes through attention."""
        if states.ndim == 4 and not hasattr(self._config, "altup_active_idx"):
            raise SemlakeError("This model has several states for each token, and semlake cannot tell which to keep.")
        return states[self._config.altup_active_idx] if states.ndim == 4 else states

    @contextmanager
    def only_for(self, tokens: torch.Tensor) -> Iterator[None]:
        """No later token sees what the last block's MLP makes, so a packed pass needs it only for `tokens`."""
        mlp, lengths = getattr(self.blocks[-1], "mlp", None), []

        def gather(_: Any, arguments: tuple) -> tuple | None:
            if len(arguments) != 1 or arguments[0].ndim != 3:
                return None
            lengths.append(arguments[0].shape[1])
            return (arguments[0][:, tokens.to(arguments[0].device)],)

        def scatter(_: Any, __: tuple, output: torch.Tensor) -> torch.Tensor:
            if not lengths:
                return output
            whole = output.new_zeros(1, lengths.pop(), output.shape[-1])
            return whole.index_copy_(1, tokens.to(output.device), output)

        with ExitStack() as hooks:
            if mlp is not None:
                hooks.enter_context(mlp.register_forward_pre_hook(gather))
                hooks.enter_context(mlp.register_forward_hook(scatter))
            yield

    @contextmanager
    def _entering(self, layers: Sequence[int], keep: Callable[[int, torch.Tensor], None]) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer in layers:

                def hook(_: Any, arguments: tuple, named: dict, layer: int = layer) -> None:
                    keep(layer, (arguments or list(named.values()))[0])

                hooks.enter_context(self.blocks[layer].register_forward_pre_hook(hook, with_kwargs=True))
            yield

    @torch.inference_mode()
    def _blocks_take_states(self) -> bool:
        """Says whether each block is entered once, with [batch, token, dim]. XLNet's, for one, have tokens first."""
        shapes: list[Any] = []
        ids = torch.arange(PROBE_TOKENS, device=self.body.device)[None]
        with self._entering(range(self.last), lambda _, states: shapes.append(getattr(states, "shape", ())[-3:])):
            self.body(input_ids=ids, attention_mask=torch.ones_like(ids))
        return shapes == [(1, PROBE_TOKENS, self._config.hidden_size)] * self.last
