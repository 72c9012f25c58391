"""Large matrices wait on disk and are read back in blocks, so that memory does not grow with models or references."""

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
        values = np.empty((block.stop - block.start, shape[1]), np.float32)
        with path.open("rb", buffering=0) as file:
            file.seek(4 * shape[1] * block.start)
            if file.readinto(values.data) != values.nbytes:
                raise OSError(f"{path} was cut short.")
        return values

    map_blocks(write, *shape)
    weakref.finalize(read, path.unlink, missing_ok=True)
    return read
