"""Gives random weights the outliers that make half precision hard."""

import torch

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
            parts = {attention.q_proj: [QUERY] * n_queries, attention.k_proj: [KEY] * n_keys}
        for linear, values in parts.items():
            if linear.bias is None:
                linear.bias = torch.nn.Parameter(linear.weight.new_zeros(linear.out_features))
            linear.bias.view(-1, size)[:, size // 2 - 2 : size // 2] += linear.weight.new_tensor(values)[:, None]
