"""A model of single choices: a conditional logit with a subject's habits, and what a layer's cosines add to them."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from semlake.analysis.stats.jackknife import Estimate

N_FOLDS = 5
PENALTY = 1.0
"""Each weight has a normal prior with this precision, since a rare word may never be picked."""
MOST_NEWTON_STEPS, LEAST_STEP = 30, 1e-4


class Choices(NamedTuple):
    """The arrays are [choice, place in the list], unless they say otherwise."""

    options: np.ndarray
    """This is the word at each place, or -1 where there is none left to pick."""
    pairs: np.ndarray
    """The cosine of the two words in [2, choice, place] speaks for that option."""
    picked: np.ndarray
    """Each choice picked this place."""
    previous: np.ndarray
    """Each choice came after a pick of this place, or has -1 if it is its trial's first."""
    about: np.ndarray
    """Each choice is about its cue, or its triplet's three words."""
    folds: np.ndarray
    """Each choice is held out with this set of cues or triplets."""


class ChoiceFit(NamedTuple):
    weight: float
    gain: Estimate
    first_gain: float | None
    scores: np.ndarray
    """They say how far the picks' cosines lie above what the habits expect: for the true words, then permuted ones."""


class ChoiceModel:
    """The habits are fitted once, and each layer then only needs the weight of its cosine."""

    def __init__(self, choices: Choices, has: np.ndarray, n_permutations: int, seed: int = 0) -> None:
        """`has` is the mask of the words that have states."""
        self._choices, self._n_words, self._rows = choices, len(has), np.arange(len(choices.picked))
        # [place, choice] from here on, since NumPy sums fastest over the first axis.
        self._habits = np.ascontiguousarray(held_out_habits(choices, len(has)).T, np.float32)
        self._cells = np.ascontiguousarray((choices.pairs[0] * len(has) + choices.pairs[1]).T)
        surplus = -np.exp(self._habits.T)
        surplus[self._rows, choices.picked] += 1
        is_offered = choices.options >= 0
        by_pair = sparse.coo_array((surplus[is_offered], tuple(choices.pairs[:, is_offered])), shape=(len(has),) * 2)
        by_pair.sum_duplicates()
        self._surplus, rng, places = by_pair, np.random.default_rng(seed), np.flatnonzero(has)
        self._orders = np.tile(np.arange(len(has)), (1 + n_permutations, 1))
        self._orders[1:, places] = rng.permuted(self._orders[1:, places], axis=1)

    def fit(self, cosines: np.ndarray) -> ChoiceFit:
        """`cosines` is [word, word]."""
        choices, flat, surplus = self._choices, cosines.ravel(), self._surplus
        values = flat.take(self._cells)
        spread = float(values[np.isfinite(self._habits)].std()) or 1.0
        values = (values - values[choices.picked, self._rows]) / np.float32(spread)
        weight = self._weight(values, np.ones(len(self._rows), np.float32), 0.0)
        by_fold = [self._weight(values, (choices.folds != fold).astype(np.float32), weight) for fold in range(N_FOLDS)]
        logits = self._habits + np.array(by_fold)[choices.folds] * values
        highest = logits.max(axis=0)
        gains, is_first = -highest - np.log(np.exp(logits - highest).sum(axis=0)), choices.previous < 0
        scores = [
            flat.take(order[surplus.row] * self._n_words + order[surplus.col]) @ surplus.data for order in self._orders
        ]
        return ChoiceFit(
            weight / spread,
            Estimate.of_mean(gains, choices.about, self._n_words),
            float(gains[is_first].mean()) if is_first.any() else None,
            np.array(scores, np.float64),
        )

    def _weight(self, values: np.ndarray, is_used: np.ndarray, weight: float) -> float:
        """Takes Newton's steps. `values` are relative to the pick's, so the likelihood is one over their sum."""
        for _ in range(MOST_NEWTON_STEPS):
            logits = self._habits + np.float32(weight) * values
            odds = np.exp(logits - logits.max(axis=0))
            total, weighted = odds.sum(axis=0), odds * values
            mean = weighted.sum(axis=0) / total
            curvature = ((weighted * values).sum(axis=0) / total - mean**2) @ is_used + PENALTY
            step = float(np.clip((mean @ is_used + PENALTY * weight) / curvature, -1, 1))
            weight -= step
            if step**2 < LEAST_STEP:
                break
        return weight


def held_out_habits(choices: Choices, n_words: int) -> np.ndarray:
    """Returns log-probabilities [choice, place] from a bias for each word, each place, and the next in the list.

    Each fold's come from a fit to the other folds.
    """
    n_choices, n_places = choices.options.shape
    is_offered, places = choices.options >= 0, np.broadcast_to(np.arange(n_places), choices.options.shape)
    is_next = (places == choices.previous[:, None] + 1) & (choices.previous[:, None] >= 0)
    columns = np.stack([choices.options.clip(min=0), n_words + places, np.full_like(places, n_words + n_places)], -1)
    values = np.stack([is_offered, is_offered, is_next], -1).astype(float)
    design = sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 3)),
        shape=(is_offered.size, n_words + n_places + 1),
    )
    is_picked, barred = places == choices.picked[:, None], np.where(is_offered, 0, -np.inf)
    # Words are offered far less often than places, and L-BFGS is quick only if all weights have one scale.
    scale = (design.sum(axis=0) / n_places + PENALTY) ** -0.5

    def log_probabilities(scaled: np.ndarray) -> np.ndarray:
        logits = (design @ (scaled * scale)).reshape(n_choices, n_places) + barred
        return logits - np.log(np.exp(logits) @ np.ones(n_places))[:, None]

    def loss(scaled: np.ndarray, is_training: np.ndarray) -> tuple[float, np.ndarray]:
        found, weights = log_probabilities(scaled), scaled * scale
        gradient = ((np.exp(found) - is_picked) * is_training[:, None]).ravel() @ design + PENALTY * weights
        return PENALTY * weights @ weights / 2 - found[is_picked] @ is_training, gradient * scale

    habits = np.empty(choices.options.shape)
    for fold in np.unique(choices.folds):
        is_held_out = choices.folds == fold
        best = optimize.minimize(loss, 0 * scale, (~is_held_out,), "L-BFGS-B", jac=True, options={"ftol": 1e-7})
        habits[is_held_out] = log_probabilities(best.x)[is_held_out]
    return habits
