"""Estimates with delete-one-word jackknife intervals. Pairs of words are not independent; words are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Z_95 = 1.959963984540054
JACKKNIFE_GROUPS = 50
N_DRAWS = 4000
"""So many draws find how wide intervals must be to hold all at once."""


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float | None
    n_words: int
    deviations: np.ndarray | None = None
    """They say how leaving out each word moves the value, scaled so that the squares sum to the variance."""
    reason: str | None = None
    """It says why the value is None."""
    freedom: float = np.inf
    """These are the degrees of freedom, where whole groups were left out and not words. There may be few."""

    @classmethod
    def from_deletions(cls, value: float, without_each: np.ndarray, words: np.ndarray) -> "Estimate":
        """`without_each` is the value with each of `words` (a mask) left out in turn."""
        n = len(without_each)
        if not np.isfinite(without_each).all():
            return cls(value, n)
        deviations = np.zeros(len(words))
        deviations[words] = (without_each - without_each.mean()) * np.sqrt((n - 1) / n)
        return cls(value, n, deviations)

    @classmethod
    def of_mean(cls, values: np.ndarray, words: np.ndarray, n_words: int) -> "Estimate":
        """`words[value, 1 or more]` are the places of the words that each value is about."""
        n_with, totals = (
            np.bincount(words.ravel(), np.repeat(each, words.shape[1]), n_words)
            for each in (np.ones(len(values)), values)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            without_each = ((values.sum() - totals) / (len(values) - n_with))[n_with > 0]
        return cls.from_deletions(float(values.mean()), without_each, n_with > 0)

    @classmethod
    def over_groups(cls, statistic: Callable[[np.ndarray], float], groupings: Sequence[np.ndarray]) -> "Estimate":
        """`statistic` takes a mask of the items. Each grouping numbers their groups, and adds its own variance."""
        n_items, deviations = len(groupings[0]), []
        for groups in groupings:
            without_each = np.array([statistic(groups != group) for group in np.unique(groups)])
            deviations.append((without_each - without_each.mean()) * np.sqrt(1 - 1 / len(without_each)))
        value, joined = statistic(np.ones(n_items, bool)), np.concatenate(deviations)
        freedom = min(map(len, deviations)) - 1
        return cls(value, n_items, joined if freedom and np.isfinite(joined).all() else None, freedom=freedom)

    def interval(self, name: str, limit: float = 1.0, *, is_signed: bool = True) -> dict[str, float | None]:
        """Returns the value and its 95% interval, cut to what is possible, as the columns of a result table."""
        from scipy import special

        low = high = None
        if self.value is not None and self.deviations is not None:
            margin = float(special.stdtrit(self.freedom, 0.975) * np.linalg.norm(self.deviations))
            low, high = max(-limit if is_signed else 0.0, self.value - margin), min(limit, self.value + margin)
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}

    def bare(self, name: str) -> dict[str, object]:
        return {name: self.value, "n_words": self.n_words, "reason": self.reason}

    def columns(self, name: str, limit: float = 1.0, *, is_signed: bool = True) -> dict[str, object]:
        return self.bare(name) | self.interval(name, limit, is_signed=is_signed)


def combine(estimates: Sequence[Estimate], weights: Sequence[float] | np.ndarray) -> Estimate:
    """Returns a weighted sum. Each word is left out of all the terms at once, so their dependence is kept."""
    n_words = min(estimate.n_words for estimate in estimates)
    if undefined := [estimate for estimate in estimates if estimate.value is None]:
        return Estimate(None, n_words, reason=undefined[0].reason)
    value = float(np.dot(weights, np.array([estimate.value for estimate in estimates])))
    deviations = [estimate.deviations for estimate in estimates if estimate.deviations is not None]
    is_paired = len(deviations) == len(estimates) and len(set(map(len, deviations))) == 1
    freedom = min(estimate.freedom for estimate in estimates)
    return Estimate(value, n_words, np.dot(weights, deviations) if is_paired else None, freedom=freedom)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    """Averages those that are defined."""
    defined = [estimate for estimate in estimates if estimate.value is not None] or estimates
    return combine(defined, np.full(len(defined), 1 / len(defined)))


def with_mean(by_layer: Mapping[int, Estimate]) -> dict[int | None, Estimate]:
    """Adds the mean over layers, under no layer."""
    return {**by_layer, None: mean([*by_layer.values()])} if by_layer else {}  # type: ignore[dict-item]


def diagonal_advantage(cells: Sequence[Sequence[Estimate]]) -> Estimate:
    """Returns the diagonal's mean less the rest's. Each row and column enters both alike, so its mean drops out."""
    n = len(cells)
    weights = np.where(np.eye(n, dtype=bool), 1 / n, -1 / (n * (n - 1)))
    return combine([cell for row in cells for cell in row], weights.ravel())


def among_the_best(estimates: Sequence[Estimate]) -> list[bool]:
    """Says whether each cannot be told from the highest, by 95% intervals that hold for all differences at once."""
    known = [place for place, each in enumerate(estimates) if each.value is not None and each.deviations is not None]
    is_best = np.array([each.value is not None for each in estimates])
    if len(known) > 1:
        one, other = np.nonzero(~np.eye(len(known), dtype=bool))
        contrasts = np.eye(len(known))[one] - np.eye(len(known))[other]
        is_best[np.array(known)[other[_above_zero([estimates[place] for place in known], contrasts)]]] = False
    return is_best.tolist()


def clearly_above(estimates: Sequence[Estimate], level: float) -> list[bool]:
    """Says whether each is above `level`, by 95% intervals that hold for all of them at once."""
    known = [place for place, each in enumerate(estimates) if each.value is not None and each.deviations is not None]
    is_above = np.zeros(len(estimates), bool)
    if known:
        both_ways = np.vstack([np.eye(len(known)), -np.eye(len(known))])
        is_above[known] = _above_zero([estimates[place] for place in known], both_ways, level)[: len(known)]
    return is_above.tolist()


def p_values_among(estimates: Sequence[Estimate]) -> list[float | None]:
    """Returns a two-sided p-value for each, which allows for having tried them all."""
    known = [place for place, each in enumerate(estimates) if each.value is not None and each.deviations is not None]
    found: list[float | None] = [None] * len(estimates)
    if known:
        both_ways = np.vstack([np.eye(len(known)), -np.eye(len(known))])
        scores, highest = _scores([estimates[place] for place in known], both_ways)
        for place, score in zip(known, scores, strict=False):
            found[place] = float(1 + (highest >= abs(score)).sum()) / (1 + N_DRAWS)
    return found


def _above_zero(estimates: Sequence[Estimate], contrasts: np.ndarray, less: float = 0) -> np.ndarray:
    scores, highest = _scores(estimates, contrasts, less)
    return scores > max(np.quantile(highest, 0.95), 1)


def _scores(estimates: Sequence[Estimate], contrasts: np.ndarray, less: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Returns the contrasts in standard errors, and the highest of them in each draw where there is no effect.

    Neighbouring layers err alike, so the draws have the jackknife's covariance.
    """
    deviations, freedom = np.array([each.deviations for each in estimates]), min(each.freedom for each in estimates)
    variances, axes = np.linalg.eigh(deviations @ deviations.T)
    loadings, rng = contrasts @ axes * np.sqrt(variances.clip(min=0)), np.random.default_rng(0)
    errors = np.linalg.norm(loadings, axis=1).clip(min=1e-9)
    highest = (rng.standard_normal((N_DRAWS, len(estimates))) @ loadings.T / errors).max(axis=1)
    if np.isfinite(freedom):
        highest /= np.sqrt(rng.chisquare(freedom, N_DRAWS) / freedom)
    values = contrasts @ np.array([each.value for each in estimates]) - less
    return values / errors, highest
