"""A share of successes, with its interval and its test against chance."""

import numpy as np

from semlake.analysis.stats.jackknife import Z_95


def accuracy(wins: np.ndarray, wordings: np.ndarray, chance: float | None) -> dict[str, float]:
    """Returns the mean of `wins`, Wilson's interval, and the two-sided binomial p-value if there is a `chance`.

    Copies of one observation have the same number in `wordings`.
    """
    from scipy import special

    # Kish's effective number: copies weigh on the accuracy, but are one observation.
    n = len(wins) ** 2 / float(np.square(np.unique(wordings, return_counts=True)[1]).sum())
    share = float(wins.mean())
    margin = Z_95 * (share * (1 - share) / n + (Z_95 / 2 / n) ** 2) ** 0.5
    low, high = ((share + Z_95**2 / 2 / n + side * margin) / (1 + Z_95**2 / n) for side in (-1, 1))
    found = {"accuracy": share, "accuracy_low": max(0.0, min(low, share)), "accuracy_high": min(1.0, max(high, share))}
    if chance is None:
        return found
    sides = ((n * share, chance), (n * (1 - share), 1 - chance))
    tails = [float(special.betainc(k, n - k + 1, p)) if k else 1.0 for k, p in sides]
    return found | {"p_value": min(1.0, 2 * min(tails))}


def against_rival(wins: np.ndarray, rival_wins: np.ndarray, wordings: np.ndarray) -> float:
    """Returns the two-sided p-value of McNemar's test with a continuity correction. It allows for ties and copies."""
    from scipy import special

    leads = np.bincount(np.unique(wordings, return_inverse=True)[1], wins - rival_wins)
    lead = abs(leads.sum()) - np.abs(leads).max()
    return float(2 * special.ndtr(-lead / np.linalg.norm(leads))) if lead > 0 else 1.0
