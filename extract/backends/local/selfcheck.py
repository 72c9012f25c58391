"""Compares a way of running a model with plain transformers, on its own device and in its own dtype.

Most models agree at once. If not, plain transformers runs again in wider numbers, which shows how much is rounding.
Outliers can make rounding so large that it would hide any fault, and then the path itself runs in wider numbers too.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from semlake.extract.backends.local.attention import HIDDEN, Attended
from semlake.extract.backends.local.changes import marked
from semlake.extract.backends.local.layers import Layers
from semlake.extract.backends.local.plain import PlainRunner
from semlake.extract.backends.local.tree import TreeRunner
from semlake.extract.backends.local.tree_attention import attending
from semlake.extract.backends.local.tuning import standing_in
from semlake.extract.backends.protocol import Tokens

# The rows that each decode step continues. Like a real batch's, they swap places, fork and end.
STEPS = ([1, 0, 1], [0, 1, 2], [1, 2])
ORIGINS = ([1, 0, 1], [1, 0, 1], [0, 1])
"""After each step, the prompt that each row began with."""
MOST_SHARED = 16
"""The two sequences have at most this many tokens in common. Only one of them needs to be long."""
NEGLIGIBLE = 1e-4
"""A relative difference of this size passes in any dtype."""
ROUNDING_FACTOR = 3
"""A difference passes up to this many times the dtype's precision, or the error of plain transformers."""
MOST_EXCUSED = 0.1
"""Rounding that would excuse more than this could hide a fault."""
ALLOWED_WHEN_WIDENED = 5e-3
LEAST_PART_ERROR = 5e-3
"""Even float32 rounds the attention scores of a model with outliers by about a tenth of this."""
QUERIES_WATCHED = 8
WEIGHTS_WIDENED_AT_ONCE = 1 << 22

Outputs = dict[str, torch.Tensor]
"""Each part is [vector, layer or 1, dim]."""


class Difference(NamedTuple):
    part: str
    error: float
    """It is relative to the vectors' length."""
    allowed: float

    @property
    def passes(self) -> bool:
        return self.error <= self.allowed


