"""Each control against a plain reference, and under its null and a planted effect.

$SEMLAKE_SIMULATIONS sets how many studies are simulated. With `-s`, each rate is printed.
"""

import itertools
import os

import numpy as np
import pytest
from scipy import optimize, special, stats

from semlake.analysis import cka, neighbor_overlap
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.choices import N_FOLDS, ChoiceModel, Choices, held_out_habits
from semlake.analysis.stats.cka import alignment_scores, kernel, mutual_neighbors, nearest_by_cosine
from semlake.analysis.stats.correlation import correlate, correlate_given
from semlake.analysis.stats.counts import runs_needed, spearman_brown
from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.gdv import gdv_distances, gdv_estimate
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.permutations import against_maximum, permute_labels, standardized
from semlake.analysis.stats.probes import f1_estimate, predict
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.stats.splits import groupings, make_folds
from semlake.analysis.stats.text_features import centered_stability, stability

N = int(os.environ.get("SEMLAKE_SIMULATIONS", 100))


def simulate(study, n=N):
    return [study(np.random.default_rng(seed)) for seed in range(n)]


def assert_rate(name, outcomes, low, high):
    """The true rate lies between `low` and `high`, as far as this many studies can tell."""
    n, count = len(outcomes), sum(outcomes)
    print(f"\n{name}: {count / n:.1%} of {n}")
    assert stats.binom.ppf(0.001, n, low) <= count <= stats.binom.ppf(0.999, n, high), name


def assert_covers(name, estimates, truth=None):
    truth = np.mean([each.value for each in estimates]) if truth is None else truth
    limits = [each.interval("x", np.inf) for each in estimates]
    assert_rate(name, [each["x_low"] <= truth <= each["x_high"] for each in limits], 0.92, 0.98)


def cosines(points):
    return Geometry(points.astype(np.float32)).centered()


def pairs(similarity):
    return similarity.matrix[np.triu_indices(len(similarity.has), 1)].astype(float)


def test_partial_r_is_the_correlation_of_residuals():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(30, 4))
    a, b, *controls = (cosines(shared + rng.normal(size=shared.shape)) for _ in range(4))

    def plain(kept):
        x, y, *zs = (pairs(each.within(kept)) for each in (a, b, *controls))
        design = np.column_stack([np.ones(len(x)), *zs])
        left = [each - design @ np.linalg.lstsq(design, each)[0] for each in (x, y)]
        return np.corrcoef(x, x - left[0])[0, 1], np.corrcoef(*left)[0, 1]

    without_each = np.array([plain(np.arange(30) != word) for word in range(30)])
    for place, found in enumerate(correlate_given(a, b, controls)):
        assert found.value == pytest.approx(plain(np.ones(30, bool))[place], abs=1e-5)
        assert np.linalg.norm(found.deviations) == pytest.approx(without_each[:, place].std() * 29**0.5, rel=1e-3)
    assert correlate_given(a, b, controls[:1])[0].value == pytest.approx(correlate(a, controls[0]).value, abs=1e-6)


def test_a_control_that_is_the_layer_leaves_nothing_and_a_repeated_one_changes_nothing():
    a, b, c = (cosines(np.random.default_rng(seed).normal(size=(20, 5))) for seed in range(3))
    assert correlate_given(a, b, [a])[1].value is None
    assert correlate_given(a, b, [c, c])[1].value == pytest.approx(correlate_given(a, b, [c])[1].value)


def category_study(rng, shared):
    classes, own = rng.integers(8, size=64), shared * rng.normal(size=(64, 8))
    a, b = (cosines(np.hstack([3 * np.eye(8)[classes], own]) + rng.normal(size=(64, 16))) for _ in range(2))
    return a, b, [Similarity.of(classes[:, None] == classes, np.ones(64, bool))]


def test_the_intervals_of_the_controls_cover():
    own, partial = zip(*simulate(lambda rng: correlate_given(*category_study(rng, 0.8))), strict=True)
    assert_covers("control_r covered", own)
    assert_covers("partial_r covered", partial)


def test_states_that_hold_only_category_leave_behaviour_nothing():
    def study(rng):
        a, b, controls = category_study(rng, 0)
        return [each.interval("r")["r_low"] > 0 for each in (correlate(a, b), correlate_given(a, b, controls)[1])]

    plain, is_found = zip(*simulate(study), strict=True)
    assert np.mean(plain) > 0.95
    assert_rate("partial r found in category alone", is_found, 0, 0.05)


