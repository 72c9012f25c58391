"""The intervals and the verdict of patching, on made-up scores."""

import numpy as np
import pytest
from scipy import stats

from semlake.analysis.stats.ratios import ratio_of_means
from semlake.analysis.steps.patches import NO_DIFFERENCE, patch_effects


def scores(rng, n_groups, shares, control=0.0, difference=3.0):
    """Groups have one or two pairs, which share their group's difference and its share at each layer."""
    rows = []
    for group in range(n_groups):
        of_group, own_shares = rng.normal(difference), rng.normal(shares, 0.2)
        for pair in range(1 + group % 2):
            unchanged, own = rng.normal(), rng.normal(of_group, 0.3)
            row = {"item_group": group, "item": (group, pair), "region": "verb", "region_order": 0, "reason": None}
            row |= {"unchanged": unchanged, "of_partner": unchanged + own, "is_last_only": False}
            for layer, share in enumerate(own_shares):
                for arm, moved in {"donor": share, "other": rng.normal(control, 0.2)}.items():
                    rows.append(row | {"arm": arm, "layer": layer, "patched": rng.normal(unchanged + moved * own, 0.1)})
    return rows


def donor(rows):
    return [effect for effect in patch_effects(rows) if effect["arm"] == "donor"]


def test_the_ends_of_the_interval_are_where_scipys_t_test_begins_to_reject():
    above, below = np.random.default_rng(0).normal([[1], [-2]], size=(2, 9))
    ratio, *ends = ratio_of_means(above, below)
    assert ratio == pytest.approx(above.mean() / below.mean()) and ends[0] < ratio < ends[1]
    assert [stats.ttest_1samp(above - end * below, 0).pvalue for end in ends] == pytest.approx([0.05, 0.05])
    assert (ratio_of_means(below, below), ratio_of_means(0 * below, below)) == ((1, 1, 1), (0, 0, 0))


@pytest.mark.parametrize("n_groups", [6, 24])
def test_the_interval_of_recovered_covers_95_percent(n_groups, monkeypatch):
    monkeypatch.setattr("semlake.analysis.stats.jackknife.N_DRAWS", 1)
    rng = np.random.default_rng(0)
    found = [donor(scores(rng, n_groups, [0.6]))[0] for _ in range(500)]
    covers = [each["recovered_low"] <= 0.6 <= each["recovered_high"] for each in found if each["reason"] is None]
    assert len(covers) > 490 and 0.925 <= np.mean(covers) <= 0.975


def test_nothing_is_recovered_of_a_difference_that_cannot_be_told_from_zero():
    rng = np.random.default_rng(0)
    for [effect] in (donor(scores(rng, 8, [0.6], difference=0.7)) for _ in range(40)):
        is_unclear = effect["difference_low"] <= 0 <= effect["difference_high"]
        assert (effect["recovered"] is None) == (effect["reason"] == NO_DIFFERENCE) == is_unclear
        assert not (is_unclear and effect["beats_other"])


def test_a_patch_seldom_beats_a_control_that_does_as_much():
    rng = np.random.default_rng(0)
    assert (
        np.mean([any(each["beats_other"] for each in donor(scores(rng, 8, [0.5] * 4, 0.5))) for _ in range(150)]) < 0.07
    )
    for sign in (1, -1):
        found = donor(scores(rng, 12, [0.9, 0.0, -0.9], control=-0.5, difference=3 * sign))
        assert [(each["beats_other"], each["is_most"]) for each in found] == [(True, True), *[(False, False)] * 2]
