"""What surprisal adds to a baseline in a least-squares fit. Words of one text err alike, so texts are the units."""

from dataclasses import dataclass

import numpy as np

from semlake.analysis.stats.effects import flip_signs
from semlake.analysis.stats.jackknife import JACKKNIFE_GROUPS, Estimate, combine

WORDS_PER_PREDICTOR = 3
"""A fit on fewer words is mostly noise."""
LEAST_TEXTS = 6
"""With fewer, the spread between texts is too uncertain for an interval."""
_TINY = 1e-9


@dataclass(frozen=True)
class Fit:
    gain: Estimate
    slopes: tuple[Estimate, ...] = ()
    """There is one for each column that was added."""
    in_sample_gain: float | None = None
    r2: float | None = None
    baseline_r2: float | None = None


def fit_added(values: np.ndarray, baseline: np.ndarray, added: np.ndarray, texts: np.ndarray) -> Fit:
    """`baseline` and `added` are [word, predictor]. An intercept is always fitted, and `texts` numbers the texts."""
    n = len(values)
    least = WORDS_PER_PREDICTOR * (baseline.shape[1] + added.shape[1])
    if n < least:
        return Fit(Estimate(None, n, reason=f"fewer than {least} words have the measure and every predictor"))
    if not np.ptp(values):
        return Fit(Estimate(None, n, reason="the measure is the same for every word"))
    # These changes of basis keep the sums of squares well conditioned, and change neither fit.
    known = _basis(baseline)
    new = added - known @ (known.T @ added)
    scales = np.linalg.norm(new, axis=0)
    if (scales <= 1e-6 * np.linalg.norm(added, axis=0)).any() or np.linalg.cond(new / scales) > 1e6:
        return Fit(Estimate(None, n, reason="surprisal cannot be told from the baseline"))
    spread = np.linalg.norm(values - values.mean())
    rows = np.column_stack([known, new / scales, (values - values.mean()) / spread])
    folds = _folds(texts)
    sizes = np.bincount(folds).astype(float)
    sums = np.array([rows[folds == fold].T @ rows[folds == fold] for fold in range(len(sizes))])
    whole, widths = sums.sum(axis=0), (known.shape[1], rows.shape[1] - 1)

    left = [float(_squares(whole, _weights(whole, width))) for width in widths]
    if left[1] < _TINY:
        return Fit(Estimate(None, n, reason="the predictors give the measure exactly"))
    in_sample = n / 2 * float(np.log(left[0] / left[1]))
    slopes = -_weights(whole, widths[1])[widths[0] : -1] * spread / scales
    if len(sizes) < 2 or n - sizes.max() < least:
        reason = "too few words are left when a text is held out"
        return Fit(Estimate(None, n, reason=reason), tuple(Estimate(float(each), n) for each in slopes), in_sample)

    gain, errors = _held_out(sums, sizes, widths)
    r2s = 1 - errors[1], 1 - errors[0]
    if len(sizes) < LEAST_TEXTS or n - np.sort(sizes)[-2:].sum() < least:
        alone = Estimate(gain, n, reason="too few texts for an interval")
        return Fit(alone, tuple(Estimate(float(each), n) for each in slopes), in_sample, *r2s)
    # A text is in the training of every other one, so all of the holding out is done again without it.
    gains = [_held_out(np.delete(sums, fold, 0), np.delete(sizes, fold), widths)[0] for fold in range(len(sizes))]
    without = -_weights(whole - sums, widths[1])[:, widths[0] : -1] * spread / scales
    estimates = tuple(_jackknifed(slope, each, n) for slope, each in zip(slopes, without.T, strict=True))
    return Fit(_jackknifed(gain, np.array(gains), n), estimates, in_sample, *r2s)


def compare(one: Estimate, other: Estimate) -> tuple[Estimate, float | None]:
    """Returns the difference of two gains on the same words, and its p-value from flipping each text's part in it."""
    difference = combine([one, other], [1, -1])
    if difference.value is None or difference.deviations is None:
        return difference, None
    n = len(difference.deviations)
    parts = difference.value - difference.deviations * np.sqrt(n * (n - 1))
    return difference, float(flip_signs(parts[:, None])[0]) if np.abs(parts).max() > _TINY else 1.0


def split_half_reliability(halves: np.ndarray) -> float | None:
    """Takes [word, split, half]. Returns None if most words were read by too few people to be in both halves."""
    found = []
    for split in halves.swapaxes(0, 1):
        both = split[np.isfinite(split).all(axis=1)]
        if len(both) > max(2, len(split) / 2) and np.ptp(both, axis=0).all():
            found.append(np.corrcoef(both.T)[0, 1])
    if not found:
        return None
    r = max(0.0, float(np.mean(found)))
    return 2 * r / (1 + r)


def _basis(predictors: np.ndarray) -> np.ndarray:
    varying = predictors[:, np.ptp(predictors, axis=0) > 0]
    columns = np.column_stack([np.ones(len(varying)), (varying - varying.mean(axis=0)) / varying.std(axis=0)])
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, lengths > _TINY * lengths[0]]


def _folds(texts: np.ndarray) -> np.ndarray:
    """Each text is a fold. Where there are many, they are dealt into folds of several."""
    distinct, codes = np.unique(texts, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[codes] % JACKKNIFE_GROUPS


def _weights(sums: np.ndarray, width: int) -> np.ndarray:
    """Fits the last column from the first `width`. Returns the weights that turn a row into its error."""
    weights = np.zeros(sums.shape[:-1])
    products = sums[..., :width, :width] + _TINY**1.5 * np.eye(width)
    weights[..., :width], weights[..., -1] = -np.linalg.solve(products, sums[..., :width, -1:])[..., 0], 1
    return weights


def _squares(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...ij,...j", weights, sums, weights)


def _held_out(sums: np.ndarray, sizes: np.ndarray, widths: tuple[int, int]) -> tuple[float, list[float]]:
    """Returns the gain in log-likelihood a word, and each fit's sum of squared errors."""
    training, likelihoods, errors = sums.sum(axis=0) - sums, [], []
    for width in widths:
        weights = _weights(training, width)
        variances = _squares(training, weights).clip(min=_TINY**2) / (sizes.sum() - sizes)
        squares = _squares(sums, weights)
        likelihoods.append(-(sizes * np.log(variances) + squares / variances).sum() / 2)
        errors.append(float(squares.sum()))
    return float((likelihoods[1] - likelihoods[0]) / sizes.sum()), errors


def _jackknifed(value: float, without_each: np.ndarray, n_words: int) -> Estimate:
    deviations = (without_each - without_each.mean()) * np.sqrt(1 - 1 / len(without_each))
    return Estimate(float(value), n_words, deviations, freedom=len(without_each) - 1)