def test_the_set_of_best_layers_keeps_all_that_tie_and_drops_a_worse_one():
    def study(rng):
        words = rng.normal(size=(48, 6))
        behaviour = cosines(words + rng.normal(size=words.shape))
        curve = [
            correlate(cosines(words + noise * rng.normal(size=words.shape)), behaviour) for noise in [0.7] * 6 + [6]
        ]
        return jackknife.among_the_best(curve), jackknife.combine([curve[0], curve[6]], [1, -1])

    sets, differences = zip(*simulate(study), strict=True)
    assert_rate("all tied layers kept", [all(each[:6]) for each in sets], 0.93, 1)
    assert np.mean([each[6] for each in sets]) < 0.1
    assert_covers("trained less untrained covered", differences)


def test_spearman_brown_asks_for_the_runs_that_reach_the_reliability():
    n = runs_needed(0.09, 1, 0.5)
    assert spearman_brown(0.09, n - 1) < 0.5 <= spearman_brown(0.09, n)


def test_a_word_that_is_like_no_other_has_no_neighbours():
    rng = np.random.default_rng(0)
    a, b = (np.corrcoef(rng.normal(size=(20, 8))) for _ in range(2))
    b[:, 7] = b[7] = 0
    kept = np.ix_(*[np.arange(20) != 7] * 2)
    assert neighbor_overlap(a, b, 5) == neighbor_overlap(a[kept], b[kept], 5)


def choice_study(rng, weight, n_words=30, n_trials=180, width=6):
    """A subject with favourite words and places, whose second pick is often the next in the list."""
    similarity, likes = cosines(rng.normal(size=(n_words, 6))).matrix, rng.normal(size=n_words)
    cues = np.arange(n_trials) % n_words
    lists = (cues[:, None] + 1 + rng.random((n_trials, n_words - 1)).argsort(axis=1)[:, :width]) % n_words
    logits = likes[lists] - np.arange(width) / 4 + weight * similarity[cues[:, None], lists]
    first = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    left = np.where(np.arange(width) == first[:, None], -1, lists)
    later = np.where(left < 0, -np.inf, logits + 2 * (np.arange(width) == first[:, None] + 1))
    picked = np.concatenate([first, (later + rng.gumbel(size=logits.shape)).argmax(axis=1)])
    options, about = np.vstack([lists, left]), np.tile(cues, 2)[:, None]
    previous = np.concatenate([np.full(n_trials, -1), first])
    both = np.stack(np.broadcast_arrays(about, options.clip(min=0)))
    return Choices(options, both, picked, previous, about, about[:, 0] % N_FOLDS), similarity


def test_the_choice_model_equals_a_plain_fit():
    choices, similarity = choice_study(np.random.default_rng(0), 2, n_words=10, n_trials=50, width=4)
    values = similarity[tuple(choices.pairs)]
    values = values / values[choices.options >= 0].std()

    def log_likelihoods(logits):
        logits = special.log_softmax(np.where(choices.options < 0, -np.inf, logits), axis=1)
        return logits[np.arange(100), choices.picked]

    def habits(weights):
        is_next = (np.arange(4) == choices.previous[:, None] + 1) & (choices.previous[:, None] >= 0)
        return weights[choices.options] + weights[10:14] + weights[14] * is_next

    def fit(logits, n_weights, used):
        return optimize.minimize(lambda w: w @ w / 2 - log_likelihoods(logits(w))[used].sum(), np.zeros(n_weights)).x

    alone, gains = np.empty((100, 4)), np.empty(100)
    for is_held in (choices.folds == fold for fold in range(N_FOLDS)):
        alone[is_held] = habits(fit(habits, 15, ~is_held))[is_held]
    for is_held in (choices.folds == fold for fold in range(N_FOLDS)):
        weight = fit(lambda w: alone + w * values, 1, ~is_held)
        gains[is_held] = (log_likelihoods(alone + weight * values) - log_likelihoods(alone))[is_held]
    np.testing.assert_allclose(
        held_out_habits(choices, 10)[np.arange(100), choices.picked], log_likelihoods(alone), atol=5e-3
    )
    found = ChoiceModel(choices, np.ones(10, bool), 0).fit(similarity)
    assert (found.gain.value, found.first_gain) == pytest.approx((gains.mean(), gains[:50].mean()), abs=2e-3)


