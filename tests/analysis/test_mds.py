import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.manifold import MDS

from semlake.analysis.stats.mds import align, mds
from semlake.lake.errors import SemlakeError

POINTS = np.random.default_rng(0).normal(size=(25, 6))
MIRROR = np.array([[0.6, 0.8], [0.8, -0.6]])


@pytest.mark.parametrize(
    "points",
    [POINTS[:, :2] @ POINTS[:2], POINTS[:, :1], POINTS[:2], POINTS[[0, 0, 1, 2]], np.ones((4, 3))],
    ids=["plane", "line", "pair", "duplicate", "identical"],
)
def test_distances_that_fit_a_plane_are_kept(points):
    layout = mds(points)
    assert layout.shape == (len(points), 2)
    np.testing.assert_allclose(pdist(layout), pdist(points), atol=1e-6)


def test_no_small_move_of_a_point_fits_the_distances_better():
    def stress(layout):
        return np.square(pdist(layout) - pdist(POINTS)).sum()

    best = minimize(lambda flat: stress(flat.reshape(-1, 2)), mds(POINTS).ravel())
    assert best.fun > 0.995 * stress(mds(POINTS))
    assert stress(mds(POINTS)) < 0.7 * stress(PCA(2).fit_transform(POINTS))


def test_the_map_is_scikit_learns_and_repeats():
    expected = MDS(init="classical_mds", n_init=1, metric="precomputed").fit_transform(squareform(pdist(POINTS)))
    np.testing.assert_allclose(pdist(mds(POINTS)), pdist(expected), atol=1e-6)
    np.testing.assert_array_equal(mds(POINTS), mds(POINTS))


def test_alignment_turns_and_mirrors_but_never_scales():
    previous = mds(POINTS) @ MIRROR
    np.testing.assert_allclose(mds(3 * POINTS, previous), 3 * previous, atol=1e-6)


def test_a_collapsed_layer_before_does_no_harm():
    np.testing.assert_allclose(pdist(mds(POINTS, np.zeros((25, 2)))), pdist(mds(POINTS)))


def test_maps_of_different_items_are_refused():
    with pytest.raises(SemlakeError, match="same items"):
        align(np.ones((3, 2)), np.ones((4, 2)))
