"""Cross-validated probes: how well a label can be read from features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.classifiers import centroid_axes, logistic, nearest_centroid, principal_axes
from semlake.analysis.stats.design import check_points, make_design
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.splits import MAX_FOLDS, Fold, make_folds
from semlake.lake.errors import SemlakeError

PROBES = {"centroid": nearest_centroid, "logistic": logistic}
NOTHING_TO_PROBE = "Every item has the same features, so there is nothing to probe. Use another layer."
_BATCH_CELLS = 2**20  # Of one array in a batch of labellings. The solver holds about 30 such arrays.


def probe(
    features: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    kind: str = "centroid",
    rank: int | None = None,
    *,
    nested: bool = False,
    max_folds: int = MAX_FOLDS,
    seed: int = 0,
) -> float | None:
    """Returns the macro-F1 of a `centroid` or `logistic` probe on features[item, dim], over pooled test folds.

    It is None if every item has the same features, as the last token of like texts has at layer 0.

    The split is stratified 80/20, or leaves out one of `groups` at a time. If the groups are `nested` in the
    label, or each has only one class, a fold leaves out one group of every class.
    """
    columns = {} if groups is None else {"groups": groups}
    design = make_design(labels, columns, list(columns) if nested else [], name="labels")
    folds = make_folds(design, list(columns), max_folds=max_folds, seed=seed)
    codes = design.label.codes
    if not np.ptp(check_points(features, len(codes)), axis=0).any():
        return None
    return float(macro_f1(confusion(codes, predict(features, codes, folds, kind, rank))))


def predict(
    features: ArrayLike,
    labellings: np.ndarray,
    folds: Sequence[Fold],
    kind: str = "centroid",
    rank: int | None = None,
) -> np.ndarray:
    """Returns out-of-fold class codes, in the shape of `labellings`: [item] or [labelling, item].

    A fold is scaled and rotated once, whatever the number of labellings. `rank` confines the probe to the
    top directions between the training centroids.
    """
    features = check_points(features, labellings.shape[-1])
    codes = np.atleast_2d(labellings)
    n_classes = codes.max() + 1
    _check_probe(features, kind, rank, n_classes)
    predictions = np.empty_like(codes)
    for fold in folds:
        train, test = _standardize(features[fold.train], features[fold.test])
        if kind == "logistic" and rank is None:
            train, test = principal_axes(train, test)
        batch_size = max(1, _BATCH_CELLS // (n_classes * max(train.shape)))
        for start in range(0, len(codes), batch_size):
            batch = slice(start, start + batch_size)
            members = (codes[batch, None, fold.train] == np.arange(n_classes)[:, None]).astype(float, "C")
            inputs = (train, test) if rank is None else centroid_axes(train, test, members, rank)
            predictions[batch, fold.test] = PROBES[kind](*inputs, members)
    return predictions.reshape(labellings.shape)


def confusion(labellings: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Returns counts as [actual, predicted], or [labelling, actual, predicted]."""
    n_classes = max(labellings.max(), predictions.max()) + 1
    cells = np.atleast_2d(labellings * n_classes + predictions)
    counts = np.stack([np.bincount(row, minlength=n_classes**2) for row in cells])
    return counts.reshape(*labellings.shape[:-1], n_classes, n_classes)


def macro_f1(counts: np.ndarray) -> np.ndarray:
    """Returns the mean F1 over classes, of each confusion matrix. Every class must occur."""
    hits = np.diagonal(counts, axis1=-2, axis2=-1)
    return (2 * hits / (counts.sum(axis=-1) + counts.sum(axis=-2))).mean(axis=-1)


def f1_estimate(labels: np.ndarray, predictions: np.ndarray, groupings: Sequence[np.ndarray]) -> Estimate:
    """Returns the macro-F1 of out-of-fold predictions, with an interval over groups of the items.

    Of two groups, each trains the probe that is tested on the other, so they err alike. A jackknife of the predictions
    misses that covariance, which can be about as large as the variance that it finds. So the variance is doubled.
    """
    n_classes = labels.max() + 1
    cells = labels * n_classes + predictions

    def f1(kept: np.ndarray) -> float:
        with np.errstate(invalid="ignore"):
            return float(macro_f1(np.bincount(cells[kept], minlength=n_classes**2).reshape(n_classes, n_classes)))

    found = Estimate.over_groups(f1, groupings)
    return found if found.deviations is None else with_one_error(replace(found, deviations=found.deviations * 2**0.5))


def with_one_error(score: Estimate) -> Estimate:
    """Adds the variance of one more item that could go either way, so that a score with no error has an interval."""
    if score.deviations is None:
        return score
    return replace(score, deviations=np.append(score.deviations, 2**0.5 / score.n_words))


def _standardize(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.preprocessing import StandardScaler  # slow to import

    scaler = StandardScaler().fit(train)
    # A constant column can teach nothing, and centring it leaves rounding error that could decide ties.
    varies = np.ptp(train, axis=0) > 0
    mean, scale = scaler.mean_[varies], scaler.scale_[varies]
    return (train[:, varies] - mean) / scale, (test[:, varies] - mean) / scale


def _check_probe(features: np.ndarray, kind: str, rank: int | None, n_classes: int) -> None:
    if kind not in PROBES:
        raise SemlakeError(f"There is no probe called {kind!r}. Choose from {list(PROBES)}.")
    if rank is not None and not 1 <= rank < n_classes:
        raise SemlakeError(
            f"rank is {rank}, but the centroids of {n_classes} classes span {n_classes - 1} direction(s). "
            f"Choose a rank from 1 to {n_classes - 1}."
        )
    if not np.ptp(features, axis=0).any():
        raise SemlakeError(NOTHING_TO_PROBE)
