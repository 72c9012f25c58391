"""Correlations with participants' matrices, their intervals, and noise ceilings."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from semlake.analysis.stats.ceilings import Pairs, correlate_pairs, noise_ceilings, over_participants
from semlake.lake.spelling import own_places

# Recorded from rsatoolbox 0.3.2: the mean of `compare`, and `boot_noise_ceiling`. Seed 1 has ties.
RSATOOLBOX = {
    (0, "pearson"): [0.184689966305, 0.35727537513, 0.620806848577],
    (0, "spearman"): [0.168868768781, 0.31364858247, 0.592918985372],
    (1, "pearson"): [0.225563003523, 0.320135264558, 0.601338996574],
    (1, "spearman"): [0.209944782758, 0.265631209722, 0.57120961933],
}


def made_up(seed, n_words=20):
    """Returns a model's distances, and those of five participants, each on another scale."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_words, 5))
    model, *people = (scale * pdist(points + rng.normal(size=points.shape)) for scale in range(1, 7))
    return model, np.round(people) if seed % 2 else people


@pytest.mark.parametrize(("seed", "method"), RSATOOLBOX)
def test_correlations_and_ceilings_equal_rsatoolboxs(seed, method):
    (model, people), words = made_up(seed), np.ones(20, bool)
    each = [Pairs(-own, method) for own in people]
    mean = over_participants([correlate_pairs(Pairs(-model, method), own, words) for own in each])
    found = [estimate.value for estimate in (mean, *noise_ceilings(each, method, words))]
    assert found == pytest.approx(RSATOOLBOX[seed, method], abs=1e-11)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("method", "plain"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)])
def test_the_first_order_jackknife_is_close_to_leaving_out_each_word(seed, method, plain):
    model, (person, *_) = made_up(seed, 60)
    found = correlate_pairs(Pairs(model, method), Pairs(person, method), np.ones(60, bool))
    assert found.value == pytest.approx(plain(model, person)[0], abs=1e-12)
    kept = (squareform(np.outer(others, others), checks=False) for others in ~np.eye(60, dtype=bool))
    without_each = np.array([plain(model[each], person[each])[0] for each in kept])
    exact = (without_each - without_each.mean()) * np.sqrt(59 / 60)
    assert np.linalg.norm(found.deviations - exact) < 0.1 * np.linalg.norm(exact)


def test_the_interval_covers_other_words_and_other_participants():
    rng = np.random.default_rng(0)

    def sample():
        points = rng.normal(size=(30, 5))
        noises = [0.7, *rng.uniform(0.4, 1.6, 5)]
        model, *people = (Pairs(pdist(points + each * rng.normal(size=(30, 5))), "spearman") for each in noises)
        return over_participants([correlate_pairs(model, own, np.ones(30, bool)) for own in people]).interval("r")

    found = [sample() for _ in range(300)]
    truth = np.mean([each["r"] for each in found])
    assert 0.93 < np.mean([each["r_low"] < truth < each["r_high"] for each in found]) < 0.995


def test_a_participant_who_tells_no_pairs_apart_leaves_the_mean_undefined():
    (model, people), words = made_up(0), np.ones(20, bool)
    each = [Pairs(own, "spearman") for own in (*people, np.ones_like(model))]
    mean = over_participants([correlate_pairs(Pairs(model, "spearman"), own, words) for own in each])
    assert (mean.value, mean.reason) == (None, "all pairs are equally similar")


def test_no_label_serves_two_words():
    assert own_places(["Apple", "apple", "dog", "Dog"], ["apple", "DOG"], any_case=True) == [-1, 0, 1, -1]
    assert own_places(["a", "b"], ["A", "b"], any_case=False) == [-1, 1]
