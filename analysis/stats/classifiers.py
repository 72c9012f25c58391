"""Nearest centroid and logistic regression, fitted for many labellings at once.

`members[labelling, class, item]` is 1 where a training item has the class. Features are [item, dim] if
all labellings share them, or else [labelling, item, dim]. A class with no member is never predicted.
"""

import numpy as np

from semlake.analysis.stats.lbfgs import minimize_rows

TIE = 1e-9
"""Scores of standardised features that are this close differ only by rounding."""


def nearest_centroid(train: np.ndarray, test: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Returns the class of the nearest centroid: [labelling, test item]."""
    centroids = _centroids(train, members)
    nearness = 2 * _product(centroids, test.mT) - np.vecdot(centroids, centroids)[..., None]
    return first_best(nearness + _absence(members))


def logistic(train: np.ndarray, test: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Returns the class that `LogisticRegression(class_weight="balanced")` gives at its optimum.

    It converges in few steps if the columns of `train` are centred and orthogonal: see `principal_axes`.
    """
    train, test = _with_intercept(train), _with_intercept(test)
    n_labellings, n_classes, n_items = members.shape
    n_dims = train.shape[-1]
    sizes = members.sum(axis=2, keepdims=True)
    n_present = (sizes > 0).sum(axis=1, keepdims=True)
    targets = members * n_items / (n_present * np.maximum(sizes, 1))
    item_weights = targets.sum(axis=1, keepdims=True)
    absence = _absence(members)
    # For two classes scikit-learn penalises one vector w. The softmax has w/2 and -w/2: half the penalty.
    penalties = np.where(n_present == 2, 2.0, 1.0) * (np.arange(n_dims) < n_dims - 1)
    spreads = np.broadcast_to((train**2).mean(axis=-2, keepdims=True), penalties.shape)

    def objective(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features = train if train.ndim == 2 else train[rows]
        weights = points.reshape(len(rows), n_classes, n_dims)
        logits = _product(weights, features.mT)
        logits -= (logits + absence[rows]).max(axis=1, keepdims=True)
        probabilities = np.exp(logits + absence[rows])
        totals = probabilities.sum(axis=1, keepdims=True)
        probabilities /= totals
        target, shrinkage = targets[rows], penalties[rows] * weights
        expected = item_weights[rows] * probabilities
        loss = np.vecdot(target, np.log(totals) - logits) + np.vecdot(shrinkage, weights) / 2
        gradient = _product(expected - target, features) + shrinkage
        uncertainty = np.vecdot(expected, 1 - probabilities).sum(axis=1) / (n_classes - 1)
        diagonal = np.maximum(uncertainty, 1e-12)[:, None, None] * spreads[rows] + penalties[rows]
        return loss.sum(axis=1), gradient.reshape(points.shape), np.tile(diagonal[:, 0], n_classes)

    solution = minimize_rows(objective, np.zeros((n_labellings, n_classes * n_dims)))
    return first_best(_product(solution.reshape(n_labellings, n_classes, n_dims), test.mT) + absence)


def first_best(scores: np.ndarray) -> np.ndarray:
    """Returns the class with the highest of scores[:, class], and the first one in a tie.

    Counts of tokens often tie exactly. Rounding would then decide, and differently on each processor.
    """
    best = scores.max(axis=1, keepdims=True)
    return (scores >= best - TIE * (1 + np.abs(best))).argmax(axis=1)


def principal_axes(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns both sets on the axes that span the centred training items.

    Penalised weights lie in that span, so no prediction changes, and there are fewer axes than items.
    """
    is_wide = train.shape[1] > train.shape[0]
    squares, vectors = np.linalg.eigh(train @ train.T if is_wide else train.T @ train)
    kept = _is_above_rounding(squares, max(train.shape))
    vectors, lengths = vectors[:, kept], np.sqrt(squares[kept])
    if is_wide:
        return vectors * lengths, (test @ train.T) @ vectors / lengths
    return train @ vectors, test @ vectors


def centroid_axes(train: np.ndarray, test: np.ndarray, members: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns both sets on the top `rank` principal axes of each labelling's centroids: [labelling, item, rank]."""
    centroids = _centroids(train, members)
    is_present = members.any(axis=2, keepdims=True)
    middle = centroids.sum(axis=1, keepdims=True) / is_present.sum(axis=1, keepdims=True)
    _, lengths, axes = np.linalg.svd((centroids - middle) * is_present, full_matrices=False)
    # Centroids that span fewer directions leave the remaining axes arbitrary.
    axes = (axes * _is_above_rounding(lengths**2, max(train.shape))[..., None])[:, :rank]
    return _product(axes, train.T).mT, _product(axes, test.T).mT


def _is_above_rounding(squares: np.ndarray, n_terms: int) -> np.ndarray:
    return squares > squares.max(axis=-1, keepdims=True, initial=0) * n_terms * np.finfo(float).eps


def _centroids(train: np.ndarray, members: np.ndarray) -> np.ndarray:
    return _product(members / np.maximum(members.sum(axis=2, keepdims=True), 1), train)


def _absence(members: np.ndarray) -> np.ndarray:
    return np.where(members.any(axis=2, keepdims=True), 0, -np.inf)


def _with_intercept(features: np.ndarray) -> np.ndarray:
    return np.concatenate([features, np.ones((*features.shape[:-1], 1))], axis=-1)


def _product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Returns `stack @ matrix`. NumPy would multiply a shared matrix once for each labelling; this does it once."""
    return stack @ matrix if matrix.ndim == 3 else np.tensordot(stack, matrix, axes=1)
