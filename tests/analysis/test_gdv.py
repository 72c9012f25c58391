from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.gdv import gdv, gdv_distances, gdv_scores
from semlake.analysis.stats.permutations import permute_labels
from semlake.lake.errors import SemlakeError


def reference(points, labels):
    scaled = 0.5 * (points - points.mean(axis=0)) / points.std(axis=0)
    classes = [scaled[labels == label] for label in set(labels)]
    intra = np.mean([pdist(members).mean() for members in classes])
    inter = np.mean([cdist(one, other).mean() for one, other in combinations(classes, 2)])
    return (intra - inter) / np.sqrt(points.shape[1])


@pytest.mark.parametrize("n_dims", [1, 2, 7])
def test_two_point_masses_give_minus_one(n_dims):
    assert gdv(np.repeat([[3.0] * n_dims, [8.0] * n_dims], 5, axis=0), list("aaaaabbbbb")) == pytest.approx(-1)


@pytest.mark.parametrize(("variance", "expected"), [(0.04, -0.72), (1, -0.14)])
def test_two_gaussians_give_the_published_values(variance, expected):
    labels = np.repeat([0, 1], 1500)
    points = labels[:, None] + np.random.default_rng(0).normal(0, np.sqrt(variance), (3000, 2))
    assert gdv(points, labels) == pytest.approx(expected, abs=0.02)


def test_every_labelling_agrees_with_the_definition():
    labels = np.repeat([0, 1, 2, 3], [2, 5, 9, 14])
    points = np.random.default_rng(0).normal(size=(30, 4)) * [1, 10, 100, 1000] + labels[:, None]
    design = make_design(labels)
    labellings = permute_labels(design, 5)
    scores = gdv_scores(gdv_distances(points), design.label, labellings)
    assert scores == pytest.approx([reference(points, row) for row in labellings])


def test_a_constant_dimension_still_counts():
    points = np.column_stack([np.repeat([0, 1], 3), np.full((6, 3), 0.1)])
    assert gdv(points, list("aaabbb")) == pytest.approx(-0.5)
    assert gdv(points[:, 1:], list("aaabbb")) == 0


@pytest.mark.parametrize(
    ("labels", "message"),
    [("aaaa", "only one class, 'a'"), ("aaab", "Class 'b'.*only one item"), ("aabbb", "4 points and 5")],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(SemlakeError, match=message):
        gdv(np.eye(4), list(labels))
