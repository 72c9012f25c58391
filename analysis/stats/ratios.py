"""A ratio of two means over the same groups, with Fieller's interval."""

import numpy as np

from semlake.analysis.stats.jackknife import Estimate


def mean_over_groups(values: np.ndarray) -> Estimate:
    """A group whose value is NaN is left out, and keeps its place, so that estimates can be compared."""
    has = ~np.isnan(values)
    if (n := int(has.sum())) < 2:
        return Estimate(float(values[has][0]) if n else None, n)
    mean = values[has].mean()
    return Estimate(float(mean), n, np.where(has, values - mean, 0) / np.sqrt(n * (n - 1)), freedom=n - 1)


def ratio_of_means(above: np.ndarray, below: np.ndarray) -> tuple[float, float, float] | None:
    """Returns the ratio and its 95% interval: the ratios r for which a t-test cannot tell `above - r * below` from 0.

    Returns None if the mean of `below` cannot itself be told from 0, since the interval then has no ends.
    """
    from scipy import special

    if (n := len(above)) < 2 or not below.mean():
        return None
    ratio = above.mean() / below.mean()
    # Around the estimate, nothing large cancels where every group has the same ratio.
    spread = np.cov(above - ratio * below, below) / n * special.stdtrit(n - 1, 0.975) ** 2
    if (room := below.mean() ** 2 - spread[1, 1]) <= 0:
        return None
    middle, half = ratio - spread[0, 1] / room, np.sqrt(spread[0, 1] ** 2 + room * spread[0, 0]) / room
    return float(ratio), float(middle - half), float(middle + half)
