"""Quicker stand-ins for parts of a model. They compute the same, and the self-check covers them."""

import ctypes
import inspect
import operator
import platform
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from transformers.models.llama import modeling_llama as llama
from transformers.pytorch_utils import Conv1D

from semlake.extract.backends.local.tree_attention import current_pass
from semlake.lake.memory import machine_memory

PACKED_UP_TO_SHARE = 0.25
"""Packed weights may take this share of memory. They are a second copy, since a model may read the first."""
JOINED_WHILE_FREE = 0.25
M_TOP_PAD, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD = -2, -3, -1  # from glibc's malloc.h

standing_in: ContextVar[Callable[..., Any] | None] = ContextVar("semlake_standing_in", default=None)
"""The self-check puts a watcher here, which is given each stand-in, its original and their arguments."""


class OneDnnLinear(torch.nn.Linear):
    """torch's default for float32 is MKL, which on AMD runs at down to half the speed."""

    packed: torch.Tensor | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.dtype != torch.float32:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.operand, self.bias, "none", [], "")

    @property
    def operand(self) -> torch.Tensor:
        return self.weight if self.packed is None else self.packed

    def pack(self) -> None:
        self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), 256)


class OneDnnConv1D(Conv1D):
    """This is GPT-2's linear layer, whose weight is transposed."""

    packed: torch.Tensor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.float32:
            return super().forward(x)
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")

    def pack(self) -> None:
        self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach().T.contiguous(), 256)


def speed_up_linear_layers(model: torch.nn.Module) -> None:
    linears: list[Any] = [
        each for each in model.modules() if type(each) in (torch.nn.Linear, Conv1D) and each.weight.is_cpu
    ]
    if linears and platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()
    if platform.machine() not in ("x86_64", "AMD64") or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    packs = sum(each.weight.nbytes for each in linears) < PACKED_UP_TO_SHARE * machine_memory()
    for linear in linears:
        is_transposed = type(linear) is Conv1D
        if linear.weight.dtype == torch.float32 and (packs or not is_transposed):
            linear.__class__ = OneDnnConv1D if is_transposed else OneDnnLinear
            if packs:
                linear.pack()


def fuse_modules(model: torch.nn.Module) -> None:
    """The stand-ins act only in passes of the fast path, so the self-check has transformers' own code to compare with.

    They are chosen by a module's code, since many architectures copy Llama's to the letter under their own names.
    """
    for module in model.modules():
        forward = type(module).forward
        if _same_code(forward, llama.LlamaRMSNorm.forward):
            _replace_forward(module, _rms_norm)
        elif _same_code(forward, llama.LlamaMLP.forward) and type(module.act_fn).__name__ in ("SiLU", "SiLUActivation"):
            _replace_forward(module, _gated)
        elif type(module).__name__ == "NewGELUActivation":
            _replace_forward(module, _gelu)
        _join([getattr(module, name, None) for name in ("q_proj", "k_proj", "v_proj")])
        names = getattr(inspect.unwrap(forward), "__globals__", {})
        if all(_same_code(names.get(name), getattr(llama, name)) for name in ("apply_rotary_pos_emb", "rotate_half")):
            rotate = names["apply_rotary_pos_emb"]
            if not isinstance(rotate, _StandIn):
                names["apply_rotary_pos_emb"] = _StandIn(_rotate_both, rotate)


class _StandIn:
    def __init__(self, quicker: Callable[..., Any], original: Callable[..., Any]) -> None:
        self._quicker, self.__wrapped__ = quicker, original

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named or not current_pass.get(None):
            return self.__wrapped__(*arguments, **named)
        if watcher := standing_in.get():
            return watcher(self._quicker, self.__wrapped__, *arguments)
        return self._quicker(*arguments)


def _same_code(ours: Any, theirs: Any) -> bool:
    # With the package `kernels` installed, transformers wraps some functions in a module.
    first, second = (inspect.unwrap(each) for each in (ours, theirs))
    first, second = (
        getattr(inspect.unwrap(getattr(each, "forward", each)), "__code__", None) for each in (first, second)
    )
    parts = "co_code", "co_names", "co_consts"
    return bool(first and second) and all(getattr(first, part) == getattr(second, part) for part in parts)


def _replace_forward(module: Any, quicker: Callable[..., torch.Tensor]) -> None:
    # On several GPUs, accelerate's `forward` moves the inputs and then calls `_old_forward`.
    name = "_old_forward" if hasattr(module, "_old_forward") else "forward"
    present = getattr(module, name)
    original = present.__wrapped__ if isinstance(present, _StandIn) else present
    setattr(module, name, _StandIn(partial(quicker, module), original))


