"""Pearson's and Spearman's correlation over pairs, for several participants, and the ceilings that their noise sets."""

from collections.abc import Sequence

import numpy as np

from semlake.analysis.stats.jackknife import Estimate

METHODS = ("pearson", "spearman")


class Pairs:
    """It holds a value for each pair of words, or for Spearman's correlation its rank. Ties share their mean rank."""

    def __init__(self, values: np.ndarray, method: str) -> None:
        self._levels, values = None, values.astype(np.float64)
        if method == "spearman":
            _, self._levels, counts = np.unique(values, return_inverse=True, return_counts=True)
            values = (counts.cumsum() - counts / 2)[self._levels]
        self._spread = values.std() if np.ptp(values) else np.nan
        self.scores = (values - values.mean()) / self._spread
        self.to_pool = values if method == "spearman" else self.scores
        """Participants are averaged in this form, which gives the matrix that correlates best with all of them."""

    def through_ranks(self, slopes: np.ndarray) -> np.ndarray | float:
        """Returns what each pair adds by raising the ranks of those above it. `slopes` are a score's effects."""
        if self._levels is None:
            return 0.0
        sums = np.bincount(self._levels, slopes) / self._spread
        return (sums.sum() - sums.cumsum() + sums / 2)[self._levels]


def correlate_pairs(a: Pairs, b: Pairs, words: np.ndarray) -> Estimate:
    """The pairs are those above the diagonal, row by row, of the words in the mask.

    Ranking again without each word would take a sort a word. So the jackknife is taken to first order, as the sum of
    the influences of a word's pairs.
    """
    x, y, n = a.scores, b.scores, int(words.sum())
    if np.isnan(r := float(np.clip(x @ y / len(x), -1, 1))):
        return Estimate(None, n, reason="all pairs are equally similar")
    influences = np.zeros((n, n))
    own = x * y - r * (x**2 + y**2) / 2
    influences[~np.tri(n, dtype=bool)] = own + a.through_ranks(y - r * x) + b.through_ranks(x - r * y)
    return Estimate.from_deletions(r, r - (influences.sum(axis=0) + influences.sum(axis=1)) / (len(x) - n + 1), words)


def over_participants(each: Sequence[Estimate]) -> Estimate:
    """Returns their mean. Its interval allows for other words and for other participants, whose variances are added."""
    if undefined := [own for own in each if own.value is None or own.deviations is None]:
        return Estimate(None, each[0].n_words, reason=undefined[0].reason)
    values, n = np.array([own.value for own in each]), len(each)
    by_word = np.mean(np.array([own.deviations for own in each]), axis=0)
    by_participant = (values.mean() - values) / np.sqrt(n * (n - 1))
    # These are Satterthwaite's degrees of freedom, of which few participants leave few.
    variances = np.array([by_word @ by_word, by_participant @ by_participant]) + 1e-30
    freedom = variances.sum() ** 2 / (variances**2 / [each[0].n_words - 1, n - 1]).sum()
    deviations = np.concatenate([by_word, by_participant])
    return Estimate(float(values.mean()), each[0].n_words, deviations, freedom=float(freedom))


def noise_ceilings(participants: Sequence[Pairs], method: str, words: np.ndarray) -> tuple[Estimate, Estimate]:
    """Returns the lower and the upper: how well a participant correlates with the others' mean, and with that of all.

    They are those of Nili and others (2014), and of rsatoolbox's `boot_noise_ceiling`.
    """
    total = np.sum([each.to_pool for each in participants], axis=0)
    everyone = Pairs(total, method)
    return (
        over_participants([correlate_pairs(Pairs(total - own.to_pool, method), own, words) for own in participants]),
        over_participants([correlate_pairs(everyone, own, words) for own in participants]),
    )
