"""Layers that a few dimensions dominate, and the setting that evens them out."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import semlake
from semlake.analysis.report.render import findings
from semlake.analysis.report.rows import Source
from semlake.analysis.stats.correlation import as_similarities
from semlake.analysis.stats.regression import HeldOutRidge
from semlake.analysis.stats.spread import MOST_ITEMS, spread, standardized
from support.models import WORDS
from support.studies import Commands


def centred_cosines(vectors):
    return 1 - pdist(vectors - vectors.mean(axis=0), "cosine")


def test_the_spread_agrees_with_scipy_and_a_sample_stands_for_many_items():
    vectors = np.random.default_rng(0).normal(5, 1, (1500, 40)) * np.r_[9, 7, 5, np.ones(37)]
    for items, tolerance in ((vectors[:60], 1e-5), (vectors, 0.02)):
        variances = np.sort(items.var(axis=0))
        r = stats.pearsonr(centred_cosines(items), centred_cosines(stats.zscore(items))).statistic
        found = spread(items.astype(np.float32))
        assert found.n_items == min(len(items), MOST_ITEMS)
        assert found[1:3] == pytest.approx((variances[-3:].sum() / variances.sum(), r), abs=tolerance)


def test_constant_dimensions_and_items_without_a_state_are_passed_over():
    vectors = np.array([[1, 0.1], [np.nan, np.nan], [3, 0.1]], np.float32)
    np.testing.assert_array_equal(standardized(vectors), [[-1, 0], [np.nan, np.nan], [1, 0]])
    assert spread(np.full((9, 4), 0.1, np.float32)).reason == "every item has the same state"


def test_dominated_layers_enter_no_mean_until_they_are_standardized(tmp_path):
    rng, run = np.random.default_rng(0), Commands(tmp_path / "lake")
    meaning = rng.normal(size=(24, 30))
    states = meaning[:, None] + rng.normal(0, 0.3, (24, 3, 30))
    rogue = states * np.r_[40, np.ones(29)]
    (vectors := tmp_path / "v.vec").write_text(
        "24 30\n" + "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, meaning, strict=True))
    )
    for strategy, own in (("meaning", np.stack([states[:, 0], states[:, 1], rogue[:, 2]], 1)), ("isolated", rogue)):
        np.savez(path := tmp_path / f"{strategy}.npz", words=np.array(WORDS), states=own)
        run("import", "activations", path, "--study", "s", "--model", "m", "--strategy", strategy)
    run("import", "vectors", vectors, "--study", "s", "--name", "v")
    run("analyze", "s")

    lake, by_layer = semlake.Lake(run.lake), "select r from rsa where strategy = 'meaning' order by layer"
    dominated = "select strategy, layer from layer_spread where is_dominated order by all"
    assert run.rows(dominated) == [("isolated", 1), ("isolated", 2), ("meaning", 2)]
    [(first,), (second,)] = run.rows(by_layer)
    assert second < first - 0.3
    assert run.rows("select r, best_layers from rsa_means order by strategy") == [(None, []), (first, [1])]
    told = findings(Source(lake.sql, "s"))
    assert any("dominate layer 2 of m (meaning)" in each for each in told.sentences)
    assert any("every layer" in why and "standardize" in why for _, why in told.withheld)
    assert "a few dimensions dominate" in [
        each.get_text() for each in lake.figure("s", "rsa-by-layer").legends[0].texts
    ]

    (config := tmp_path / "even.toml").write_text("[analysis]\nstandardize = true")
    run("analyze", "s", "--config", config)
    plain = centred_cosines(stats.zscore(rogue[:, 2]))
    assert run.rows(dominated) == []
    assert run.rows(by_layer)[1][0] == pytest.approx(stats.pearsonr(plain, 1 - pdist(meaning, "cosine"))[0], abs=1e-5)
    matrix = lake.similarity("s", "m", "meaning", layer=2).loc[list(WORDS), list(WORDS)]
    np.testing.assert_allclose(squareform(matrix, checks=False), plain, atol=1e-5)
    in_sql = run.value(f"select similarity('s', 'm', 'meaning', 2, '{WORDS[0]}', '{WORDS[1]}')")
    assert in_sql == pytest.approx(plain[0], abs=1e-5)


def test_the_interval_of_a_ridges_gain_is_a_plain_jackknife_over_the_test_words():
    rng, is_test = np.random.default_rng(0), np.arange(40) % 3 == 0
    first, second, noise = (squareform(centred_cosines(each)) for each in rng.normal(size=(3, 40, 4)))
    target, model = first + second + noise, HeldOutRidge(np.ones(40, bool), is_test, [1e-9])
    y, *xs = map(model.pairs, as_similarities(target, first, second))
    [found] = model.gains([model.fit(y, xs)], model.fit(y, xs[:1]))

    def r2(predictors, words):
        def pairs(mask):
            return np.array([squareform(each[mask][:, mask]) for each in (1 - np.eye(40), *predictors, target)]).T

        weights, test = np.linalg.lstsq(pairs(~is_test)[:, :-1], pairs(~is_test)[:, -1])[0], pairs(words)
        return 1 - np.mean((test[:, -1] - test[:, :-1] @ weights) ** 2) / test[:, -1].var()

    masks = [is_test, *(is_test & (np.arange(40) != word) for word in np.flatnonzero(is_test))]
    value, *without = (r2([first, second], words) - r2([first], words) for words in masks)
    assert (found.value, np.linalg.norm(found.deviations)) == pytest.approx((value, np.std(without) * 13**0.5), 1e-4)
