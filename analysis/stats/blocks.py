"""Work on a large array in blocks of rows, on all cores. NumPy does the work, and lets other threads run."""

import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Found = TypeVar("Found")

BLOCK_CELLS = 1 << 18  # a block and its temporaries stay in the cache
STREAMED_FACTOR = 16
MOST_THREADS, LEAST_BLOCKS_A_THREAD = 8, 4


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    step = max(1, BLOCK_CELLS // max(1, n_columns))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def map_blocks(work: Callable[[slice], Found], n_rows: int, n_columns: int, *, streams: bool = False) -> list[Found]:
    """Results come in the rows' order. The blocks do not depend on the number of cores, so no result does.

    Work that `streams` reads each cell once and makes no temporaries. It gets larger blocks, which are mapped faster.
    """
    blocks = list(row_blocks(n_rows, n_columns // STREAMED_FACTOR if streams else n_columns))
    n_threads = min(os.cpu_count() or 1, MOST_THREADS, len(blocks) // LEAST_BLOCKS_A_THREAD)
    if n_threads < 2:
        return list(map(work, blocks))
    with ThreadPoolExecutor(n_threads) as pool:
        shares = pool.map(lambda first: list(map(work, blocks[first::n_threads])), range(n_threads))
        return list(itertools.chain.from_iterable(itertools.zip_longest(*shares)))[: len(blocks)]
