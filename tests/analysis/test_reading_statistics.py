"""The fits of reading times against a plain computation, and their intervals in simulations."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from semlake.analysis.stats.reading import compare, fit_added, split_half_reliability


def simulate(rng, n_texts, n_words, slope, differ=True):
    """Returns times, a baseline, two equally good models' surprisals with one lag, and the texts.

    Texts that `differ` do so in their length, their level, their slope, their noise and their mean surprisal.
    """
    lengths = rng.integers(n_words // 2, 3 * n_words // 2 + 1, n_texts) if differ else np.full(n_texts, n_words)
    texts = np.repeat(np.arange(n_texts), lengths)
    level, tilt, noise, hardness = differ * rng.normal(size=(4, n_texts))[:, texts]
    baseline = rng.normal(size=(len(texts), 5))
    truth = 0.6 * baseline[:, :2] + rng.normal(size=(len(texts), 2)) + 0.3 * hardness[:, None]
    effect = slope * (1 + 0.4 * tilt) * (truth @ [1, 0.5])
    values = baseline @ [0.5, 0.3, 0.2, 0, 0] + effect + 0.4 * level + np.exp(0.2 * noise) * rng.normal(size=len(texts))
    return values, baseline, truth + 0.5 * rng.normal(size=(2, len(texts), 2)), texts


def plain_fit(values, predictors, train):
    """Returns the weights, and each word's error and log-likelihood."""
    rows = np.c_[np.ones(len(values)), predictors]
    weights = np.linalg.lstsq(rows[train], values[train])[0]
    errors = values - rows @ weights
    return weights, errors, stats.norm.logpdf(errors, scale=np.sqrt(np.mean(errors[train] ** 2)))


def plain_gain(values, baseline, added, texts):
    gains = []
    for text in np.unique(texts):
        without, with_ = (plain_fit(values, each, texts != text)[2] for each in (baseline, np.c_[baseline, added]))
        gains += list((with_ - without)[texts == text])
    return np.mean(gains)


def test_a_fit_equals_a_plain_computation():
    values, baseline, (added, _), texts = simulate(np.random.default_rng(0), 7, 30, 0.3)
    values, baseline = 300 + 50 * values, np.c_[1e4 + 100 * baseline, baseline[:, 0]]
    fit, everything = fit_added(values, baseline, added, texts), texts >= 0
    without, with_ = (plain_fit(values, each[:, 1:], everything) for each in (baseline, np.c_[baseline, added]))
    assert fit.in_sample_gain == pytest.approx((with_[2] - without[2]).sum())
    assert [each.value for each in fit.slopes] == pytest.approx(with_[0][-2:])
    assert fit.gain.value == pytest.approx(plain_gain(values, baseline[:, 1:], added, texts))
    full = np.c_[baseline[:, 1:], added]
    errors = np.concatenate([plain_fit(values, full, texts != text)[1][texts == text] for text in range(7)])
    assert fit.r2 == pytest.approx(1 - np.mean(errors**2) / values.var())
    gains = [
        plain_gain(*(each[texts != text] for each in (values, baseline[:, 1:], added, texts))) for text in range(7)
    ]
    slopes = [plain_fit(values, full, texts != text)[0][-2] for text in range(7)]
    for estimate, each in ((fit.gain, gains), (fit.slopes[0], slopes)):
        margin = stats.t.ppf(0.975, 6) * np.sqrt(6 * np.var(each))
        assert estimate.interval("x", np.inf)["x_high"] == pytest.approx(estimate.value + margin)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda v, b, a, t: (v[:9], b[:9], a[:9], t[:9]), "fewer than 21 words"),
        (lambda v, b, a, t: (0 * v, b, a, t), "the same for every word"),
        (lambda v, b, a, t: (v, b, 2 * b[:, :2], t), "cannot be told from the baseline"),
        (lambda v, b, a, t: (a[:, 0], b, a, t), "exactly"),
        (lambda v, b, a, t: (v, b, a, 0 * t), "too few words are left"),
        (lambda v, b, a, t: (v, b, a, t % 5), "too few texts for an interval"),
    ],
)
def test_a_fit_that_cannot_be_trusted_says_why(change, reason):
    values, baseline, (added, _), texts = simulate(np.random.default_rng(0), 6, 30, 0.3)
    found = fit_added(*change(values, baseline, added, texts)).gain.columns("gain", np.inf)
    assert reason in found["reason"] and found["gain_low"] is None