@torch.no_grad()
def _join(linears: Sequence[Any]) -> None:
    """Makes one product of layers that read the same input. Their weights become views of one tensor."""
    if any(type(each) not in (torch.nn.Linear, OneDnnLinear) for each in linears):
        return
    if len({(each.in_features, each.weight.dtype, each.weight.device, each.bias is None) for each in linears}) > 1:
        return
    first, sizes = linears[0], [each.out_features for each in linears]
    # The room of the old weights is left in pieces, which a GPU that is nearly full cannot afford.
    if first.weight.is_cuda and operator.truediv(*torch.cuda.mem_get_info(first.weight.device)) < JOINED_WHILE_FREE:
        return
    joint = type(first)(first.in_features, sum(sizes), bias=first.bias is not None, device="meta")
    for name, _ in list(joint.named_parameters()):
        whole = torch.cat([getattr(each, name) for each in linears])
        for linear, part in zip([joint, *linears], [whole, *whole.split(sizes)], strict=True):
            setattr(linear, name, torch.nn.Parameter(part, requires_grad=False))
    if getattr(first, "packed", None) is not None:
        joint.pack()

    def project(linear: Any, states: torch.Tensor) -> torch.Tensor:
        projected = current_pass.get().projected
        if linear not in projected or projected[linear][0] is not states:
            parts = joint(states).split(sizes, dim=-1)
            projected.update({each: (states, part) for each, part in zip(linears, parts, strict=True)})
        return projected.pop(linear)[1]

    for linear in linears:
        _replace_forward(linear, project)


def _rotate_both(
    query: torch.Tensor, key: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, heads_at: int = 1
) -> tuple[torch.Tensor, ...]:
    """Queries and keys that came out of one product lie side by side, and are rotated as one tensor."""
    cos, sin, n_heads = cos.unsqueeze(heads_at), sin.unsqueeze(heads_at), query.shape[heads_at]
    gap = n_heads * query.stride(heads_at)
    if (
        key.stride() == query.stride()
        and key.storage_offset() == query.storage_offset() + gap
        and key.data_ptr() == query.data_ptr() + gap * query.itemsize
    ):
        shape = list(query.shape)
        shape[heads_at] += key.shape[heads_at]
        return _rotate(query.as_strided(shape, query.stride()), cos, sin).tensor_split([n_heads], heads_at)
    return _rotate(query, cos, sin), _rotate(key, cos, sin)


def _rotate(heads: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    rotated, half = heads * cos, heads.shape[-1] // 2
    rotated[..., :half].addcmul_(heads[..., half:], sin[..., :half], value=-1)
    rotated[..., half:].addcmul_(heads[..., :half], sin[..., half:])
    return rotated


def _gated(mlp: Any, states: torch.Tensor) -> torch.Tensor:
    """The gate and up layers stay apart: joined, they would save a launch but leave the widest tensors strided."""
    gate, up = mlp.gate_proj, mlp.up_proj
    if type(gate) is type(up) is OneDnnLinear and states.dtype == torch.float32:
        # oneDNN applies the activation and the product to each tile while it is in the cache.
        product = torch.ops.mkldnn._linear_pointwise
        gates = product(states, gate.operand, gate.bias, "swish", [], "")
        return mlp.down_proj(product.binary(states, gates, up.operand, up.bias, "mul"))
    return mlp.down_proj(functional.silu(gate(states), inplace=True).mul_(up(states)))


def _gelu(_: Any, states: torch.Tensor) -> torch.Tensor:
    """This is one kernel, in place of eight."""
    return functional.gelu(states, approximate="tanh")


def _rms_norm(norm: Any, states: torch.Tensor) -> torch.Tensor:
    """This is one kernel on a GPU, in place of seven."""
    if states.is_cpu and states.dtype == torch.float32:  # where torch's own would first write out all the squares
        mean_square = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square_().div_(states.shape[-1])
        return (states * mean_square.add_(norm.variance_epsilon).rsqrt_()).mul_(norm.weight)
    return functional.rms_norm(states, norm.weight.shape, norm.weight.to(states.dtype), norm.variance_epsilon)


def _keep_freed_memory() -> None:
    """By default each large tensor is fresh from the system, and filling its pages costs a fifth of a pass."""
    for option, value in {M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 256 << 20}.items():
        ctypes.CDLL(None).mallopt(option, value)