@pytest.mark.slow
def test_the_choice_model_finds_a_signal_behind_habits_and_none_in_habits_alone():
    def study(rng, weight):
        choices, similarity = choice_study(rng, weight)
        model = ChoiceModel(choices, np.ones(30, bool), 99, seed=int(rng.integers(1 << 30)))
        fits = [model.fit(each) for each in (similarity, cosines(rng.normal(size=(30, 6))).matrix)]
        return fits[0].gain, against_maximum(
            standardized(np.array([fit.scores for fit in fits]))
        ).p_values.min() <= 0.05

    assert_rate(
        "choice gain found in habits alone", [found for _, found in simulate(lambda rng: study(rng, 0))], 0.03, 0.05
    )
    gains, is_found = zip(*simulate(lambda rng: study(rng, 2)), strict=True)
    assert np.mean(is_found) > 0.95
    assert_covers("choice gain covered", gains)


def test_the_alignment_of_layers_equals_cka_and_plain_neighbours():
    from sklearn.neighbors import NearestNeighbors

    rng = np.random.default_rng(0)
    shared = rng.normal(size=(40, 10))
    layers = [shared + 5 + rng.normal(size=shared.shape) for _ in range(3)]
    kernels = np.array([kernel(each @ each.T) for each in layers])
    scores = alignment_scores(kernels, kernels, 1, seed=3)
    order = np.random.default_rng(3).permutation(40)
    for one, other in itertools.product(range(3), repeat=2):
        assert scores[one, other] == pytest.approx(
            [cka(layers[one], layers[other]), cka(layers[one], layers[other][order])]
        )
    plain = [
        NearestNeighbors(n_neighbors=10, metric="cosine").fit(each - each.mean(0)).kneighbors()[1] for each in layers
    ]
    shared_fraction = np.mean([len({*a} & {*b}) / 10 for a, b in zip(*plain[:2], strict=True)])
    assert mutual_neighbors(*(nearest_by_cosine(each @ each.T, 10) for each in layers[:2])) == pytest.approx(
        shared_fraction
    )


def test_the_cka_of_shuffled_words_is_about_0():
    def study(rng):
        layers = rng.normal(size=(24, 200)) + rng.normal(size=(3, 24, 200))
        sides = (layers, layers[:, rng.permutation(24)])
        kernels = (np.array([kernel(each @ each.T) for each in side]) for side in sides)
        scores = alignment_scores(*kernels, 39, seed=int(rng.integers(1 << 30))).reshape(9, -1)
        return scores[:, 0].mean(), against_maximum(scores).p_values.min() <= 0.05

    values, is_found = zip(*simulate(study), strict=True)
    assert abs(np.mean(values)) < 0.02
    assert_rate("alignment found in shuffled words", is_found, 0.05, 0.05)


def operator_design():
    operator, paraphrase, content = np.array(list(itertools.product(range(3), range(6), range(8)))).T
    return make_design(operator, {"content": content, "paraphrase": paraphrase}, ["paraphrase"], name="operator")


def operator_states(rng, design, strength, width=24):
    """Each wording and each content has an effect of its own. The operators' effects are fixed."""
    groups = [0.5 * rng.normal(size=(len(each.values), width))[each.codes] for each in design.groups.values()]
    return strength * np.eye(width)[design.label.codes] + sum(groups) + rng.normal(size=(144, width))


def test_the_intervals_of_f1_and_the_gdv_cover():
    design = operator_design()
    folds, groups = make_folds(design, ["paraphrase"]), groupings(design, ["paraphrase"])
    crossed = make_design(design.label.codes, {"text": np.arange(144) % 48 // 4}, name="style")

    def study(rng):
        codes = design.label.codes
        f1 = f1_estimate(codes, predict(operator_states(rng, design, 1.5), codes, folds), groups)
        return f1, gdv_estimate(
            gdv_distances(operator_states(rng, crossed, 1.5)), crossed.label, groupings(crossed, ())
        )

    f1s, gdvs = zip(*simulate(study), strict=True)
    assert_covers("F1 covered", f1s)
    assert_covers("GDV covered", gdvs)


def test_stability_is_set_against_permuted_labels_once_contents_are_taken_out():
    design = operator_design()
    contents, labellings = design.groups["content"].codes, permute_labels(design, 39)
    points = operator_states(np.random.default_rng(0), design, 3) + 10
    centred = points - np.array([points[contents == each].mean(axis=0) for each in contents])
    found = centered_stability(points, labellings, contents)
    assert found[0] == pytest.approx(list(stability(centred, design.label.codes, contents).values()))
    assert min(stability(points, labellings[1], contents).values()) > 0.95
    assert against_maximum(found.T).p_values.min() <= 0.05

    def study(rng):
        permuted = permute_labels(design, 39, seed=int(rng.integers(1 << 30)))
        return (
            against_maximum(centered_stability(operator_states(rng, design, 0), permuted, contents).T).p_values.min()
            <= 0.05
        )

    assert_rate("stability found in wording alone", simulate(study), 0.05, 0.05)
