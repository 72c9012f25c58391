"""Chooses the fastest way of running a model that passes the self-check."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from semlake.extract.backends.architecture import layer_configs
from semlake.extract.backends.local.changes import MARK
from semlake.extract.backends.local.devices import is_out_of_memory
from semlake.extract.backends.local.layers import Layers
from semlake.extract.backends.local.plain import PlainRunner
from semlake.extract.backends.local.selfcheck import Difference, SelfCheck
from semlake.extract.backends.local.tree import TreeRunner, shared_prefix
from semlake.extract.backends.local.tree_attention import ATTENTION_NAME, Unsupported
from semlake.extract.backends.protocol import Tokens

log = logging.getLogger(__name__)
Runner = TreeRunner | PlainRunner

# Past these lengths a model changes its attention, often by too little for the self-check to be sure of.
LENGTH_SETTINGS = ("sliding_window", "attention_chunk_size", "floor_scale")
CHECKED_BEYOND = 8
"""A check covers a tenth more and this many tokens, so that the next shard's prompts seldom need their own."""
CHANGES_CHECKED_ON = 16
"""An intervention and the output head work alike at any length, so this many tokens show it."""


@dataclass(frozen=True)
class Path:
    name: str
    pads: bool = False
    caches: bool = False


FAST = Path("fast")
PLAIN, UNPADDED, UNCACHED = Path("plain", True, True), Path("plain, unpadded", caches=True), Path("plain, uncached")