def test_a_model_does_not_differ_from_itself_and_is_ahead_of_noise():
    values, baseline, (added, _), texts = simulate(np.random.default_rng(0), 12, 100, 0.4)
    good, bad = (fit_added(values, baseline, each, texts).gain for each in (added, added[::-1]))
    assert compare(good, good)[1] == 1
    difference, p_value = compare(good, bad)
    assert difference.value > 0 and p_value < 0.01


def test_the_ceiling_is_the_share_of_the_means_variance_that_is_no_noise():
    rng = np.random.default_rng(0)
    halves = rng.normal(size=(5000, 1, 1)) + rng.normal(size=(5000, 3, 2))
    assert split_half_reliability(halves) == pytest.approx(1 / (1 + 0.5), abs=0.02)
    halves[:3000, :, 0] = np.nan
    assert split_half_reliability(halves) is None


@cache
def rates(n_texts, n_words, slope, differ, n_studies):
    """Returns how often the intervals hold the truth, and how often what is not there is found.

    The true slope is that of very many texts. The true gain is what a fit to so many texts gains on very many new ones.
    """
    rng = np.random.default_rng([n_texts, n_words, differ])
    values, baseline, (added, _), texts = simulate(rng, 20_000, 40, slope, differ)
    rows = np.c_[np.ones(len(values)), baseline, added, values]
    moments, true_slope = rows.T @ rows / len(rows), np.linalg.lstsq(rows[:, :-1], values)[0][-2]
    found, true_gains = [], []
    for _ in range(n_studies):
        values, baseline, models, texts = simulate(rng, n_texts, n_words, slope, differ)
        one, other = (fit_added(values, baseline, added, texts) for added in models)
        own = one.gain.interval("gain", np.inf) | one.slopes[0].interval("slope", np.inf)
        found.append([*own.values(), compare(one.gain, other.gain)[1]])
        likelihoods = []
        for predictors in (baseline, np.c_[baseline, models[0]]):
            weights, errors, _ = plain_fit(values, predictors, texts >= 0)
            weights, variance = np.r_[-weights, np.zeros(8 - len(weights)), 1], np.mean(errors**2)
            likelihoods.append(-(np.log(variance) + weights @ moments @ weights / variance) / 2)
        true_gains.append(likelihoods[1] - likelihoods[0])
    _, gain_low, gain_high, _, slope_low, slope_high, p_values = np.array(found).T
    return {
        "gain": np.mean((gain_low <= np.mean(true_gains)) & (np.mean(true_gains) <= gain_high)),
        "slope": np.mean((slope_low <= true_slope) & (true_slope <= slope_high)),
        "models differ": np.mean(p_values <= 0.05),
        "gain is clear": np.mean(gain_low > 0),
    }


def test_intervals_cover_and_equal_models_are_seldom_told_apart():
    found = rates(10, 200, 0.25, True, 300)
    assert 0.9 <= found["gain"] <= 0.99 and 0.9 <= found["slope"] <= 0.99 and found["models differ"] <= 0.085


@pytest.mark.slow
@pytest.mark.parametrize("differ", [False, True])
@pytest.mark.parametrize(("n_texts", "n_words"), [(10, 200), (200, 10)])
def test_the_same_with_few_texts_and_with_many(n_texts, n_words, differ):
    found = rates(n_texts, n_words, 0.25, differ, 1000)
    assert 0.92 <= found["gain"] <= 0.975 and 0.92 <= found["slope"] <= 0.975
    assert 0.02 <= found["models differ"] <= 0.07
    without_effect = rates(n_texts, n_words, 0, differ, 1000)
    assert without_effect["gain is clear"] <= 0.025 and without_effect["models differ"] <= 0.07
