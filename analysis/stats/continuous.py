"""Probes for numbers: cross-validated ridge regressions, for many labellings at once."""

import numpy as np

PENALTIES = np.logspace(-3, 3, 13)
"""Each is multiplied by the number of features, which is the mean squared length of a standardised item."""


def cross_validated_r2(features: np.ndarray, labellings: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Returns each labelling's R² over the pooled out-of-fold predictions of labellings[labelling, item].

    `folds` numbers each item's fold. Scaling and the penalty are fitted on a fold's training items alone.
    """
    predicted = np.empty(labellings.shape)
    for is_test in (folds == fold for fold in np.unique(folds)):
        predicted[:, is_test] = _ridge(features[~is_test], labellings[:, ~is_test].T, features[is_test]).T
    return 1 - np.square(labellings - predicted).mean(axis=1) / labellings.var(axis=1)


def _ridge(train: np.ndarray, targets: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Each target takes the penalty with its least leave-one-out error, which has a closed form."""
    means, varies = targets.mean(axis=0), np.ptp(train, axis=0) > 0
    centre, scale = train[:, varies].mean(axis=0, dtype=np.float64), train[:, varies].std(axis=0, dtype=np.float64)
    train, test = ((each[:, varies] - centre) / scale for each in (train, test))
    axes, lengths, directions = np.linalg.svd(train, full_matrices=False)
    along, squares = axes.T @ (targets - means), lengths**2
    best, least = np.zeros(targets.shape[1]), np.full(targets.shape[1], np.inf)
    for penalty in PENALTIES * max(1, train.shape[1]):
        kept = squares / (squares + penalty)
        residuals = (targets - means - axes @ (kept[:, None] * along)) / (1 - 1 / len(train) - axes**2 @ kept)[:, None]
        errors = np.square(residuals).sum(axis=0)
        best, least = np.where(errors < least, penalty, best), np.minimum(errors, least)
    return means + test @ directions.T @ (along * lengths[:, None] / (squares[:, None] + best))
