import numpy as np
import pytest
from scipy.stats import binom

from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.gdv import gdv_distances, gdv_scores
from semlake.analysis.stats.permutations import (
    against_maximum,
    permute_labels,
    probe_permutations,
)
from semlake.analysis.stats.probes import confusion, macro_f1, predict
from semlake.lake.errors import SemlakeError

OPERATOR, PARAPHRASE, CONTENT = np.indices((3, 4, 8)).reshape(3, -1)
WORDING = 4 * OPERATOR + PARAPHRASE
DESIGNS = {
    "nested": make_design(OPERATOR, {"content": CONTENT, "paraphrase": PARAPHRASE}, ["paraphrase"]),
    "crossed": make_design(OPERATOR, {"content": CONTENT}),
    "plain": make_design(OPERATOR),
}
STATISTICS = ["centroid", "logistic", "gdv"]


def keeps_counts(labellings, items):
    return (np.sort(labellings[:, items]) == np.sort(labellings[0, items])).all()


@pytest.mark.parametrize(("name", "held_out"), [("nested", ("paraphrase",)), ("crossed", ("content",)), ("plain", ())])
def test_every_labelling_trains_on_the_true_class_counts(name, held_out):
    test = probe_permutations(DESIGNS[name], 30, max_folds=3)
    assert test.held_out == held_out
    np.testing.assert_array_equal(test.labellings[0], OPERATOR)
    assert len(np.unique(test.labellings, axis=0)) > 25
    assert all(keeps_counts(test.labellings, fold.train) for fold in test.folds)


def test_a_paraphrase_keeps_one_label():
    design = DESIGNS["nested"]
    both = probe_permutations(design, 30, ["content", "paraphrase"])
    for labellings in (
        permute_labels(design, 30),
        probe_permutations(design, 30).labellings,
        both.labellings,
    ):
        assert not np.ptp(labellings.reshape(31, 12, 8), axis=2).any()


def test_items_trade_labels_within_a_crossed_group():
    design = DESIGNS["crossed"]
    for labellings in (permute_labels(design, 30), probe_permutations(design, 30, max_folds=2).labellings):
        assert all(keeps_counts(labellings, content == CONTENT) for content in range(8))


def test_the_coarsest_of_two_nested_columns_is_permuted():
    design = make_design(OPERATOR, {"book": WORDING, "author": WORDING // 2})
    test = probe_permutations(design, 30)
    assert test.held_out == ("author",)
    assert not np.ptp(test.labellings.reshape(31, 6, 16), axis=2).any()


def test_the_seed_fixes_the_labellings():
    first, again, other = (permute_labels(DESIGNS["plain"], 5, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_test_that_would_be_invalid_or_empty_is_refused():
    with pytest.raises(SemlakeError, match="must hold it out"):
        probe_permutations(DESIGNS["nested"], 9, ["content"])
    with pytest.raises(SemlakeError, match="neither lies within the other"):
        permute_labels(make_design(OPERATOR, {"a": PARAPHRASE, "b": CONTENT}, ["a", "b"]), 9)
    with pytest.raises(SemlakeError, match="taken together"):
        permute_labels(make_design([0, 1, 1, 0], {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}), 9)
    with pytest.raises(SemlakeError, match="not finite"):
        against_maximum([[0.5, np.nan]])


def without(is_dropped):
    groups = {"content": CONTENT[~is_dropped], "paraphrase": PARAPHRASE[~is_dropped]}
    return make_design(OPERATOR[~is_dropped], groups, ["paraphrase"])


def test_contents_that_favour_a_class_are_held_out_too():
    design = without((CONTENT == OPERATOR) & (PARAPHRASE > 0))
    assert probe_permutations(design, 9).held_out == ("paraphrase", "content")
    with pytest.raises(SemlakeError, match=r"'content'.*must hold it out"):
        probe_permutations(design, 9, ["paraphrase"])
    with pytest.raises(SemlakeError, match="partly confounded with 'content'"):
        permute_labels(design, 9)


def test_a_few_missing_items_leave_the_split_alone():
    assert probe_permutations(without(np.isin(range(96), [0, 43, 85])), 9).held_out == ("paraphrase",)


def test_each_layer_is_compared_with_the_permutations_best_layer():
    scores = np.array([[0.9, 0.1, 0.5, 0.2], [0.1 + 0.2, 0.3, 0.1, 0.2]])
    assert against_maximum(scores).p_values.tolist() == [1 / 4, 3 / 4]
    assert against_maximum(scores).threshold == pytest.approx(0.48)


def simulate(rng, effect, n_dims=30):
    """Three layers of noise, plus one vector for each value of `effect`."""
    return rng.normal(size=(3, 96, n_dims)) + rng.normal(size=(3, effect.max() + 1, n_dims))[:, effect]


def p_values(layers, design, statistic, n_permutations, seed):
    if statistic == "gdv":
        labellings = permute_labels(design, n_permutations, seed=seed)
        scores = [gdv_scores(gdv_distances(layer), design.label, labellings) for layer in layers]
        return against_maximum(-np.array(scores)).p_values
    test = probe_permutations(design, n_permutations, max_folds=4, seed=seed)
    predictions = [predict(layer, test.labellings, test.folds, statistic) for layer in layers]
    return against_maximum([macro_f1(confusion(test.labellings, p)) for p in predictions]).p_values


def count_significant(design, effect, statistic, n_runs, n_permutations):
    rng = np.random.default_rng(0)
    runs = (p_values(simulate(rng, effect), design, statistic, n_permutations, run) for run in range(n_runs))
    return sum(p.min() <= 0.05 for p in runs)


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("name", DESIGNS)
def test_a_planted_signal_is_found_at_its_layer(name, statistic):
    rng = np.random.default_rng(0)
    layers = simulate(rng, WORDING if name == "nested" else CONTENT)
    layers[1] += rng.normal(size=(3, 30))[OPERATOR]
    assert (p_values(layers, DESIGNS[name], statistic, 99, 0) <= 0.05).tolist() == [False, True, False]


@pytest.mark.parametrize("statistic", ["centroid", "gdv", pytest.param("logistic", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "effect"),
    [("nested", WORDING), ("nested", CONTENT), ("crossed", CONTENT), ("plain", np.arange(96))],
    ids=["wording", "content", "content-crossed", "noise-plain"],
)
@pytest.mark.parametrize(("n_runs", "n_permutations"), [(15, 19), pytest.param(400, 39, marks=pytest.mark.slow)])
def test_without_a_signal_about_5_percent_of_runs_are_significant(name, effect, statistic, n_runs, n_permutations):
    n_significant = count_significant(DESIGNS[name], effect, statistic, n_runs, n_permutations)
    print(f"{n_significant} of {n_runs} runs were significant")
    assert n_significant <= binom.ppf(0.999, n_runs, 0.05)


def test_the_simulation_catches_a_test_that_ignores_the_paraphrases():
    assert count_significant(DESIGNS["crossed"], WORDING, "centroid", 15, 19) > binom.ppf(0.999, 15, 0.05)
