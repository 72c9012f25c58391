"""Attention that also returns its log-sum-exp, so that two sets of keys can be attended to apart."""

from functools import cache
from typing import NamedTuple

import torch

HIDDEN = -1e30
"""The bias of a masked key. It is finite, so that a query with no visible key gets weight 0, not NaN."""


class Attended(NamedTuple):
    output: torch.Tensor
    """[batch, head, query, dim]"""
    log_sum_exp: torch.Tensor
    """[batch, head, query] float32"""


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    scale: float,
    *,
    causal: bool = False,
    bias: torch.Tensor | None = None,
    softcap: float | None = None,
) -> Attended:
    """`key` and `value` may have fewer heads than `query`. `bias` is [batch, 1, query or 1, key]."""
    if softcap is None and query.device.type == "cpu":
        mask = None if bias is None else bias.clamp(min=torch.finfo(query.dtype).min).to(query.dtype)
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return Attended(*fused(query, key, value, is_causal=causal, attn_mask=mask, scale=scale))
    if softcap is None and bias is None and _flash_works(query.device, query.dtype, query.shape[-1]):
        return _flash(query, key, value, scale, causal)
    return attend_unfused(query, key, value, scale, causal=causal, bias=bias, softcap=softcap)


def attend_unfused(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    scale: float,
    *,
    causal: bool = False,
    bias: torch.Tensor | None = None,
    softcap: float | None = None,
) -> Attended:
    batch, heads, n_queries, dim = query.shape
    # Heads that share keys are stacked as more queries, so the keys are never copied.
    stacked = (batch, key.shape[1], -1)
    scores = (query.reshape(*stacked, dim) @ key.mT).view(batch, heads, n_queries, -1).float() * scale
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    if causal:
        scores += scores.new_full((n_queries, n_queries), HIDDEN).triu(1)
    if bias is not None:
        scores += bias
    weights = scores.softmax(-1).to(value.dtype).view(*stacked, key.shape[2])
    return Attended((weights @ value).view(batch, heads, n_queries, -1), scores.logsumexp(-1))


def _flash(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool) -> Attended:
    fused = torch.ops.aten._scaled_dot_product_flash_attention
    return Attended(*fused(query, key, value, is_causal=causal, scale=scale)[:2])


@cache
def _flash_works(device: torch.device, dtype: torch.dtype, dim: int) -> bool:
    """The kernel is private to torch and exists only for some cards and types, so it is tried first."""
    generator = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(2, n, 5, dim, generator=generator).to(device, dtype) for n in (4, 2, 2))
    expected = attend_unfused(query, key, value, dim**-0.5, causal=True)
    try:
        found = _flash(query, key, value, dim**-0.5, causal=True)
        return all(torch.allclose(a, b, atol=0.05) for a, b in zip(found, expected, strict=True))
    except RuntimeError:
        return False