class SelfCheck:
    """Runs `prompt`, repeated or cut to `length` tokens, beside a short sequence that begins alike.

    `use_plain_attention` undoes whatever a runner changed about the model.
    """

    def __init__(
        self, module: Any, layers: Layers, prompt: Tokens, length: int, use_plain_attention: Callable[[], None]
    ) -> None:
        self._module, self._layers, self._use_plain_attention = module, layers, use_plain_attention
        self._dtype, n_steps = module.dtype, len(STEPS)
        long = list(itertools.islice(itertools.cycle(prompt), max(length, n_steps + 4)))
        short = long[: min(MOST_SHARED, (len(long) - n_steps - 2) // 2)] + long[: -n_steps - 3 : -1]
        self._continued = [long, short]
        self.prompts = [each[:-n_steps] for each in self._continued]
        self._span = range(len(short) - n_steps - 1, len(short))
        """The states of both sequences are compared at these positions."""
        is_mixture = any(word in name for name, _ in module.named_modules() for word in ("expert", "router", "moe"))
        self._routing = _FixedRouting() if is_mixture else None
        self._exact = cache(partial(self._widened, partial(self._run_plain, self._continued)))

    def compare(self, make_runner: Callable[[], TreeRunner | PlainRunner]) -> list[Difference]:
        with self._routing or nullcontext():
            plain, watcher = self._plain, _Watcher(attending.get())
            with ExitStack() as watching:
                watching.callback(attending.reset, attending.set(watcher.attend))
                watching.callback(standing_in.reset, standing_in.set(watcher.stand_in))
                found = self._run(make_runner)
            allowed = max(ROUNDING_FACTOR * torch.finfo(self._dtype).eps, LEAST_PART_ERROR)
            of_parts = [Difference(part, error, allowed) for part, error in watcher.errors.items()]
            return self._differences(found, plain, partial(self._run, make_runner), self._exact) + of_parts

    def compare_changes(self, make_runner: Callable[[], TreeRunner | PlainRunner]) -> list[Difference]:
        """Adds a vector halfway up, from each prompt's last token on, and replays the blocks before that."""
        changer, layer = self._layers.changer, (self._layers.last + 1) // 2
        sequences = [
            marked(each, range(len(each) - len(STEPS) - 1, len(each)), number)
            for number, each in enumerate(self._continued, 1)
        ]

        def run() -> Outputs:
            runner = make_runner()
            with changer.recording([layer]) as recording:
                self._decode(runner, self._continued)
            with changer.using([layer] * 2, vectors, recording):
                return self._decode(runner, sequences)

        def run_plain() -> Outputs:
            with changer.using([layer] * 2, vectors):
                return self._run_plain(sequences)

        with self._routing or nullcontext():
            states = self._plain["states"][:, min(layer, self._plain["states"].shape[1] - 1)].float()
            vectors = (states[:2] - states[-2:]).numpy()
            differences = self._differences(run(), run_plain(), run, partial(self._widened, run_plain))
        return [each._replace(part=f"{each.part} under an intervention") for each in differences]

    def compare_reading(self, make_runner: Callable[[], TreeRunner | PlainRunner]) -> list[Difference]:
        """Takes the logits of both sequences' last tokens from one pass, as surprisal does."""
        positions = [range(len(each) - len(STEPS) - 1, len(each)) for each in self._continued]

        def run() -> Outputs:
            blocks = list(make_runner().read(self._continued, positions))
            logits = torch.cat([block.logits.cpu()[block.rows] for block in blocks])
            return {"logits of a text": _centred(logits[np.concatenate([block.cells for block in blocks]).argsort()])}

        with self._routing or nullcontext():
            return self._differences(run(), self._plain, run, self._exact)

    def _differences(
        self, found: Outputs, plain: Outputs, run: Callable[[], Outputs], run_exact: Callable[[], Outputs | None]
    ) -> list[Difference]:
        precision = torch.finfo(self._dtype).eps
        direct = _compare(found, plain, lambda _: max(ROUNDING_FACTOR * precision, NEGLIGIBLE))
        if all(each.passes for each in direct):
            return direct
        if not (exact := run_exact()):
            return _compare(found, plain, lambda _: 2 * ROUNDING_FACTOR * precision + NEGLIGIBLE)
        rounding = {part: ROUNDING_FACTOR * _errors(plain[part], exact[part]) + NEGLIGIBLE for part in found}
        usual = _compare(found, exact, lambda part: rounding[part].mean(0))
        if all(each.passes and rounding[each.part].mean(0).max() <= MOST_EXCUSED for each in usual):
            return usual
        if not (wide := self._widened(run)):
            return [each._replace(allowed=min(each.allowed, MOST_EXCUSED)) for each in usual]
        # A router that could not be fixed may send a token elsewhere, and then any finite difference can follow.
        slack = 1 if self._routing and not self._routing.has_acted else 0
        narrow = _compare(found, exact, lambda part: rounding[part].max(0) + slack)
        widened = _compare(wide, exact, lambda _: ALLOWED_WHEN_WIDENED)
        return [each._replace(part=f"{each.part} in wider numbers") for each in widened] + narrow

    def _decode(self, runner: TreeRunner | PlainRunner, sequences: Sequence[Tokens]) -> Outputs:
        first, steps = runner.begin([each[: -len(STEPS)] for each in sequences], sum(map(len, STEPS))), []
        for step, (parents, origins) in enumerate(zip(STEPS, ORIGINS, strict=True)):
            tokens = [sequences[origin][step - len(STEPS)] for origin in origins]
            steps.append(runner.advance(np.array(parents), np.array(tokens)))
        return {"first logits": _centred(first), "decode steps": _centred(torch.cat(steps))}

    def _run(self, make_runner: Callable[[], TreeRunner | PlainRunner]) -> Outputs:
        found = self._decode(runner := make_runner(), self._continued)
        if isinstance(runner, TreeRunner):  # the plain path's states are transformers' own
            beginnings = [each[: self._span.stop] for each in self._continued]
            found["states"] = runner.states(beginnings, [self._span] * 2, range(self._plain["states"].shape[1])).cpu()
        return found

    @cached_property
    def _plain(self) -> Outputs:
        return self._run_plain(self._continued)

    def _run_plain(self, sequences: Sequence[Tokens]) -> Outputs:
        self._use_plain_attention()
        logits, states, n_kept = [], [], len(STEPS) + 1
        for tokens in sequences:
            options = {"use_cache": False, "output_hidden_states": True, "logits_to_keep": n_kept}
            with self._layers.changer.around(torch.tensor([tokens], device=self._module.device)) as (ids, _):
                output = self._module(input_ids=ids, attention_mask=torch.ones_like(ids), **options)
            logits.append(output.logits[0, -n_kept:])
            # In Gemma 3n and OPT-350m, the last of these is not what the last layer's number means.
            *hidden, last = output.hidden_states
            hidden += [last] if last.ndim == 3 and last.shape == hidden[0].shape else []
            kept = slice(self._span.start, self._span.stop)
            states.append(torch.stack([self._layers.stream(layer)[0, kept].cpu() for layer in hidden], dim=1))
        steps = [logits[origin][step] for step, origins in enumerate(ORIGINS, start=1) for origin in origins]
        return {
            "first logits": _centred(torch.stack([each[0] for each in logits])),
            "decode steps": _centred(torch.stack(steps)),
            "logits of a text": _centred(torch.cat(logits)),
            "states": torch.cat(states),
        }

    def _widened(self, run: Callable[[], Outputs]) -> Outputs | None:
        """Returns None if there are no wider numbers: MPS has no float64, and a quantised layer takes one type."""
        try:
            with _Widened(self._dtype):
                return run()
        except (RuntimeError, TypeError):
            return None


class _Watcher:
    """Compares attention and the stand-ins with a plain computation on the very same inputs.

    Wider numbers take other kernels, so only this shows a bad half-precision kernel in a model with outliers.
    """

    def __init__(self, attend: Callable[..., Attended]) -> None:
        self._attend, self.errors, self._seen = attend, dict[str, float](), set[object]()

    def stand_in(self, quicker: Callable[..., Any], original: Callable[..., Any], *arguments: Any) -> Any:
        found = quicker(*arguments)
        # Every block takes the same kernels, so one call of each kind and shape is enough.
        kind = getattr(quicker, "func", quicker).__name__, *(each.shape for each in tree_leaves(found))
        if kind not in self._seen:
            self._seen.add(kind)
            for ours, theirs in zip(tree_leaves(found), tree_leaves(original(*arguments)), strict=True):
                self._note("fused modules", ours, theirs)
        return found

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, **options: Any
    ) -> Attended:
        found, last = self._attend(query, key, value, scale, **options), slice(-QUERIES_WATCHED, None)
        key, value = (each.float().repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value))
        scores = query[:, :, last].float() @ key.mT * scale
        if cap := options.get("softcap"):
            scores = torch.tanh(scores / cap) * cap
        if options.get("causal"):
            scores += torch.full_like(scores, HIDDEN).triu(1 + key.shape[2] - scores.shape[2])
        sees_a_key = torch.ones_like(scores[..., 0], dtype=torch.bool)
        if (bias := options.get("bias")) is not None:
            scores += bias[:, :, last]
            sees_a_key &= bias[:, :, last].amax(-1) == 0
        if sees_a_key.any():
            expected = scores.softmax(-1) @ value
            self._note("attention outputs", found.output[:, :, last][sees_a_key], expected[sees_a_key])
        return found

    def _note(self, part: str, found: torch.Tensor, expected: torch.Tensor) -> None:
        error = _errors(*(each.cpu().reshape(-1, 1, each.shape[-1]) for each in (found, expected))).mean()
        self.errors[part] = max(self.errors.get(part, 0.0), float(error))


