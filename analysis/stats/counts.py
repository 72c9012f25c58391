"""Behavioural geometry: similarities between the rows of a cue-by-response matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg, sparse

from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.geometry import cosines
from semlake.analysis.stats.similarity import Keep, Similarity, in_memory

# A response shared by more than this share of cues is cheaper in a dense product than in a sparse one.
DENSE_SHARE = 0.04
# Of a word's squared length. With less than this left after truncation, its direction is rounding error.
SURVIVING_SHARE = 1e-6


def ppmi(counts: sparse.csr_array) -> sparse.csr_array:
    """Computes what dbt's `ppmi` does, for parts of the trials and for human norms."""
    cells = counts.astype(np.float64).tocoo()
    cells.eliminate_zeros()
    expected = cells.sum(axis=1)[cells.row] * cells.sum(axis=0)[cells.col]
    values = np.maximum(0, np.log(cells.data * cells.sum() / expected))
    return sparse.csr_array((values, (cells.row, cells.col)), shape=counts.shape)


def gram(rows: sparse.csr_array) -> np.ndarray:
    columns = rows.astype(np.float32).tocsc()
    columns.eliminate_zeros()
    is_common = np.diff(columns.indptr) > DENSE_SHARE * rows.shape[0]
    common, rare = columns[:, is_common].toarray(), columns[:, ~is_common].tocsr()
    product, transposed = common @ common.T, rare.T.tocsr()

    def add_rare(block: slice) -> None:
        product[block] += (rare[block] @ transposed).toarray()

    if rare.nnz:
        map_blocks(add_rare, len(product), len(product) // 4)
    return product


def row_cosines(rows: sparse.csr_array, keep: Keep = in_memory) -> Similarity:
    """They are not centred. A cue whose row is empty is missing."""
    return cosines(gram(rows), np.ones(rows.shape[0], bool), keep=keep)


def svd_cosines(product: np.ndarray, sizes: Sequence[int], keep: Keep = in_memory) -> Iterator[Similarity]:
    """Yields the cosines of U·Σ at each size. U and Σ² are the eigenvectors and eigenvalues of `product`.

    That Gram matrix is overwritten.
    """
    if not sizes:
        return
    n, squares = len(product), np.diagonal(product).copy()
    values, vectors = linalg.eigh(
        product.T, subset_by_index=(n - max(sizes), n - 1), check_finite=False, overwrite_a=True
    )
    del product
    scaled = vectors * np.sqrt(np.maximum(values, 0))
    for size in sizes:
        reduced = np.ascontiguousarray(scaled[:, -size:])
        has = (squares > 0) & (np.square(reduced).sum(axis=1) > SURVIVING_SHARE * squares)
        yield cosines(reduced @ reduced.T, has, keep=keep)


def spearman_brown(r: float, factor: float) -> float:
    """Returns the reliability of `factor` times as much data as gave the correlation `r`."""
    return factor * r / (1 + (factor - 1) * r)


def runs_needed(reliability: float, n_runs: int, wanted: float) -> int:
    """Solves the Spearman-Brown formula for the number of runs."""
    return int(np.ceil(n_runs * wanted * (1 - reliability) / (reliability * (1 - wanted))))
