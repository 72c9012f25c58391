"""Effects against SciPy, and their error rates in seeded simulations."""

import itertools
import os

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from semlake.analysis.inputs.factors import EffectSettings, Factors
from semlake.analysis.stats.effects import Groups, flip_signs, holm
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import ITEMS

N_SIMULATIONS = int(os.environ.get("SEMLAKE_SIMULATIONS", "300"))


def crossed(values, is_within=None):
    """Takes [group, level, level, ...]. A factor that is between gets other groups at each level."""
    group, *codes = np.indices(values.shape).reshape(values.ndim, -1)
    is_within = is_within or [True] * len(codes)
    for own, size, within in zip(codes, values.shape[1:], is_within, strict=True):
        group = group if within else group * size + own
    return Groups(values.ravel(), np.array(codes), values.shape[1:], is_within, group)


def assert_equal(mean, test, estimate):
    assert mean[:3] == pytest.approx((estimate, *test.confidence_interval()), rel=1e-10)


def flipped(scores, **options):
    return stats.permutation_test((scores,), np.mean, permutation_type="samples", vectorized=True, **options).pvalue


def test_contrasts_within_groups_equal_scipy():
    y = np.random.default_rng(0).normal(size=(11, 3, 2, 2)) + np.arange(3)[:, None, None] / 3
    a, b, c = y[:, 2] - y[:, 0], y[:, :, 1] - y[:, :, 0], y[..., 1] - y[..., 0]
    plain = {
        (2, 0, 0): a.mean(axis=(1, 2)),
        (0, 1, 0): b.mean(axis=(1, 2)),
        (0, 0, 1): c.mean(axis=(1, 2)),
        (2, 1, 0): (a[:, 1] - a[:, 0]).mean(axis=1),
        (1, 0, 1): (c[:, 1] - c[:, 0]).mean(axis=1),
        (2, 1, 1): a[:, 1, 1] - a[:, 0, 1] - a[:, 1, 0] + a[:, 0, 0],
    }
    found = {each.levels: each for each in crossed(y).contrasts()}
    assert len(found) == 11
    for levels, scores in plain.items():
        assert_equal(found[levels].mean, stats.ttest_1samp(scores, 0), scores.mean())
        assert found[levels].mean.p_value == pytest.approx(flipped(scores, n_resamples=np.inf))
        assert found[levels].share_positive == (scores > 0).mean()
    for levels, mean, n in crossed(y).cells():
        assert_equal(mean, stats.ttest_1samp(y[:, *levels], 0), y[:, *levels].mean())
        assert n == 11


@pytest.mark.parametrize("scores", [[1, 1, 0, -1, 1, 1, 0, 1], [0.1, 0.2, -0.3], [0, 0, 0], [1 / 3] * 7])
def test_ties_count_as_scipy_counts_them(scores):
    assert flip_signs(np.array(scores, float)[:, None])[0] == pytest.approx(flipped(np.array(scores, float)))


def test_random_flips_agree_with_all_flips():
    signs = np.array([1.0] * 26 + [-1.0] * 15)
    assert flip_signs(signs[:, None])[0] == pytest.approx(stats.binomtest(26, 41).pvalue, abs=0.01)


def test_independent_texts_and_a_factor_between_groups_equal_welch():
    y = np.random.default_rng(1).normal(size=(14, 2, 2)) * [[1], [3]]
    y[8:, 1] = np.nan
    one, other = y[:, 0], y[:8, 1]
    [alone] = crossed(y[..., 0], [False]).contrasts()
    between, within, both = crossed(y, [False, True]).contrasts()
    for found, b, a in (
        (alone, other[:, 0], one[:, 0]),
        (between, other.mean(axis=1), one.mean(axis=1)),
        (within, np.diff(other)[:, 0] / 2, -np.diff(one)[:, 0] / 2),
        (both, np.diff(other)[:, 0], np.diff(one)[:, 0]),
    ):
        assert_equal(found.mean, test := stats.ttest_ind(b, a, equal_var=False), b.mean() - a.mean())
        assert (found.mean.p_value, found.test) == (pytest.approx(test.pvalue), "welch")
        assert found.cautious_p == pytest.approx(max(test.pvalue, stats.ttest_ind(b, a).pvalue))


