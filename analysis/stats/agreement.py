"""How well the answers under several wordings of one question agree."""

import numpy as np

from semlake.analysis.stats.jackknife import Estimate

LEAST_SPREAD = 1e-12


def correlate_answers(one: np.ndarray, other: np.ndarray, units: np.ndarray) -> Estimate:
    """Returns Pearson's r over the answers that both have. A missing one is NaN.

    `units[answer, 1 or more]` number the words or the text that each is about, which the jackknife leaves out.
    """
    n_units, known = units.max() + 1, np.isfinite(one + other)
    one, other, units = one[known], other[known], units[known]
    terms = np.array([np.ones(len(one)), one, other, one**2, other**2, one * other])
    shares = np.array([np.bincount(units.ravel(), np.repeat(each, units.shape[1]), n_units) for each in terms])
    totals, is_used = terms.sum(axis=1, keepdims=True), shares[0] > 0
    n, *sums = np.hstack([totals, totals - shares[:, is_used]])
    with np.errstate(invalid="ignore", divide="ignore"):
        x, y, xx, yy, xy = sums / n
        variances = np.array([xx - x**2, yy - y**2])
        r = (xy - x * y) / np.sqrt(np.where(variances > LEAST_SPREAD, variances, np.nan).prod(axis=0))
    if np.isnan(r[0]):
        return Estimate(None, int(is_used.sum()), reason="under one wording the answers do not vary")
    return Estimate.from_deletions(float(r[0].clip(-1, 1)), r[1:], is_used)
