"""Two-dimensional maps of a layer, turned so that successive layers can be compared."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

from semlake.analysis.stats.design import check_points
from semlake.lake.errors import SemlakeError


def mds(points: ArrayLike, previous: np.ndarray | None = None) -> np.ndarray:
    """Returns the metric MDS of the Euclidean distances between points[item, dim]: centred [item, 2].

    It starts from the classical solution, so it draws nothing at random. It is aligned with `previous`,
    the same items' map at the layer before.
    """
    from sklearn.manifold import smacof  # it takes a second to import, and reading a study file loads this module

    points = check_points(points)
    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    distances = squareform(pdist(points))
    layout, _ = smacof(distances, init=_classical(points), n_init=1, normalized_stress=False)
    layout -= layout.mean(axis=0)
    return align(layout, previous)


def align(layout: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
    """Returns the centred `layout`, rotated or reflected to lie nearest to `previous`. No distance changes."""
    if previous is None:
        return layout
    if layout.shape != previous.shape:
        raise SemlakeError(f"The maps have shapes {layout.shape} and {previous.shape}. Align maps of the same items.")
    return layout @ orthogonal_procrustes(layout, previous)[0]


def _classical(points: np.ndarray) -> np.ndarray:
    """Returns the first two principal components, with signs that do not depend on the LAPACK build."""
    vectors, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    layout = np.zeros((len(points), 2))
    layout[:, : len(lengths)] = vectors[:, :2] * lengths[:2]
    return layout * np.sign(layout[np.abs(layout).argmax(axis=0), [0, 1]])