def test_a_group_counts_once_and_one_that_lacks_a_cell_not_at_all():
    values, levels, groups = np.array([[1, 2, 3, 6, 0, 1, 50, 60, np.nan], [0, 0, 0, 1, 0, 1, 0, 0, 1], [*"aaaabbcdd"]])
    found = Groups(values.astype(float), levels.astype(int)[None], [2], [True], groups)
    assert (found.n, found.n_left_out, found.contrasts()[0].mean.value) == (2, 2, 2.5)
    assert [mean.value for _, mean, _ in found.cells()] == [1, 3.5]


def test_rounding_is_no_effect_and_equal_groups_have_no_interval():
    y = np.random.default_rng(2).random((20, 1, 1)) + np.array([[0], [0.1]]) + [0, 0.7]
    main, _, interaction = crossed(y).contrasts()
    assert main.mean == (pytest.approx(0.1), None, None, 2 / 2**20)
    assert interaction.mean == (0, None, None, 1)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def simulate(design, random):
    """Returns a 2 x 2 experiment with no effect, in which groups differ in their levels and in their effects."""
    if design == "unequal items":
        sizes = random.integers(1, 6, size=(20, 2, 2))
        group, *codes = np.repeat(np.indices(sizes.shape).reshape(3, -1), sizes.ravel(), axis=1)
        y = (random.normal(size=(20, 1, 1)) + random.normal(size=sizes.shape))[group, *codes]
        return Groups(y + random.normal(size=len(y)), np.array(codes), (2, 2), [True, True], group)
    y = random.normal(size=(40 if design == "many groups" else 24, 2, 2))
    if design == "independent":
        y[8:, 1], y[16:, :, 1] = np.nan, np.nan
        return crossed(y * [[1, 1], [3, 2]], [False, False])
    if design == "between":
        y[8:, 1] = np.nan
        return crossed((y + random.normal(size=(24, 2, 1))) * [[1], [3]], [False, True])
    y += 2 * random.normal(size=(len(y), 1, 1)) + random.normal(size=(len(y), 2, 1))
    if design == "missing cells":
        y[random.random(y.shape) < 0.15] = np.nan
    return crossed({"probabilities": 1 / (1 + np.exp(-y - 2)), "yes or no": (y > 0) * 1.0}.get(design, y))


DESIGNS = "complete, missing cells, unequal items, probabilities, yes or no, independent, between".split(", ")


@pytest.mark.parametrize("design", [*DESIGNS, pytest.param("many groups", marks=pytest.mark.slow)])
def test_intervals_cover_and_tests_keep_their_rate(design):
    random = np.random.default_rng(0)
    means = [[each.mean for each in simulate(design, random).contrasts()] for _ in range(N_SIMULATIONS)]
    _, low, high, p_values = np.array(means, float).T
    covered, false = ((low <= 0) & (high >= 0)).mean(axis=1), (p_values <= 0.05).mean(axis=1)
    any_false = np.mean([holm(own).min() <= 0.05 for own in p_values.T])
    print(f"\n{design}: covered {covered}, falsely significant {false}, any after Holm {any_false}")
    margin = 0.005 + 3 * (0.05 * 0.95 / N_SIMULATIONS) ** 0.5
    assert covered == pytest.approx(0.95, abs=margin)
    assert max(*false, any_false) <= 0.05 + margin
    # Answers of yes or no tie so often that an exact test cannot use up its 5%.
    assert design == "yes or no" or false.min() >= 0.05 - margin


