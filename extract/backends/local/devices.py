"""Where a model's weights go, and how much room is left there."""

import gc
from typing import Any

import torch

from semlake.extract.backends.protocol import ModelSpec
from semlake.lake.errors import SemlakeError
from semlake.lake.memory import machine_memory

# Fixed, not read from free memory, so that a CPU makes the same batches every time.
CPU_BATCH_BYTES = 2 << 30
BATCH_SHARE = 0.6
WEIGHTS_SHARE = 0.95


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SemlakeError(f"The study asks for device {name!r}, and torch sees {torch.cuda.device_count()} GPUs here.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SemlakeError("The study asks for device 'mps', which needs a Mac with Apple silicon.")
    return device


def place(spec: ModelSpec, n_bytes: int) -> dict[str, Any]:
    """The arguments of `from_pretrained` that put weights of this size on the model's device.

    If one GPU cannot hold them and the study names no GPU's number, the blocks are spread over all.
    """
    device = find_device(spec.device)
    room = int(WEIGHTS_SHARE * _capacity(device))
    if n_bytes <= room:
        return {"device_map": {"": device}}
    if device.type == "cuda" and device.index is None and torch.cuda.device_count() > 1:
        each = {
            gpu: int(WEIGHTS_SHARE * _capacity(torch.device("cuda", gpu))) for gpu in range(torch.cuda.device_count())
        }
        if n_bytes <= (room := sum(each.values())):
            return {"device_map": "balanced", "max_memory": each}
    smaller = 'Set dtype = "bfloat16", which halves it, or use' if spec.dtype == "float32" else "Use"
    raise SemlakeError(
        f"The weights of {spec.id} take {n_bytes / 1e9:.1f} GB in {spec.dtype}, and {device} has room for "
        f"{room / 1e9:.1f} GB. {smaller} a smaller model or a larger device."
    )


def spare_bytes(devices: set[torch.device]) -> int:
    """For one batch. Keys and values are spread over GPUs as the blocks are, but logits are not."""

    def free(device: torch.device) -> int:
        if device.type == "mps":
            return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached

    return min(
        (int(free(each) * BATCH_SHARE) for each in devices if each.type in ("cuda", "mps")), default=CPU_BATCH_BYTES
    )


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA raises an error of its own kind."""
    said = ("MPS backend out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in said)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def _capacity(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory() if device.type == "mps" else machine_memory()
