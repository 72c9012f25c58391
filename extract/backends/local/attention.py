"""Attention that also returns its log-sum-exp, so that two sets of keys can be attended to apart.

Scores are never rounded to half precision. Some models, such as Qwen2.5, have keys so large that
bfloat16 would lose the differences between their scores.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

HIDDEN = -1e6
"""The bias of a masked key. It is finite, so that a query with no visible key gets weight 0, not NaN."""
BIAS_ALIGNMENT = 16


class Attended(NamedTuple):
    output: torch.Tensor
    """[batch, head, query, dim]"""
    log_sum_exp: torch.Tensor
    """[batch, head, query] float32"""


Kernel = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, float, bool, torch.Tensor | None], Attended]


def hiding(is_hidden: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Returns the bias that hides these keys, with its rows aligned as CUDA's kernel needs them."""
    *others, n_keys = is_hidden.shape
    aligned = is_hidden.new_zeros(*others, n_keys + -n_keys % BIAS_ALIGNMENT, dtype=dtype)
    return aligned[..., :n_keys].masked_fill_(is_hidden, max(HIDDEN, torch.finfo(dtype).min))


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
    """`key` and `value` may have fewer heads than `query`.

    `bias` comes from `hiding`, and is [batch or 1, 1, query or 1, key].
    """
    if softcap is None and (
        kernel := fused_kernel(query.device, query.dtype, query.shape[-1], value.shape[-1], bias is not None)
    ):
        return kernel(query, key, value, scale, causal, bias)
    return attend_unfused(query, key, value, scale, causal, bias, softcap)


def attend_unfused(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    scale: float,
    causal: bool = False,
    bias: torch.Tensor | None = None,
    softcap: float | None = None,
) -> Attended:
    batch, heads, n_queries, dim = query.shape
    # Heads that share keys are stacked as more queries, so the keys are not repeated for each.
    stacked = (batch, key.shape[1], -1)
    scores = _scores(query.reshape(*stacked, dim), key).view(batch, heads, n_queries, -1) * scale
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    if causal:
        scores += scores.new_full((n_queries, n_queries), HIDDEN).triu(1)
    if bias is not None:
        scores += bias
    weights = scores.softmax(-1).to(value.dtype).view(*stacked, key.shape[2])
    return Attended((weights @ value).view(batch, heads, n_queries, -1), scores.logsumexp(-1))


def _scores(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    wide = torch.promote_types(query.dtype, torch.float32)
    return query.to(wide) @ key.to(wide).mT


def _cpu_flash(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool, bias: torch.Tensor | None
) -> Attended:
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return Attended(*fused(query, key, value, is_causal=causal, attn_mask=bias, scale=scale))


def _cuda_flash(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool, bias: torch.Tensor | None
) -> Attended:
    if bias is not None:
        raise NotImplementedError("Flash attention takes no bias.")
    fused = torch.ops.aten._scaled_dot_product_flash_attention
    return Attended(*fused(query, key, value, is_causal=causal, scale=scale)[:2])


def _cuda_efficient(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool, bias: torch.Tensor | None
) -> Attended:
    """It wants a key for each head, and a whole bias with aligned rows. It pads its log-sum-exp."""
    (batch, heads, n_queries, _), n_keys = query.shape, key.shape[2]
    if key.shape[1] < heads:
        key, value = (each.repeat_interleave(heads // each.shape[1], dim=1) for each in (key, value))
    if bias is not None:
        bias = bias.expand(batch, heads, n_queries, n_keys)
    fused = torch.ops.aten._scaled_dot_product_efficient_attention
    output, log_sum_exp, *_ = fused(query, key, value, bias, True, is_causal=causal, scale=scale)
    return Attended(output, log_sum_exp[..., :n_queries])


KERNELS: dict[str, list[Kernel]] = {"cpu": [_cpu_flash], "cuda": [_cuda_flash, _cuda_efficient]}
"""Each device's fastest kernel comes first. Apple's MPS has none that gives its log-sum-exp."""


@cache
def fused_kernel(device: torch.device, dtype: torch.dtype, dim: int, value_dim: int, has_bias: bool) -> Kernel | None:
    """The kernels are private to torch and exist only for some cards, types and sizes, so each is tried first."""
    generator = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(2, heads, 5, size, generator=generator) for heads, size in ((4, dim), (2, dim), (2, value_dim))
    )
    query[..., 0], key[..., 0] = 30, 170  # as in Qwen2.5, so that a kernel which rounds its scores fails
    inputs = query.to(device, dtype), key.to(device, dtype), value.to(device, dtype), dim**-0.5
    bias = hiding(torch.tensor([[0, 1, 0, 0, 0], [0, 0, 0, 1, 1]], device=device).bool()[:, None, None], dtype)
    cases: list[tuple[bool, torch.Tensor | None]] = [(False, bias)] if has_bias else [(False, None), (True, None)]

    def agrees(kernel: Kernel, causal: bool, bias: torch.Tensor | None) -> bool:
        try:
            pairs = zip(kernel(*inputs, causal, bias), attend_unfused(*inputs, causal, bias), strict=True)
            return all(a.shape == b.shape and torch.allclose(a, b, atol=0.05) for a, b in pairs)
        except RuntimeError:
            return False

    return next((each for each in KERNELS.get(device.type, []) if all(agrees(each, *case) for case in cases)), None)
