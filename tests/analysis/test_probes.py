import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from semlake.analysis.stats import probes
from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.probes import confusion, macro_f1, predict, probe
from semlake.analysis.stats.splits import Fold, make_folds
from semlake.lake.errors import SemlakeError

KINDS = ["centroid", "logistic"]


def classifier(kind):
    if kind == "centroid":
        return NearestCentroid()
    # At its default tolerance scikit-learn stops short of the optimum, which moves a few borderline items.
    return LogisticRegression(class_weight="balanced", tol=1e-10, max_iter=5000)


def reference(features, labels, folds, kind, rank=None):
    predictions = np.empty_like(labels)
    for train, test in folds:
        points = StandardScaler().fit(features[train]).transform(features)
        if rank:
            centroids = NearestCentroid().fit(points[train], labels[train]).centroids_
            points = PCA(rank, svd_solver="full").fit(centroids).transform(points)
        predictions[test] = classifier(kind).fit(points[train], labels[train]).predict(points[test])
    return predictions


def sample(n_classes, n_dims, n_items=90):
    """Unbalanced, overlapping classes, in columns of very different scales."""
    rng = np.random.default_rng(n_classes * n_dims)
    shares = np.arange(2, n_classes + 2)
    labels = rng.choice(n_classes, n_items, p=shares / shares.sum())
    features = rng.normal(size=(n_items, n_dims)) + rng.normal(size=(n_classes, n_dims))[labels] / n_dims**0.3
    return (features + 5) * 10.0 ** rng.integers(-3, 5, n_dims), labels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_classes", "n_dims", "rank"),
    [(2, 6, None), (2, 200, None), (3, 1, None), (4, 72, None), (3, 400, None), (2, 30, 1), (4, 100, 2)],
)
def test_every_labelling_agrees_with_scikit_learn(kind, n_classes, n_dims, rank):
    features, labels = sample(n_classes, n_dims)
    folds = make_folds(make_design(labels))
    labellings = np.stack([labels, np.roll(labels, 1), np.roll(labels, 2)])
    expected = [reference(features, row, folds, kind, rank) for row in labellings]
    np.testing.assert_array_equal(predict(features, labellings, folds, kind, rank), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_probe_is_a_plain_pipelines_pooled_macro_f1(kind):
    features, codes = sample(3, 40)
    labels, groups = np.array(["x", "y", "z"])[codes], np.arange(90) % 6
    pipeline = make_pipeline(StandardScaler(), classifier(kind))
    expected = cross_val_predict(pipeline, features, labels, groups=groups, cv=LeaveOneGroupOut())
    assert probe(features, labels, groups, kind) == pytest.approx(f1_score(labels, expected, average="macro"))


def test_scores_agree_with_scikit_learn_when_a_class_is_never_predicted():
    rng = np.random.default_rng(0)
    actual, predicted = rng.integers(4, size=(3, 50)), rng.integers(3, size=(3, 50))
    counts = confusion(actual, predicted)
    for row in range(3):
        np.testing.assert_array_equal(counts[row], confusion_matrix(actual[row], predicted[row]))
        assert macro_f1(counts)[row] == pytest.approx(f1_score(actual[row], predicted[row], average="macro"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rank", [None, 1, 2])
def test_a_class_that_training_lacks_is_never_predicted(kind, rank):
    features, labels = sample(3, 20)
    without_zero = Fold(np.flatnonzero(labels > 0), np.arange(90))
    expected = reference(features, labels, [without_zero], kind, rank and 1)
    np.testing.assert_array_equal(predict(features, labels, [without_zero], kind, rank), expected)
    only_two = Fold(np.flatnonzero(labels == 2), np.arange(90))
    assert set(predict(features, labels, [only_two], kind, rank)) == {2}


@pytest.mark.parametrize("kind", KINDS)
def test_the_size_of_a_batch_changes_nothing(kind, monkeypatch):
    features, labels = sample(3, 100)
    folds = make_folds(make_design(labels))
    labellings = np.stack([np.roll(labels, shift) for shift in range(5)])
    together = predict(features, labellings, folds, kind)
    monkeypatch.setattr(probes, "_BATCH_CELLS", 600)
    np.testing.assert_array_equal(predict(features, labellings, folds, kind), together)


@pytest.mark.parametrize("kind", KINDS)
def test_constant_columns_change_nothing(kind):
    features, labels = sample(3, 10)
    padded = np.column_stack([features, np.full(90, 0.1), np.zeros(90)])
    assert probe(padded, labels, kind=kind) == probe(features, labels, kind=kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rank", [None, 1])
def test_a_fold_whose_training_items_are_all_alike_scores_no_better_than_chance(kind, rank):
    assert probe(np.eye(20)[:, :1], np.arange(20) % 2, kind=kind, rank=rank) <= 0.5


def test_a_nested_group_is_not_learned_as_its_label():
    labels, paraphrases, _ = np.indices((4, 5, 6)).reshape(3, -1)
    wording = np.random.default_rng(0).normal(size=(4, 5, 100))[labels, paraphrases]
    assert probe(wording, labels) > 0.9
    assert probe(wording, labels, paraphrases, nested=True) < 0.5


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (np.eye(6), {"kind": "svm"}, "no probe called 'svm'"),
        (np.eye(6), {"rank": 2}, "rank from 1 to 1"),
        (np.eye(6), {"rank": 0}, "rank from 1 to 1"),
        (np.eye(5), {}, r"shape \(5, 5\)"),
        (np.diag([1, 1, np.nan, 1, 1, 1]), {}, "NaN or infinity, first row 2"),
    ],
)
def test_bad_input_is_named(features, options, message):
    with pytest.raises(SemlakeError, match=message):
        probe(features, list("ababab"), **options)


def test_a_constant_layer_has_no_score():
    assert probe(np.ones((6, 3)), list("ababab")) is None


@pytest.mark.parametrize("kind", KINDS)
def test_a_tie_goes_to_the_first_class_whatever_the_rounding(kind):
    """Each class has tokens of its own, and the last text has none of them. The columns' order changes the rounding."""
    labels, rng = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 1]), np.random.default_rng(0)
    fold = Fold(np.arange(9), np.array([9]))
    for _ in range(30):
        counts = np.vstack([np.kron(np.eye(3), rng.integers(1, 9, (3, 7))), np.zeros(21)])
        assert predict(rng.permutation(counts, axis=1), labels, [fold], kind)[9] == 0
