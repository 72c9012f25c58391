"""Seeded simulations: the intervals cover, and specificity shows only what is there."""

import numpy as np
import pytest
from scipy import sparse

from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.counts import ppmi, row_cosines, spearman_brown
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.regression import HeldOutRidge


def view(rng, latent, noise):
    return Geometry(latent + noise * rng.normal(size=latent.shape)).uncentered()


def covers(estimate, truth):
    columns = estimate.columns("r", limit=2)
    return columns["r_low"] <= truth <= columns["r_high"]


def study(rng, n_words):
    latent = rng.normal(size=(n_words, 8)) + 0.5
    layers = [view(rng, latent, noise) for noise in (0.5, 1.0)]
    choice, association = view(rng, latent, 0.7), view(rng, latent, 1.5)
    first = correlate(layers[0], choice)
    return {
        "r": first,
        "mean": jackknife.mean([correlate(layer, choice) for layer in layers]),
        "difference": jackknife.combine([first, correlate(layers[0], association)], [1, -1]),
    }


def test_intervals_cover_93_to_98_percent():
    rng = np.random.default_rng(0)
    large = [study(rng, 1000) for _ in range(30)]
    samples = [study(rng, 120) for _ in range(1000)]
    for name in large[0]:
        truth = np.mean([found[name].value for found in large])
        coverage = np.mean([covers(found[name], truth) for found in samples])
        print(name, coverage)
        assert 0.93 <= coverage <= 0.98, name


def specificity(rng, private):
    """Three models, whose states and behaviour differ in noise. Returns the advantage in r and in ΔR²."""
    shared = rng.normal(size=(100, 8))
    latents = [np.hstack([shared, private * rng.normal(size=(100, 4))]) for _ in range(3)]
    states = [view(rng, latent, noise) for latent, noise in zip(latents, (0.6, 0.7, 0.8), strict=True)]
    behaviors = [view(rng, latent, noise) for latent, noise in zip(latents, (1.0, 0.8, 0.9), strict=True)]
    ridge = HeldOutRidge(np.ones(100, bool), np.arange(100) % 5 == 0)
    targets, added = list(map(ridge.pairs, states)), list(map(ridge.pairs, behaviors))
    r2 = np.array([[ridge.fit(y, [*(t for t in targets if t is not y), x]).r2 for y in targets] for x in added])
    own_less_other = np.diag(r2).mean() - r2[~np.eye(3, dtype=bool)].mean()
    return jackknife.diagonal_advantage([[correlate(b, s) for s in states] for b in behaviors]), own_less_other


@pytest.mark.slow
def test_specificity_shows_nothing_for_one_shared_geometry_and_finds_a_private_part():
    rng = np.random.default_rng(0)
    advantages, gains = zip(*(specificity(rng, 0) for _ in range(200)), strict=True)
    false_findings = np.mean([not covers(advantage, 0) for advantage in advantages])
    print("shared", false_findings, np.mean([a.value for a in advantages]), np.mean(gains))
    assert false_findings <= 0.07
    assert abs(np.mean(gains)) < 0.003
    power = {}
    for private in (0.7, 1.0):
        advantages, gains = zip(*(specificity(rng, private) for _ in range(50)), strict=True)
        power[private] = np.mean([advantage.columns("a")["a_low"] > 0 for advantage in advantages])
        print("private", private, power[private], np.mean([a.value for a in advantages]), np.mean(gains))
        # One study's ΔR² rests on 20 test words and can be negative, so the claim is about its mean.
        assert np.mean(gains) > 3 * np.std(gains) / np.sqrt(len(gains))
    assert power[0.7] > 0.5
    assert power[1.0] >= 0.95


def test_corrected_split_halves_predict_the_agreement_of_two_whole_studies():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(400, 6))
    weights = np.exp(latent[:100] @ latent.T * 0.6)

    def behavior(n_runs):
        return row_cosines(
            ppmi(sparse.csr_array(rng.multinomial(5 * n_runs, weights / weights.sum(axis=1, keepdims=True))))
        )

    halves, wholes = (np.mean([correlate(behavior(n), behavior(n)).value for _ in range(10)]) for n in (30, 60))
    print("reliability", halves, spearman_brown(halves, 2), wholes)
    assert spearman_brown(halves, 2) == pytest.approx(wholes, abs=0.05)
