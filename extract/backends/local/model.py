"""A loaded model: which runner serves it exactly, and how much of it fits in memory at once."""

import gc
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import AutoModel, AutoModelForCausalLM

from semlake.extract.backends.hub import generates, load_config, max_length, model_folder
from semlake.extract.backends.local.linear import use_onednn
from semlake.extract.backends.local.plain import PlainRunner
from semlake.extract.backends.local.tree import Tokens, TreeRunner, shared_prefix
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)
Runner = TreeRunner | PlainRunner

TREE_ARCHITECTURES = frozenset(
    """gemma gemma2 gemma3_text gpt2 gpt_neox granite llama mistral mixtral
    olmo olmo2 phi phi3 qwen2 qwen3 qwen3_moe smollm3""".split()
)
"""Those that mix tokens only through plain attention. The tests check each against transformers."""

# Fixed, not read from free memory, so that a CPU makes the same batches every time.
CPU_BATCH_BYTES = 2 << 30
CUDA_MEMORY_SHARE = 0.6
TOKENS_PER_PASS = {"cpu": 1024, "cuda": 32768}


class LocalModel:
    def __init__(self, module: Any, tokenizer: Any, name: str, batch_size: int | None = None) -> None:
        self.module, self.tokenizer, self.name = module.eval(), tokenizer, name
        use_onednn(module)
        self.config = module.config.get_text_config()
        self.is_causal = generates(self.config)
        self.max_length = max_length(self.config, tokenizer)
        self._batch_size = batch_size
        self._tokens_per_pass = TOKENS_PER_PASS[self.device.type]
        # Only the eager attention of transformers applies Gemma 2's cap on the scores.
        has_softcap = getattr(self.config, "attn_logit_softcapping", None)
        self._plain_attention = "eager" if has_softcap else module.config._attn_implementation
        self._has_warned = False

    @classmethod
    def load(cls, spec: ModelSpec) -> "LocalModel":
        loader = AutoModelForCausalLM if generates(load_config(spec)) else AutoModel
        module, report = loader.from_pretrained(
            model_folder(spec, weights=True), dtype=getattr(torch, spec.dtype), output_loading_info=True
        )
        # transformers fills these in at random, and only warns.
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise SemlakeError(f"The files of {spec.id} lack {len(missing)} weights, such as {missing[0]}.")
        return cls(module.to(find_device(spec.device)), load_tokenizer(spec), spec.id, spec.batch_size)

    @property
    def device(self) -> torch.device:
        return self.module.device

    def runner(self, sequences: Sequence[Tokens], *, prefix_limit: int, n_more_tokens: int = 0) -> Runner:
        """A runner for any batch out of `sequences`. They share at most `prefix_limit` tokens."""
        longest = max(map(len, sequences)) + n_more_tokens
        if self.max_length and longest > self.max_length:
            raise SemlakeError(f"A text needs {longest} tokens, and {self.name} takes {self.max_length}.")
        if self.config.model_type in TREE_ARCHITECTURES and self.is_causal and not self._rescales(longest):
            return TreeRunner(self.module, shared_prefix(sequences, prefix_limit), self._tokens_per_pass)
        if self.is_causal and not self._has_warned:
            log.warning("%s takes the plain path, which is exact but much slower.", self.name)
            self._has_warned = True
        return PlainRunner(self.module, self._plain_attention, self._tokens_per_pass)

    def _rescales(self, length: int) -> bool:
        """Whether rotary positions depend on a pass's longest sequence, which packing would change."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        original_length = rope.get("original_max_position_embeddings") or self.config.max_position_embeddings
        return rope.get("rope_type") in ("dynamic", "longrope") and length > original_length

    def decoding_bytes(self, n_tokens: int) -> int:
        """What one row takes: its keys and values, and a few float32 copies of its logits."""
        config = self.config
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        per_token = 2 * (config.num_hidden_layers + 1) * width * self.module.dtype.itemsize
        return n_tokens * per_token + 16 * config.vocab_size

    def in_batches(
        self,
        n_rows: int,
        make_runner: Callable[[], Runner],
        row_bytes: Callable[[Runner], int],
        work: Callable[[Runner, slice], None],
    ) -> None:
        """Does `work` on batches as large as fit. Running out of memory halves them from then on."""
        start = 0
        while start < n_rows:
            size = min(self._batch_size or n_rows, n_rows)
            try:
                runner = make_runner()
                most = max(1, min(self._batch_size or n_rows, self._spare_bytes() // row_bytes(runner)))
                while start < n_rows:
                    n_batches = -(-(n_rows - start) // most)
                    size = -(-(n_rows - start) // n_batches)
                    work(runner, slice(start, start + size))
                    start += size
                return
            except torch.OutOfMemoryError:
                if size == 1:
                    raise SemlakeError(f"{self.name} does not fit in {self.device}'s memory.") from None
            self._batch_size, self._tokens_per_pass = size // 2, max(1, self._tokens_per_pass // 2)
            runner = None  # type: ignore[assignment]
            release_memory()
            log.warning("Out of memory: halving the batch size of %s.", self.name)

    def _spare_bytes(self) -> int:
        if self.device.type == "cpu":
            return CPU_BATCH_BYTES
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int((torch.cuda.mem_get_info(self.device)[0] + cached) * CUDA_MEMORY_SHARE)


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise SemlakeError(f"The study asks for device {name!r}, and torch sees no GPU here.")
    return torch.device(name)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
