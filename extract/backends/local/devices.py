"""Where a model's weights go, and how much room is left there."""

import gc
from collections.abc import Callable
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
    """Says where weights of this size would go on idle devices, or refuses them. It takes no memory of a GPU."""
    return placements(spec, n_bytes, _capacity)[0]


def placements(spec: ModelSpec, n_bytes: int, measure: Callable[[torch.device], int]) -> list[dict[str, Any]]:
    """Gives the arguments of `from_pretrained` for each way to place the weights, the best first.

    If the study names no GPU's number, any one GPU will do, and failing that the blocks are spread over all.
    """
    devices = [device := find_device(spec.device)]
    if device.type == "cuda" and device.index is None and torch.cuda.device_count() > 1:
        devices = [torch.device("cuda", gpu) for gpu in range(torch.cuda.device_count())]
    rooms = {each: int(WEIGHTS_SHARE * measure(each)) for each in devices}
    roomiest, room = max(devices, key=rooms.__getitem__), sum(rooms.values())
    found: list[dict[str, Any]] = [{"device_map": {"": roomiest}}] if n_bytes <= rooms[roomiest] else []
    if len(devices) > 1 and n_bytes <= room:
        found.append({"device_map": "balanced", "max_memory": {each.index: size for each, size in rooms.items()}})
    if found:
        return found
    in_use = sum(_capacity(each) - measure(each) for each in devices)
    raise SemlakeError(
        f"The weights of {spec.id} take {n_bytes / 1e9:.1f} GB in {spec.dtype}, and {device} has room for "
        f"{room / 1e9:.1f} GB{f', since other work takes {in_use / 1e9:.1f} GB' if in_use else ''}. {advice(spec)}"
    )


def advice(spec: ModelSpec) -> str:
    if spec.for_surprisal and spec.dtype == "float32":
        return (
            "Surprisal is computed in float32, since half precision moves it. Use a smaller model or a larger device, "
            "or accept that with half_precision = true under [texts.surprisal]."
        )
    smaller = 'Set dtype = "bfloat16", which halves it, or use' if spec.dtype == "float32" else "Use"
    return f"{smaller} a smaller model or a larger device."


def free_bytes(device: torch.device) -> int:
    """A CPU counts as empty, since the system gives up its caches when memory is asked for."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return _capacity(device) - (torch.mps.current_allocated_memory() if device.type == "mps" else 0)


def spare_bytes(devices: set[torch.device]) -> int:
    """One batch may take this much. Keys and values are spread over GPUs as the blocks are, but logits are not."""
    return min(
        (int(free_bytes(each) * BATCH_SHARE) for each in devices if each.type in ("cuda", "mps")),
        default=CPU_BATCH_BYTES,
    )


def is_out_of_memory(error: BaseException | None) -> bool:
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
