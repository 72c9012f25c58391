"""Gives random weights the outliers that make half precision hard."""

import copy

import numpy as np
import torch

from semlake.extract.backends.local.model import LocalModel
from support.models import make_module, make_tokenizer

QUERY, KEY = 30, 170


@torch.no_grad()
def plant_outliers(module):
    """As in Qwen2.5-7B, the dimensions of a head that rotate least are near 170 in keys and 30 in queries."""
    config = module.config.get_text_config()
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    for block in module.model.layers[:2]:
        attention, n_queries, n_keys = block.self_attn, config.num_attention_heads, config.num_key_value_heads
        if hasattr(attention, "qkv_proj"):
            parts = {attention.qkv_proj: [QUERY] * n_queries + [KEY] * n_keys + [0] * n_keys}
        else:
            values = [QUERY] * n_queries, [KEY] * n_keys, [0] * n_keys
            parts = dict(zip((attention.q_proj, attention.k_proj, attention.v_proj), values, strict=True))
        for linear, values in parts.items():
            if linear.bias is None:
                linear.bias = torch.nn.Parameter(linear.weight.new_zeros(linear.out_features))
            linear.bias.view(-1, size)[:, size // 2 - 2 : size // 2] += linear.weight.new_tensor(values)[:, None]


def with_outliers(dtype, architecture="qwen2", **options):
    module = make_module(architecture, hidden_size=128, head_dim=32, initializer_range=0.1, **options)
    plant_outliers(module)
    module.set_attn_implementation("sdpa" if module._supports_sdpa else "eager")
    return module.to(torch.bfloat16).to(dtype)


@torch.no_grad()
def errors_against_sdpa(window, device):
    """Returns for each step the fast path's error in bfloat16, as a multiple of that of plain transformers."""
    half, full = (with_outliers(dtype, sliding_window=window) for dtype in (torch.bfloat16, torch.float32))
    full.model.rotary_emb = copy.deepcopy(half.model.rotary_emb)
    rng = np.random.default_rng(0)
    shared, steps = rng.integers(3, 300, 40).tolist(), rng.integers(3, 300, (4, 48))
    prompts = [shared + rng.integers(3, 300, rng.integers(2, 12)).tolist() for _ in range(48)]

    def plain(module):
        wholes = (torch.tensor([prompt + more]) for prompt, more in zip(prompts, steps.T.tolist(), strict=True))
        return torch.stack([module(ids).logits[0, -5:].float() for ids in wholes], dim=1)

    exact, sdpa = plain(full), plain(half)
    model = LocalModel(half.to(device), make_tokenizer(), "planted")
    with torch.inference_mode():
        runner = model.runner(prompts, prefix_limit=40, n_more_tokens=4)
        logits = [runner.begin(prompts, steps.size), *(runner.advance(np.arange(48), step) for step in steps)]
    assert model.paths.taken == {"fast"}
    ours = torch.stack([each.cpu() for each in logits])
    return ((ours - exact).norm(dim=-1).mean(1) / (sdpa - exact).norm(dim=-1).mean(1)).tolist()
