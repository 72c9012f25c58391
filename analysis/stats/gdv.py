"""The generalized discrimination value (Schilling and others, 2021): 0 is no separation, lower is more."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from semlake.analysis.stats.design import Column, check_points, make_design
from semlake.analysis.stats.jackknife import Estimate
from semlake.lake.errors import SemlakeError


def gdv(points: ArrayLike, labels: ArrayLike) -> float:
    """Returns how well the classes separate among points[item, dim]. Two equal point masses give -1."""
    label = make_design(labels, name="labels").label
    return float(gdv_scores(gdv_distances(points), label)[0])


def gdv_distances(points: ArrayLike) -> np.ndarray:
    """Returns the distances that the GDV averages, [item, item]. They serve every label and permutation."""
    points = check_points(points)
    # The computed deviation of a constant dimension is rounding error, and not always 0.
    varying = points[:, np.ptp(points, axis=0) > 0]
    scaled = 0.5 * (varying - varying.mean(axis=0)) / varying.std(axis=0)
    return squareform(pdist(np.ascontiguousarray(scaled))) / np.sqrt(points.shape[1])


def gdv_scores(distances: np.ndarray, label: Column, labellings: np.ndarray | None = None) -> np.ndarray:
    """Returns the GDV of each of labellings[labelling, item], by default of the label's own."""
    if len(distances) != len(label.codes):
        raise SemlakeError(
            f"There are {len(distances)} points and {len(label.codes)} values of {label.name!r}. "
            "Give one value for each point."
        )
    check_class_sizes(label)
    classes, labellings = np.arange(len(label.values))[:, None], label.codes[None] if labellings is None else labellings
    return np.array([_score(distances, (codes == classes).astype(float)) for codes in labellings])


def check_class_sizes(label: Column) -> None:
    if (sizes := np.bincount(label.codes)).min() < 2:
        raise SemlakeError(
            f"Class {label.values[sizes.argmin()]!r} of {label.name!r} has only one item, and the GDV "
            "needs distances within every class. Add items to it or leave it out."
        )


def gdv_estimate(distances: np.ndarray, label: Column, groupings: Sequence[np.ndarray]) -> Estimate:
    """Its interval is over groups of the items. It has none if leaving one out leaves a class with one item."""

    def score(kept: np.ndarray) -> float:
        members = (label.codes == np.arange(len(label.values))[:, None]) & kept
        return _score(distances, members.astype(float)) if members.sum(axis=1).min() > 1 else np.nan

    return Estimate.over_groups(score, groupings)


def _score(distances: np.ndarray, members: np.ndarray) -> float:
    """`members[class, item]` is 1 or 0."""
    sizes = members.sum(axis=1)
    means = members @ distances @ members.T / (np.outer(sizes, sizes) - np.diag(sizes))
    within = means.trace()
    return float(within / len(sizes) - (means.sum() - within) / (means.size - len(sizes)))
