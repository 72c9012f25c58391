"""Large matrices wait on disk and are read back in blocks, so that memory does not grow with models or references."""

import mmap
import uuid
import weakref
from pathlib import Path

import numpy as np

from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.similarity import Rows, in_memory

SHELVED_FROM_CELLS = 1 << 18


def shelve(folder: Path, rows: Rows, shape: tuple[int, int]) -> Rows:
    """The file is deleted with the function that reads it."""
    if shape[0] * shape[1] < SHELVED_FROM_CELLS:
        return in_memory(rows, shape)
    (path := folder / f"{uuid.uuid4().hex}.float32").touch()

    def write(block: slice) -> None:
        with path.open("r+b") as file:
            file.seek(4 * shape[1] * block.start)
            file.write(np.ascontiguousarray(rows(block)).data)

    def read(block: slice) -> np.ndarray:
        """Mapping the file saves a copy. Each block is mapped alone, so that only those in use count as memory."""
        start, skipped = divmod(4 * shape[1] * block.start, mmap.ALLOCATIONGRANULARITY)
        start, size = start * mmap.ALLOCATIONGRANULARITY, skipped + 4 * shape[1] * (block.stop - block.start)
        with path.open("rb", buffering=0) as file:
            mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
        return np.frombuffer(mapped, np.float32, offset=skipped).reshape(-1, shape[1])

    map_blocks(write, *shape)
    weakref.finalize(read, path.unlink, missing_ok=True)
    return read
