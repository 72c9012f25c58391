"""Computes with FP8 weights by unpacking them, which needs none of the kernels that transformers fetches for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional
from transformers.integrations import finegrained_fp8 as fp8

_unpack_evenly = fp8.Fp8Dequantize(None)._dequantize_one


def unpacker(block: Sequence[int] | None) -> Callable[..., torch.Tensor]:
    """transformers shares a matrix evenly among its scales, which is wrong where the last block is a partial one."""

    def unpack(weight: torch.Tensor, scales: torch.Tensor, output_dtype: torch.dtype | None = None) -> torch.Tensor:
        (rows, columns), (height, width) = weight.shape[-2:], block or (1, 1)
        padding = (0, -columns % width, 0, -rows % height)
        if any(padding) and scales.shape[-2:] == (-(-rows // height), -(-columns // width)):
            return _unpack_evenly(functional.pad(weight.float(), padding), scales, output_dtype)[
                ..., :rows, :columns
            ].contiguous()
        return _unpack_evenly(weight, scales, output_dtype)

    return unpack


@contextmanager
def unpacking_on_load(block: Sequence[int] | None) -> Iterator[None]:
    with patch.object(fp8.Fp8Dequantize, "_dequantize_one", staticmethod(unpacker(block))):
        yield


def unpack_at_each_use(module: Any, block: Sequence[int] | None) -> None:
    """The numbers are those of a model that was unpacked as it was loaded."""
    unpack = unpacker(block)

    def multiply(states: torch.Tensor, weight: torch.Tensor, scales: torch.Tensor, bias: Any = None, **_: Any) -> Any:
        wide = weight if weight.element_size() > 1 else unpack(weight, scales, states.dtype)
        return functional.linear(states, wide, bias)

    for part in module.modules():
        if type(part) is fp8.FP8Linear:
            forward = partial(multiply, weight=part.weight, scales=part.weight_scale_inv, bias=part.bias)
            # A model that is spread over GPUs has wrapped its modules' `forward`.
            setattr(part, "_old_forward" if hasattr(part, "_old_forward") else "forward", forward)
        elif isinstance(part, fp8.FP8Linear):  # it multiplies in groups, and does so by itself with wide weights
            part.weight = torch.nn.Parameter(unpack(part.weight, part.weight_scale_inv, module.dtype))
        elif isinstance(part, fp8.FP8Experts):
            part.linear, part.config._experts_implementation = multiply, "eager"
