"""Sends indices to a device without waiting for it."""

import numpy as np
import torch


def upload(device: torch.device, *arrays: np.ndarray) -> list[torch.Tensor]:
    """Returns the arrays as int64 tensors on `device`, which they reach in one copy.

    CUDA copies in the background only from pinned memory. Each upload has a buffer of its own that nothing writes to
    again, and torch does not reuse a pinned buffer before the copy from it is done.
    """
    joined = torch.from_numpy(np.concatenate([array.ravel() for array in arrays], dtype=np.int64, casting="unsafe"))
    is_cuda = device.type == "cuda"
    if is_cuda and torch.backends.cuda.is_built():
        joined = joined.pin_memory()
    parts = joined.to(device, non_blocking=is_cuda).split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]
