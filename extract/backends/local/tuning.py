"""Quicker stand-ins for some of a model's modules. They compute the same, and the self-check covers them."""

import ctypes
import platform
from typing import Any

import torch
from torch.nn import functional
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

from semlake.extract.backends.local.tree_attention import current_pass
from semlake.lake.memory import machine_memory

PACKED_UP_TO_SHARE = 0.25
"""Of the machine's memory. Packed weights are a second copy, since a model's own code may read the first."""
M_TOP_PAD, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD = -2, -3, -1  # from glibc's malloc.h


class OneDnnLinear(torch.nn.Linear):
    """torch's default for float32 is MKL, which on AMD runs at down to half the speed."""

    packed: torch.Tensor | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.dtype != torch.float32:
            return super().forward(input)
        weight = self.weight if self.packed is None else self.packed
        return torch.ops.mkldnn._linear_pointwise(input, weight, self.bias, "none", [], "")


def speed_up_linear_layers(model: torch.nn.Module) -> None:
    linears = [each for each in model.modules() if type(each) is torch.nn.Linear and each.weight.is_cpu]
    if linears and platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()
    if platform.machine() not in ("x86_64", "AMD64") or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    packs = sum(each.weight.nbytes for each in linears) < PACKED_UP_TO_SHARE * machine_memory()
    for linear in linears:
        if linear.weight.dtype == torch.float32:
            linear.__class__ = OneDnnLinear
            if packs:
                linear.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)


def fuse_modules(model: torch.nn.Module) -> None:
    """In passes of the fast path only, so that the self-check has transformers' own code to compare with."""
    for module in model.modules():
        # A model that is spread over GPUs has wrapped its modules' `forward` already.
        if "forward" not in vars(module) and (quicker := _quicker(module)):

            def forward(states: torch.Tensor, module: Any = module, quicker: Any = quicker) -> torch.Tensor:
                return quicker(module, states) if current_pass.get(None) else type(module).forward(module, states)

            module.forward = forward


def _quicker(module: Any) -> Any:
    """Many architectures copy Llama's code to the letter, under their own names."""

    def runs_as(known: Any) -> bool:
        ours, theirs = getattr(type(module).forward, "__code__", None), known.forward.__code__
        return all(getattr(ours, part, None) == getattr(theirs, part) for part in ("co_code", "co_names", "co_consts"))

    if runs_as(LlamaMLP) and type(module.act_fn).__name__ in ("SiLU", "SiLUActivation"):
        return _gated_in_place
    return _rms_norm if runs_as(LlamaRMSNorm) else None


def _gated_in_place(mlp: Any, states: torch.Tensor) -> torch.Tensor:
    return mlp.down_proj(functional.silu(mlp.gate_proj(states), inplace=True).mul_(mlp.up_proj(states)))


def _rms_norm(norm: Any, states: torch.Tensor) -> torch.Tensor:
    """One kernel on a GPU, in place of seven."""
    return functional.rms_norm(states, norm.weight.shape, norm.weight.to(states.dtype), norm.variance_epsilon)


def _keep_freed_memory() -> None:
    """By default each large tensor is fresh from the system, and filling its pages costs a fifth of a pass."""
    for option, value in {M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 256 << 20}.items():
        ctypes.CDLL(None).mallopt(option, value)