class Paths:
    """No batch runs at a length that has not been checked, because short prompts cannot show a sliding window."""

    def __init__(self, module: Any, name: str, max_length: int | None, *, is_causal: bool) -> None:
        self._module, self._name, self._max_length = module, name, max_length
        self._config = module.config.get_text_config()
        # Only the eager attention of transformers applies Gemma 2's cap on the scores.
        has_softcap = getattr(self._config, "attn_logit_softcapping", None)
        self._plain_attention = "eager" if has_softcap else self._config._attn_implementation
        # Some GPUs prefer cuDNN's attention, which plans anew for each shape, and each plain step has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self.layers = Layers(module)
        self.left = [FAST, PLAIN, UNPADDED, UNCACHED] if is_causal else [UNCACHED]
        self._is_causal, self._checked_length = is_causal, 0
        self._uses: set[str] = set()
        """Once a state has been changed or a text has been read, any path that is taken is checked for that too."""
        self._windows: set[int | None] = set()
        self.taken: set[str] = set()
        self.seconds_checking = 0.0
        self._differences: dict[str, list[Difference]] = {}

    @property
    def differences(self) -> list[Difference]:
        """Returns what the latest checks of the present path found."""
        return [each for found in self._differences.values() for each in found]

    def runner(
        self,
        sequences: Sequence[Tokens],
        prefix_limit: int,
        n_more_tokens: int,
        tokens_per_pass: int,
        changes: bool = False,
        reads: bool = False,
    ) -> Runner:
        longest, rescaled = max(map(len, sequences)) + n_more_tokens, self._rescaled_from()
        if rescaled and longest > rescaled:
            # Rotary positions then depend on a pass's longest sequence, and cached keys go stale on the way there.
            path = UNPADDED if self._is_causal and min(map(len, sequences)) > rescaled else UNCACHED
            self._say_plain(path, f"its positions are rescaled past {rescaled} tokens")
        else:
            self._uses.update(["changes"] * changes + ["reading"] * reads)
            if longest > self._checked_length or self._unchecked:
                length = min(filter(None, (longest * 11 // 10 + CHECKED_BEYOND, self._max_length, rescaled)))
                length = length if longest > self._checked_length else self._checked_length
                self._check(sequences, length, tokens_per_pass)
            path = self.left[0]
        self.taken.add(path.name if self._is_causal else PLAIN.name)
        return self._make(path, sequences, prefix_limit, tokens_per_pass)

    @property
    def most_packed(self) -> int | None:
        """Llama 4 takes a token's place in the pass for its position, which matters from this place on."""
        return (scale := getattr(self._config, "floor_scale", None)) and scale - 1

    @property
    def _unchecked(self) -> set[str]:
        return self._uses - self._differences.keys()

    def _check(self, sequences: Sequence[Tokens], length: int, tokens_per_pass: int) -> None:
        start = time.perf_counter()
        prompt, faults = [token % MARK for token in max(sequences, key=len)], []
        check, short_check = (
            SelfCheck(self._module, self.layers, prompt, n_tokens, self._use_plain_attention)
            for n_tokens in (length, min(length, CHANGES_CHECKED_ON))
        )
        if length > self._checked_length:
            self._differences.pop("length", None)
        while self.left[0] != UNCACHED and (fault := self._fault(check, short_check, length, tokens_per_pass)):
            faults.append(fault)
            self.left.pop(0)
            self._differences.clear()
        if faults:
            self._say_plain(self.left[0], faults[0])
        self._checked_length = length
        self.seconds_checking += time.perf_counter() - start

    def _fault(self, check: SelfCheck, short_check: SelfCheck, length: int, tokens_per_pass: int) -> str | None:
        path = self.left[0]

        def maker(check: SelfCheck) -> Callable[[], Runner]:
            return partial(self._make, path, check.prompts, len(check.prompts[1]) - 1, tokens_per_pass)

        try:
            if "length" not in self._differences:
                self._differences["length"] = check.compare(maker(check))
            if "reading" in self._unchecked:
                self._differences["reading"] = short_check.compare_reading(maker(short_check))
            if "changes" in self._unchecked:
                self._differences["changes"] = short_check.compare_changes(maker(short_check))
        except Unsupported as error:
            return str(error)
        except Exception as error:  # an architecture can fail in any way on inputs that it does not expect
            if is_out_of_memory(error):
                raise
            return f"the {path.name} path fails on it ({type(error).__name__}: {str(error).partition(chr(10))[0][:80]})"
        for config, setting in itertools.product(layer_configs(self._config), LENGTH_SETTINGS) if path == FAST else ():
            size = getattr(config, setting, None)
            if isinstance(size, int) and 0 < size < length and size not in self._windows:
                return f"its {setting} of {size} tokens is not one that the fast path can follow"
        for part, found, allowed in (each for each in self.differences if not each.passes):
            return f"its {part} on the {path.name} path differ by {found:.2g}, and rounding explains {allowed:.2g}"
        return None

    def _make(self, path: Path, sequences: Sequence[Tokens], prefix_limit: int, tokens_per_pass: int) -> Runner:
        if path != FAST:
            self._use_plain_attention()
            return PlainRunner(self._module, self.layers, tokens_per_pass, pads=path.pads, caches=path.caches)
        self._module.set_attn_implementation(ATTENTION_NAME)
        if self._config._attn_implementation != ATTENTION_NAME or not self.layers.blocks:
            raise Unsupported("its attention cannot be replaced")
        prefix = shared_prefix(sequences, prefix_limit)
        return TreeRunner(self._module, self.layers, prefix, tokens_per_pass, self._windows)

    def _use_plain_attention(self) -> None:
        self._module.set_attn_implementation(self._plain_attention)

    def _rescaled_from(self) -> int | None:
        rope = getattr(self._config, "rope_parameters", None) or {}
        # A model with several kinds of layer has parameters for each.
        for each in (rope, *(value for value in rope.values() if isinstance(value, dict))):
            if each.get("rope_type") in ("dynamic", "longrope"):
                return each.get("original_max_position_embeddings") or self._config.max_position_embeddings
        return None

    def _say_plain(self, path: Path, reason: str) -> None:
        if self._is_causal and path.name not in self.taken:
            log.warning("%s takes the plain path, which is exact but slower: %s.", self._name, reason)
