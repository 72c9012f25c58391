"""A loaded model, and how much work of it fits in memory at once."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from semlake.extract.backends.architecture import Architecture, generates, layer_configs, max_length
from semlake.extract.backends.local.devices import is_out_of_memory, release_memory, spare_bytes
from semlake.extract.backends.local.loading import load_module
from semlake.extract.backends.local.paths import Paths, Runner
from semlake.extract.backends.local.plain import PlainRunner
from semlake.extract.backends.local.tuning import fuse_modules, speed_up_linear_layers
from semlake.extract.backends.protocol import ModelSpec, Tokens
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

TOKENS_PER_PASS = {"cpu": 1024, "mps": 4096, "cuda": 16384}
MOST_ROWS = 32768  # CUDA's attention kernels take a batch of at most 65,535
PASS_WIDTHS = 20
"""A token holds about this many times the hidden size during a block."""


@dataclass
class _Limits:
    rows: int
    tokens_per_pass: int


class LocalModel:
    def __init__(self, module: Any, tokenizer: Any, name: str, batch_size: int | None = None) -> None:
        self.module, self.tokenizer, self.name = module.eval(), tokenizer, name
        speed_up_linear_layers(module)
        fuse_modules(module)
        self.config = module.config.get_text_config()
        self.is_causal = generates(self.config)
        self.max_length = max_length(self.config, tokenizer)
        self.devices = {weight.device for weight in module.parameters()}
        self.paths = Paths(module, name, self.max_length, is_causal=self.is_causal)
        whole = Architecture(name, module.config)
        self._cache_bytes = whole.cache_bytes_per_token(str(module.dtype).removeprefix("torch."))
        self._state_bytes = whole.state_bytes_per_text
        self._n_heads = max(getattr(layer, "num_attention_heads", 1) for layer in layer_configs(self.config))
        most = min(MOST_ROWS, self.paths.most_packed or MOST_ROWS)
        self._widest = _Limits(min(batch_size or most, most), min(TOKENS_PER_PASS[self.device.type], most))
        self._limits_by_size: dict[tuple[int, int], _Limits] = {}
        self._limits = replace(self._widest)
        """These hold for the latest runner."""

    @classmethod
    def load(cls, spec: ModelSpec) -> "LocalModel":
        return cls(load_module(spec), load_tokenizer(spec), spec.id, spec.batch_size)

    @property
    def device(self) -> torch.device:
        return self.module.device

    @property
    def tokens_per_pass(self) -> int:
        return self._limits.tokens_per_pass

    def runner(
        self,
        sequences: Sequence[Tokens],
        *,
        prefix_limit: int,
        n_more_tokens: int = 0,
        changes: bool = False,
        reads: bool = False,
    ) -> Runner:
        """It runs any batch of `sequences`. They share at most `prefix_limit` tokens, and some may have `changes`."""
        longest = max(map(len, sequences)) + n_more_tokens
        if self.max_length and longest > self.max_length:
            raise SemlakeError(f"A text needs {longest} tokens, and {self.name} takes {self.max_length}.")
        # What runs out of memory says little about texts or answers of another length.
        size = longest.bit_length(), n_more_tokens.bit_length()
        self._limits = self._limits_by_size.setdefault(size, replace(self._widest))
        return self.paths.runner(sequences, prefix_limit, n_more_tokens, self.tokens_per_pass, changes, reads)

    def decoding_bytes(self, runner: Runner, n_tokens: int, n_recorded: int = 0) -> int:
        """One row takes its keys and values, its states at `n_recorded` layers, and a few copies of its logits.

        The plain path also has each prompt's whole pass in memory at once.
        """
        config = self.config
        # Attention works on a copy of one layer's keys and values.
        per_token = self._cache_bytes + self._cache_bytes // config.num_hidden_layers
        per_token += n_recorded * config.hidden_size * self.module.dtype.itemsize
        if isinstance(runner, PlainRunner):
            per_token += (PASS_WIDTHS * config.hidden_size + self._n_heads * n_tokens) * self.module.dtype.itemsize
        return n_tokens * per_token + self._state_bytes + 16 * config.vocab_size

    def in_batches(
        self,
        n_rows: int,
        make_runner: Callable[[], Runner],
        row_bytes: Callable[[Runner], int],
        work: Callable[[Runner, slice], None],
    ) -> None:
        """Does `work` on batches as large as fit. Running out of memory halves them for all work of this size."""
        start = 0
        while start < n_rows:
            size = n_rows - start
            try:
                runner = make_runner()
                fitting = spare_bytes(self.devices) // row_bytes(runner)
                most = max(1, min(self._limits.rows, fitting))
                while start < n_rows:
                    n_batches = -(-(n_rows - start) // most)
                    size = -(-(n_rows - start) // n_batches)
                    work(runner, slice(start, start + size))
                    start += size
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if (size := min(size, self._limits.rows)) == 1:
                    raise SemlakeError(
                        f"{self.name} runs out of memory on {self.device}, even with one text at a time. Use shorter "
                        "texts, a smaller model or a larger device."
                    ) from None
            self._limits.rows, self._limits.tokens_per_pass = size // 2, max(1, self._limits.tokens_per_pass // 2)
            runner = None  # type: ignore[assignment]
            release_memory()
            log.warning("Out of memory: halving the batch size of %s for texts of this length.", self.name)
