"""A label such as a word's sense is measured within each target word, and the words' scores are averaged."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.sampling import random_order
from semlake.analysis.stats.strings import numbered


def is_nested(classes: Sequence[str], words: Sequence[str]) -> bool:
    """Says whether the words have classes of their own, so that knowing the word rules most classes out.

    That is so if at least half of the items are in a class that only one word has. It is also so if several sets of
    words share no class and have several each, as where "bank" and "banks" have two senses, and "bat" and "bats" two.
    """
    from scipy import sparse

    pairs = set(zip(classes, words, strict=True))
    n_words, n_classes = Counter(each for each, _ in pairs), Counter(word for _, word in pairs)
    if len(n_classes) < 2 or max(n_classes.values()) < 2:
        return False
    if 2 * sum(n_words[each] == 1 for each in classes) >= len(classes):
        return True
    occurs = sparse.csr_array((np.ones(len(classes)), (numbered(classes)[1], numbered(words)[1])))
    sets = sparse.csgraph.connected_components(occurs @ occurs.T)[1]
    return int((np.bincount(sets) > 1).sum()) > 1


def mean_scores(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Averages the words' scores[labelling]. Each word's permutations are reordered, so as to be independent."""
    if len(scores) == 1:
        return scores[0]
    n = min(map(len, scores)) - 1
    return np.mean([own[[0, *(1 + random_order(n, seed))]] for seed, own in enumerate(scores)], axis=0)


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """Averages estimates that rest on different items, with Welch's degrees of freedom."""
    if len(estimates) == 1:
        return estimates[0]
    value, n_items = float(np.array([each.value for each in estimates]).mean()), sum(each.n_words for each in estimates)
    parts = [each.deviations / len(estimates) for each in estimates if each.deviations is not None]
    if len(parts) < len(estimates):
        return Estimate(value, n_items)
    variances, freedoms = np.array([part @ part for part in parts]), np.array([each.freedom for each in estimates])
    freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum() if variances.any() else freedoms.sum()
    return Estimate(value, n_items, np.concatenate(parts), freedom=float(freedom))
