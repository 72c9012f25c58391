"""Estimates with delete-one-word jackknife intervals. Pairs of words are not independent; words are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Z_95 = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float | None
    n_words: int
    deviations: np.ndarray | None = None
    """[word]: how leaving it out moves the value, scaled so that the squares sum to the variance."""
    reason: str | None = None
    """Why the value is None."""

    @classmethod
    def from_deletions(cls, value: float, without_each: np.ndarray, words: np.ndarray) -> "Estimate":
        """`without_each` is the value with each of `words` (a mask) left out in turn."""
        n = len(without_each)
        if not np.isfinite(without_each).all():
            return cls(value, n)
        deviations = np.zeros(len(words))
        deviations[words] = (without_each - without_each.mean()) * np.sqrt((n - 1) / n)
        return cls(value, n, deviations)

    def columns(self, name: str, limit: float = 1.0) -> dict[str, object]:
        """As the columns of a result table."""
        low = high = None
        if self.value is not None and self.deviations is not None:
            margin = Z_95 * float(np.linalg.norm(self.deviations))
            low, high = max(-limit, self.value - margin), min(limit, self.value + margin)
        return {
            name: self.value,
            f"{name}_low": low,
            f"{name}_high": high,
            "n_words": self.n_words,
            "reason": self.reason,
        }


def combine(estimates: Sequence[Estimate], weights: Sequence[float] | np.ndarray) -> Estimate:
    """A weighted sum. Each word is left out of all the terms at once, so their dependence is kept."""
    n_words = min(estimate.n_words for estimate in estimates)
    if undefined := [estimate for estimate in estimates if estimate.value is None]:
        return Estimate(None, n_words, reason=undefined[0].reason)
    value = float(np.dot(weights, np.array([estimate.value for estimate in estimates])))
    deviations = [estimate.deviations for estimate in estimates if estimate.deviations is not None]
    return Estimate(value, n_words, np.dot(weights, deviations) if len(deviations) == len(estimates) else None)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    """Of those that are defined."""
    defined = [estimate for estimate in estimates if estimate.value is not None] or estimates
    return combine(defined, np.full(len(defined), 1 / len(defined)))


def diagonal_advantage(cells: Sequence[Sequence[Estimate]]) -> Estimate:
    """The diagonal's mean less the rest's. Each row and column enters both alike, so its mean drops out."""
    n = len(cells)
    weights = np.where(np.eye(n, dtype=bool), 1 / n, -1 / (n * (n - 1)))
    return combine([cell for row in cells for cell in row], weights.ravel())
