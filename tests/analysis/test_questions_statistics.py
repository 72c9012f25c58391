from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from semlake import SemlakeError, analysis
from semlake.analysis.inputs.behavior import Series
from semlake.analysis.stats.agreement import correlate_answers
from semlake.analysis.stats.continuous import PENALTIES, cross_validated_r2
from semlake.analysis.stats.correlation import spearman
from semlake.analysis.stats.divergence import divergence_test
from semlake.analysis.steps.paraphrases import Paraphrases
from support import plain

N_CUES, N_RESPONSES = 12, 10


@pytest.mark.parametrize("n_features", [5, 90])
def test_the_continuous_probe_equals_scikit_learn(n_features):
    rng, folds = np.random.default_rng(0), np.arange(50) % 5
    features = rng.normal(size=(50, n_features)) * rng.uniform(1, 9, n_features)
    labellings = np.stack([features[:, :3].sum(axis=1), np.zeros(50)]) + rng.normal(size=(2, 50))
    model = make_pipeline(StandardScaler(), RidgeCV(PENALTIES * n_features))
    expected = [r2_score(y, cross_val_predict(model, features, y, cv=PredefinedSplit(folds))) for y in labellings]
    assert cross_validated_r2(features, labellings, folds) == pytest.approx(expected)


def two_groups(rng, *, habits=0.0, seen=N_CUES, shift=0.0):
    """20 participants, who see `seen` cues, and 30 others. `habits` is how much each favours some responses."""
    is_first = np.arange(50) < 20
    logits = rng.normal(size=(N_CUES, N_RESPONSES)) + habits * rng.normal(size=(50, 1, N_RESPONSES))
    logits[is_first] += shift * rng.normal(size=(N_CUES, N_RESPONSES))
    responses = np.argsort(-logits - rng.gumbel(size=logits.shape))[..., :3]
    has = ~is_first[:, None] | (rng.random((50, N_CUES)).argsort() < seen)
    units, cues, _ = np.nonzero(np.broadcast_to(has[..., None], responses.shape))
    return units, cues, responses[has].ravel(), is_first


def test_the_divergence_equals_scipys():
    units, cues, responses, is_first = two_groups(np.random.default_rng(0), shift=1)
    counts = np.zeros((2, N_CUES, N_RESPONSES))
    np.add.at(counts, (is_first[units].astype(int), cues, responses), 1)
    expected = np.mean(jensenshannon(*counts, base=2, axis=1) ** 2)
    assert divergence_test(units, cues, responses, is_first, 199) == pytest.approx((expected, 1 / 200))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param({"habits": 1.5}, marks=pytest.mark.slow),
        {"habits": 1.5, "seen": 4},
    ],
)
def test_equal_groups_differ_in_one_study_of_twenty(options):
    rng = np.random.default_rng(0)
    share = np.mean([divergence_test(*two_groups(rng, **options), 99, seed)[1] <= 0.05 for seed in range(1000)])
    print(options, share)
    assert 0.03 <= share <= 0.07


def test_the_interval_of_rho_covers():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        x, y = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 30).T
        _, low, high = spearman(x, y, np.arange(30)[:, None])
        covered.append(low < 6 / np.pi * np.arcsin(0.25) < high)
    assert 0.9 <= np.mean(covered) <= 0.99


def test_labelled_arguments_are_matched_by_label():
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(20)]
    x = pd.DataFrame(rng.normal(size=(20, 6)), words)
    y = x + rng.normal(size=x.shape)
    a, b = (pd.DataFrame(plain.cosines(each), words, words) for each in (x, y))
    some, labels = list(rng.permutation(words[:15])), pd.Series(["p", "q"] * 10, words)
    assert analysis.rsa(a, b.loc[some, some[::-1]]) == pytest.approx(
        plain.rsa(a.values[:15, :15], b.values[:15, :15]), abs=1e-6
    )
    assert analysis.neighbor_overlap(a, b.iloc[::-1, ::-1], 3) == analysis.neighbor_overlap(a.values, b.values, 3)
    assert analysis.gdv(x, labels[::-1]) == analysis.gdv(x.values, labels.tolist())
    assert analysis.probe(x, labels[::-1]) == analysis.probe(x.values, labels.tolist())
    assert analysis.cka(x, y[::-1]) == analysis.cka(x.values, y.values)
    with pytest.raises(SemlakeError, match="no label in common"):
        analysis.rsa(a, pd.DataFrame(b.values))


def test_cka_equals_the_unbiased_formula():
    def hsic(x, y):
        a, b, n = x @ x.T, y @ y.T, len(x)
        a, b = a - np.diag(np.diag(a)), b - np.diag(np.diag(b))
        return np.trace(a @ b) + a.sum() * b.sum() / (n - 1) / (n - 2) - 2 * (a @ b).sum() / (n - 2)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 8)) + 3
    y = x[:, :5] + rng.normal(size=(30, 5))
    assert analysis.cka(x, y) == pytest.approx(hsic(x, y) / (hsic(x, x) * hsic(y, y)) ** 0.5)


def test_agreement_between_wordings_equals_a_plain_jackknife_over_words():
    rng = np.random.default_rng(0)
    words = rng.random((40, 12)).argsort()[:, :2]
    one, other = rng.normal(size=(2, 40)) + rng.normal(size=40)
    one[3] = np.nan
    plain = [
        np.corrcoef(one[kept], other[kept])[0, 1]
        for kept in (np.isfinite(one) & (words != word).all(axis=1) for word in range(-1, 12))
    ]
    found = correlate_answers(one, other, words)
    assert found.value == pytest.approx(plain[0])
    assert np.linalg.norm(found.deviations) == pytest.approx(np.std(plain[1:]) * np.sqrt(11))
    assert correlate_answers(np.ones(40), other, words).value is None


def test_wordings_agree_by_their_choices_and_not_by_a_favourite_option():
    rng, db = np.random.default_rng(0), duckdb.connect()
    who = "model text default 'm', paradigm text, condition text"
    db.execute(f"create table judgments ({who}, cue text, other text, item text, rating double)")
    db.execute(f"create table item_choices ({who}, item text, option text, probability double)")
    db.execute(f"create table triplet_choices ({who}, word1 text, word2 text, word3 text, odd text)")
    yes, odd = rng.uniform(0.8, 1, (2, 12)), rng.integers(3, size=(2, 12))
    for side, item in np.ndindex(2, 12):
        for option, share in (("yes", yes[side, item]), ("no", 1 - yes[side, item])):
            db.execute("insert into item_choices values ('m', 'qa', ?, ?, ?, ?)", [side, item, option, share])
        words = [f"w{item + step}" for step in range(3)]
        shown = [*(words[::-1] if side else words), words[odd[side, item]]]
        db.execute("insert into triplet_choices values ('m', 'odd', ?, ?, ?, ?, ?)", [side, *shown])
    tables = SimpleNamespace(every={}, sql=lambda query, values: db.sql(query, params=values))
    step = SimpleNamespace(read=lambda _: tables)
    qa, triplets, none = (
        next(Paraphrases._pairs(step, [Series("m", name, side) for side in "01"])) for name in ("qa", "odd", "x")
    )
    assert (qa.value, qa.n_words) == (pytest.approx(np.corrcoef(yes)[0, 1]), 12)
    assert (triplets.value, triplets.n_words) == (pytest.approx((np.mean(odd[0] == odd[1]) - 1 / 3) * 1.5), 14)
    assert none.value is None
