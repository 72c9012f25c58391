"""The intervals of a probe's F1 and of its gain over the bag of tokens, in seeded studies."""

import itertools

import numpy as np
import pytest
from scipy import stats

from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.gains import TokenBaseline, gain_over
from semlake.analysis.stats.probes import f1_estimate
from semlake.analysis.stats.splits import groupings, make_folds

LABELS, PARAPHRASES, CONTENTS = np.array(list(itertools.product(range(3), range(6), range(8)))).T
DESIGNS = {
    "nested": make_design(LABELS, {"paraphrase": PARAPHRASES}, ["paraphrase"]),
    "crossed": make_design(LABELS, {"content": CONTENTS}),
    "ungrouped": make_design(LABELS),
}


def states(rng, design, strength, width=24):
    """Each group has an effect of its own. The classes' effects are fixed."""
    groups = [0.5 * rng.normal(size=(len(each.values), width))[each.codes] for each in design.groups.values()]
    return strength * np.eye(width)[LABELS] + sum(groups) + rng.normal(size=(len(LABELS), width))


def study(rng, design, folds, groups):
    tokens = rng.poisson(np.exp(states(rng, design, 1.5, 60) / 2) / np.arange(1, 61) ** 0.5)
    baseline = TokenBaseline(tokens, LABELS, folds, groups)
    layers = {"nothing new": tokens @ rng.normal(size=(60, 48)) + rng.normal(size=(len(LABELS), 48))}
    layers |= {"weak": states(rng, design, 1.2), "strong": states(rng, design, 3)}
    gains = {name: gain_over(baseline.alone, baseline.joined_by(layer))[0] for name, layer in layers.items()}
    return gains | {"F1 of the tokens": baseline.alone}


@pytest.mark.parametrize(
    ("name", "n"), [("crossed", 100), *(pytest.param(name, 400, marks=pytest.mark.slow) for name in DESIGNS)]
)
def test_the_intervals_cover_and_a_layer_adds_only_if_it_knows_more(name, n):
    design = DESIGNS[name]
    split = make_folds(design, [*design.groups]), groupings(design, [*design.groups])
    studies = [study(np.random.default_rng(seed), design, *split) for seed in range(n)]
    lows = {}
    for kind in studies[0]:
        value, lows[kind], high = np.array([[*each[kind].interval("x", np.inf).values()] for each in studies]).T
        n_covered = ((lows[kind] <= value.mean()) & (value.mean() <= high)).sum()
        print(f"{name}, {kind}: {n_covered / n:.1%} covered, {np.mean(lows[kind] > 0):.1%} above 0")
        assert n_covered >= stats.binom.ppf(0.01, n, 0.95), kind
    assert np.mean(lows["nothing new"] > 0) <= 0.05
    assert np.mean(lows["strong"] > 0) >= 0.95


def test_two_perfect_scores_leave_room_for_an_error():
    perfect = f1_estimate(LABELS, LABELS, [CONTENTS])
    gain, p_value = gain_over(perfect, perfect)
    assert perfect.interval("f1")["f1_low"] < 1
    assert (gain.value, p_value) == (0, 1)
    assert gain.interval("gain")["gain_high"] > 1 / len(LABELS)
