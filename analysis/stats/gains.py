"""What a layer adds to a bag of tokens: one classifier, fitted on the tokens alone and with the layer."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, special

from semlake.analysis.stats.classifiers import first_best
from semlake.analysis.stats.jackknife import Estimate, combine
from semlake.analysis.stats.probes import f1_estimate, with_one_error
from semlake.analysis.stats.splits import Fold

PENALTY = 1.0
"""It is set against items whose mean squared length is 1."""


class TokenBaseline:
    """It is a ridge classifier. Tokens and layer weigh the same in it, however many columns each has.

    The tokens count raw, standardised or both ways, whichever predicts best. Against a weaker baseline,
    a layer that only rescales the tokens would seem to add something.
    """

    def __init__(
        self, tokens: np.ndarray, labels: np.ndarray, folds: Sequence[Fold], groupings: Sequence[np.ndarray]
    ) -> None:
        self._labels, self._folds, self._groupings = labels, folds, groupings
        raw, standardised = _products(tokens, scaled=False), _products(tokens, scaled=True)
        tried = [(self._score(each), each) for each in (raw, standardised, (raw + standardised) / 2)]
        self.alone, self._products = max(tried, key=lambda each: each[0].value or 0)

    def joined_by(self, features: np.ndarray) -> Estimate:
        return self._score((self._products + _products(features, scaled=True)) / 2)

    def _score(self, products: np.ndarray) -> Estimate:
        predictions = np.empty_like(self._labels)
        for train, test in self._folds:
            members = np.eye(self._labels.max() + 1)[self._labels[train]]
            # A class's target is scaled by its spread, so that a rare class can be predicted too.
            targets = (members - members.mean(axis=0)) / members.std(axis=0)
            known, new = products[np.ix_(train, train)], products[np.ix_(test, train)]
            means = known.mean(axis=0)
            known = known - means - means[:, None] + means.mean() + PENALTY * np.eye(len(train))
            weights = linalg.solve(known, targets, assume_a="pos")
            predictions[test] = first_best((new - means) @ weights)
        return f1_estimate(self._labels, predictions, self._groupings)


def gain_over(alone: Estimate, joined: Estimate) -> tuple[Estimate, float | None]:
    """Returns the difference of two F1 scores on the same items, and its two-sided p-value."""
    gain = with_one_error(combine([joined, alone], [1, -1]))
    if gain.value is None or gain.deviations is None:
        return gain, None
    return gain, float(2 * special.stdtr(gain.freedom, -abs(gain.value) / np.linalg.norm(gain.deviations)))


def _products(features: np.ndarray, *, scaled: bool) -> np.ndarray:
    """Returns [item, item]. No label enters it, so it may see the held-out items."""
    varying = features[:, np.ptp(features, axis=0) > 0].astype(np.float64)
    centred = (varying - varying.mean(axis=0)) / (varying.std(axis=0) if scaled else 1)
    products = centred @ centred.T
    return products / (np.diagonal(products).mean() or 1)