def test_a_small_cell_near_the_ceiling_gives_no_more_false_claims():
    y = (np.random.default_rng(0).random((N_SIMULATIONS, 24, 2)) < 0.85) * 1.0
    y[:, 8:, 1] = np.nan
    found = [crossed(own, [False]).contrasts()[0] for own in y]
    covered = np.mean([each.mean.low is not None and each.mean.low <= 0 <= each.mean.high for each in found])
    welch, claimed = (np.array([(each.mean.p_value, each.cautious_p) for each in found], float) <= 0.05).mean(axis=0)
    print(f"\nnear the ceiling: covered {covered}, falsely significant {welch}, claimed {claimed}")
    assert claimed <= 0.05 < welch


def items(rows):
    listed = [{"item": str(i), "text": "a", "labels": [*row.items()]} for i, row in enumerate(rows, start=1)]
    return pa.Table.from_pylist(listed, ITEMS)


ROWS = [
    {"set": f"s{n}", "polarity": polarity, "distance": distance, "kind": "ab"[n % 2], "one": "x", "blank": None}
    | {"list": str((n + (polarity == "plain") + 2 * (distance == "far")) % 4)}
    for n, polarity, distance in itertools.product(range(12), ("plain", "negated"), ("near", "far"))
]
ONE = [("m", "default")]


def laid_out(rows=ROWS, series=ONE, **settings):
    return Factors(EffectSettings(name="e", measure="qa", **settings), items(rows), series)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factors": "polarty"}, "no column 'polarty'. Did you mean 'polarity'"),
        ({"factors": "polarity", "within": "sets"}, "Did you mean 'set'"),
        ({"factors": "polarity", "by": "model"}, "no column 'model'"),
        ({"factors": "blank"}, "'blank' is empty"),
        ({"factors": "one"}, "only the one 'x'"),
        ({"factors": "model"}, "The measure has only the model 'm'"),
        ({"factors": "item"}, "48 levels in 48 texts, so it looks like an id"),
        ({"factors": ["polarity", "set"]}, "looks like an id"),
        ({"factors": "polarity", "within": "one"}, "only one value of one has the measure in every cell of polarity"),
        ({"factors": ["polarity", "list"], "within": "set"}, "no value of set has the measure in every cell of"),
        ({"factors": ["kind", "list", "polarity"]}, "no text with kind = a and list = 1 and polarity = negated"),
    ],
)
def test_settings_that_do_not_fit_the_texts_are_refused(settings, message):
    with pytest.raises(SemlakeError, match=message):
        laid_out(**settings).check()


@pytest.mark.parametrize("typed", ["Negated", "negated."])
def test_a_mistyped_level_is_no_new_one(typed):
    rows = [*ROWS[:6], ROWS[6] | {"polarity": typed}, *ROWS[7:]]
    with pytest.raises(SemlakeError, match=f"item '7' has the polarity '{typed}', where others have 'negated'"):
        laid_out(rows, factors="polarity").check()
    laid_out([{"case": case} for case in ("negated", typed) * 5], factors="case").check()


def test_a_text_that_two_models_get_is_compared_with_itself():
    factors = laid_out(series=[("a", None), ("b", None)], factors=["model", "polarity"])
    [found] = factors.comparisons(np.arange(48) + np.array([[0], [0.5]]))
    assert (factors.is_within, found.series, found.groups.n) == ([True, False], (None, None), 48)
    assert found.groups.contrasts()[0].mean[:3] == (0.5, None, None)


def test_a_factor_that_no_group_varies_is_between_and_blank_texts_are_counted():
    rows = [ROWS[0] | {"polarity": " "}, *ROWS[1:]]
    factors = laid_out(rows, factors=["polarity", "kind"], within="set", by="distance")
    whole, near, far = factors.comparisons(np.zeros((1, 48)))
    assert factors.is_within == [True, False]
    assert [(each.subset, each.groups.n, each.n_unplaced) for each in (whole, near, far)] == [
        (None, 12, 1),
        ("near", 11, 1),
        ("far", 12, 0),
    ]