class _FixedRouting(TorchFunctionMode):
    """Sends every token to the first experts, with the weights that the router gives those.

    Rounding decides a near-tie between experts, so two right computations could otherwise differ by a whole expert.
    """

    has_acted = False

    def __torch_function__(self, function: Any, types: Any, arguments: tuple = (), named: dict | None = None) -> Any:
        if function not in (torch.topk, torch.Tensor.topk):
            return function(*arguments, **named or {})
        self.has_acted = True
        return self._first(*arguments, **named or {})

    @staticmethod
    def _first(input: torch.Tensor, k: int, dim: int = -1, *_: Any, **__: Any) -> Any:
        values = input.narrow(dim, 0, k).clone()
        return torch.return_types.topk((values, torch.ones_like(values, dtype=torch.int64).cumsum(dim) - 1))


class _Widened(TorchFunctionMode):
    """Widens each weight as it is used, so that no second copy of the model is needed."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._narrow, self._wide = dtype, torch.float64 if dtype == torch.float32 else torch.float32

    def __torch_function__(self, function: Any, types: Any, arguments: tuple = (), named: dict | None = None) -> Any:
        # Reading a weight's attribute, or a few of its rows, should not widen all of it.
        if function is functional.embedding or (
            function.__name__ in ("__get__", "__getitem__") and isinstance(arguments[0], torch.nn.Parameter)
        ):
            found = function(*arguments, **named or {})
            return self._wide if found is self._narrow else tree_map_only(torch.Tensor, self._widen, found)
        if function is functional.linear and len(arguments) == 3:
            inputs, weight, bias = arguments
            inputs, n_rows = inputs.to(self._wide), max(1, WEIGHTS_WIDENED_AT_ONCE // weight.shape[1])
            parts = [inputs @ rows.to(self._wide).T for rows in weight.split(n_rows)]
            return torch.cat(parts, dim=-1) + (0 if bias is None else bias)
        arguments, named = tree_map_only(torch.nn.Parameter, self._widen, (arguments, named or {}))
        return function(*arguments, **named or {})

    def _widen(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.to(self._wide) if weight.dtype == self._narrow else weight


def _centred(logits: torch.Tensor) -> torch.Tensor:
    """A constant added to all logits changes no probability. Some models bar tokens with a huge negative one."""
    logits = logits.cpu().double()
    logits = logits.where(~(logits < -1e4), 0)
    return (logits - logits.mean(-1, keepdim=True))[:, None]


def _compare(found: Outputs, expected: Outputs, allowed: Callable[[str], np.ndarray | float]) -> list[Difference]:
    """Returns for each part the mean error of its vectors, at the layer where that is worst against `allowed`."""
    differences = []
    for part in found:
        errors, limits = np.broadcast_arrays(_errors(found[part], expected[part]).mean(0), allowed(part))
        worst = (errors / limits).argmax()
        differences.append(Difference(part, float(errors[worst]), float(limits[worst])))
    return differences


def _errors(found: torch.Tensor, expected: torch.Tensor) -> np.ndarray:
    """Returns [vector, layer or 1]. What is not finite is infinitely wrong."""
    found, expected = found.double(), expected.double()
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-30)
    return errors.nan_to_num(torch.inf, torch.inf).numpy()
