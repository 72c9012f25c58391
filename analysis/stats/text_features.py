"""One vector a text, from the states or ids of its tokens, and how stable a class's vectors are."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.design import check_points, encode_column
from semlake.analysis.stats.strings import numbered
from semlake.lake.errors import SemlakeError


def delta_features(tokens: np.ndarray) -> np.ndarray:
    """Returns the mean and variance of the unit-length steps between tokens: [item, 2 * dim].

    tokens[item, token, dim] is NaN after each answer's end. A step of length zero, as between repeated
    tokens at layer 0, counts as the zero vector. An answer of fewer than two tokens gives a row of NaN.
    """
    features = np.full((len(tokens), 2 * tokens.shape[-1]), np.nan)
    for item, states in enumerate(_answers(tokens)):
        if len(states) >= 2:
            steps = np.diff(states, axis=0)
            lengths = np.linalg.norm(steps, axis=1, keepdims=True)
            np.divide(steps, lengths, out=steps, where=lengths > 0)
            features[item] = np.concatenate([steps.mean(axis=0), steps.var(axis=0)])
    return features


def mean_features(tokens: np.ndarray) -> np.ndarray:
    """Returns the mean state of each answer: [item, dim]. An empty answer gives a row of NaN."""
    features = np.full((len(tokens), tokens.shape[-1]), np.nan)
    for item, states in enumerate(_answers(tokens)):
        if len(states):
            features[item] = states.mean(axis=0)
    return features


def token_counts(answers: Sequence[Sequence[int]] | Sequence[Sequence[str]]) -> np.ndarray:
    """Returns how often each answer has each token: [item, distinct id], in the order of the ids."""
    ids, columns = numbered([token for answer in answers for token in answer])
    rows = np.repeat(np.arange(len(answers)), [len(answer) for answer in answers])
    counts = np.zeros((len(answers), len(ids)))
    np.add.at(counts, (rows, columns), 1)
    return counts


def stability(features: ArrayLike, labels: ArrayLike, groups: ArrayLike) -> dict[str, float | None]:
    """Returns for each class the mean cosine between its centroids in different groups.

    It is None for a class that occurs in one group only, or has a centroid of length zero.
    """
    features = check_points(features)
    label = encode_column("labels", labels, len(features))
    group = encode_column("groups", groups, len(features))
    result: dict[str, float | None] = dict.fromkeys(label.values)
    for code, name in enumerate(label.values):
        points, places = features[label.codes == code], group.codes[label.codes == code]
        centroids = np.stack([points[places == place].mean(axis=0) for place in np.unique(places)])
        lengths = np.linalg.norm(centroids, axis=1, keepdims=True)
        if len(centroids) > 1 and lengths.all():
            directions = centroids / lengths
            result[name] = float((directions @ directions.T)[np.triu_indices(len(centroids), 1)].mean())
    return result


def centered_stability(features: np.ndarray, labellings: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns `stability` as [labelling, class], once each group's mean is subtracted. It is NaN where it is undefined.

    Without that, what all texts have in common makes any labelling look stable.
    """
    from scipy import sparse

    n_groups, n_classes, items = groups.max() + 1, labellings.max() + 1, np.arange(len(groups))
    members = np.eye(n_groups)[groups]
    centred = features - members @ (members.T @ features / members.sum(axis=0).clip(min=1)[:, None])
    found, least = np.empty((len(labellings), n_classes)), 1e-6 * np.abs(features).max()
    for row, codes in zip(found, labellings, strict=True):
        cells = sparse.csr_array(
            (np.ones(len(items)), (codes * n_groups + groups, items)), (n_classes * n_groups, len(items))
        )
        sums = (cells @ centred).reshape(n_classes, n_groups, -1)
        lengths = np.linalg.norm(sums, axis=2)
        n, total = (
            (lengths > least).sum(axis=1),
            (sums / np.where(lengths > least, lengths, np.inf)[..., None]).sum(axis=1),
        )
        row[:] = (np.vecdot(total, total) - n) / np.where(n > 1, n * (n - 1), np.nan)
    return found


def _answers(tokens: np.ndarray) -> Iterator[np.ndarray]:
    """Yields each item's states without the padding, one at a time so that the layer is never copied whole."""
    if tokens.ndim != 3:
        raise SemlakeError(f"The token states have shape {tokens.shape}. Give an array of [item, token, dim].")
    for item, padded in enumerate(tokens):
        states = padded[: np.count_nonzero(~np.isnan(padded).all(axis=1))]
        if not np.isfinite(states).all():
            raise SemlakeError(
                f"Item {item} has NaN or infinity before its answer's end. Only whole tokens after the end "
                "may be NaN: extract its states again."
            )
        yield states.astype(np.float64)
