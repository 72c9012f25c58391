"""Each fast statistic against its plain reference."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import semlake
from semlake.analysis.shelf import shelve
from semlake.analysis.stats import counts, neighbors
from semlake.analysis.stats.correlation import as_similarities, correlate, permutation_p_value
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.similarity import Similarity
from support import plain

seeded = settings(max_examples=25, derandomize=True, deadline=None)


def views(seed, n_words, n_views, n_missing=0):
    """Noisy similarity matrices of one geometry. The second lacks some words."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_words, 6))
    found = [plain.cosines(latent + rng.normal(size=latent.shape) + 1) for _ in range(n_views)]
    missing = rng.permutation(n_words)[:n_missing]
    found[1][missing] = found[1][:, missing] = np.nan
    return found


def assert_same_up_to_a_constant(similarity, expected, tolerance=1e-4):
    words = np.flatnonzero(similarity.has)
    difference = plain.pairs(similarity.matrix, words) - plain.pairs(expected, words)
    assert np.ptp(difference) < tolerance * np.ptp(plain.pairs(expected, words))


@seeded
@given(st.integers(0, 99), st.integers(12, 60), st.integers(0, 5))
def test_rsa_and_its_jackknife(seed, n_words, n_missing):
    a, b = views(seed, n_words, 2, n_missing)
    assert semlake.analysis.rsa(a, b) == pytest.approx(plain.rsa(a, b), abs=1e-6)
    words = plain.present(b)
    deleted = [plain.rsa(*(m[np.ix_(rest, rest)] for m in (a, b))) for rest in (words[words != word] for word in words)]
    error = np.sqrt((len(words) - 1) * np.var(deleted))
    assert np.linalg.norm(correlate(*as_similarities(a, b)).deviations) == pytest.approx(error, rel=1e-3)


def test_a_bare_r_from_half_of_two_shelved_matrices(tmp_path):
    a, b = views(0, 700, 2, n_missing=9)
    shelved = [Similarity.of(each, keep=partial(shelve, tmp_path)) for each in (a, b)]
    assert len(list(tmp_path.iterdir())) == 2
    assert correlate(*shelved, is_bare=True).value == pytest.approx(plain.rsa(a, b), abs=1e-6)
    some = np.arange(700) % 3 > 0
    expected = plain.rsa(a[np.ix_(some, some)], b[np.ix_(some, some)])
    assert correlate(*shelved, some, is_bare=True).value == pytest.approx(expected, abs=1e-6)


def test_a_geometry_that_was_put_away_gives_the_same_cosines(tmp_path):
    vectors, first = np.random.default_rng(0).normal(1, size=(600, 9)).astype(np.float32), np.arange(600) < 400
    back = Geometry(vectors).put_away(partial(shelve, tmp_path), lambda: vectors)()
    for found, centre in [(back.centered(), vectors), (back.centered_on(first), vectors[first])]:
        np.testing.assert_allclose(found.values(), plain.cosines(vectors - centre.mean(axis=0)), atol=1e-5)


@seeded
@given(
    st.integers(0, 99),
    st.integers(20, 90),
    st.integers(0, 8),
    st.sampled_from([1, 8]),
    st.sampled_from([0, 32]),
)
def test_neighbor_overlap_with_ties_and_missing_words(seed, n_words, n_missing, digits, spare):
    a, b = (matrix.round(digits) for matrix in views(seed, n_words, 2, n_missing))
    rankings = plain.ranking(a + 0 * b), plain.ranking(b)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "SPARE_NEIGHBORS", spare)
        found = neighbors.overlaps(*as_similarities(a, b), [1, 5, 10, n_words])
    assert found == pytest.approx({**{k: plain.overlap(*rankings, k) for k in (1, 5, 10)}, n_words: None})
    assert semlake.analysis.neighbor_overlap(a, b, 5) == found[5]


@pytest.mark.parametrize(("n_words", "n_missing"), [(16, 0), (40, 3), (150, 0)])
def test_the_ridge(n_words, n_missing):
    target, *predictors = views(n_words, n_words, 4, n_missing)
    is_test = np.arange(n_words) % 4 == 0
    assert semlake.analysis.ridge(target, predictors, is_test) == pytest.approx(
        plain.ridge(target, predictors, is_test), abs=1e-5
    )


@pytest.mark.parametrize("massive", [0, 1e3, 1e5])
def test_every_centring_from_one_gram_matrix_even_with_a_massive_dimension(massive):
    states = np.random.default_rng(0).normal(size=(50, 300)).astype(np.float32)
    states[:, 0] += massive
    has, training, exact = np.arange(50) != 7, np.arange(50) < 40, states.astype(np.float64)
    geometry = Geometry(states, has)
    assert_same_up_to_a_constant(geometry.centered(), plain.cosines(exact - exact[has].mean(axis=0)), 1e-3)
    on_training = plain.cosines(exact - exact[has & training].mean(axis=0))
    assert_same_up_to_a_constant(geometry.centered_on(training, upper=True), on_training)
    assert_same_up_to_a_constant(geometry.uncentered(), plain.cosines(exact))


def test_ppmi_cosines_and_svd():
    rng = np.random.default_rng(0)
    dense = rng.poisson(np.concatenate([np.full(30, 2.0), np.full(300, 0.02)]), (80, 330)).astype(float)
    dense[3] = 0
    weighted = counts.ppmi(sparse.csr_array(dense))
    np.testing.assert_allclose(weighted.toarray(), plain.ppmi(dense), atol=1e-12)
    whole = counts.row_cosines(weighted)
    assert np.flatnonzero(~whole.has).tolist() == [3]
    assert_same_up_to_a_constant(whole, plain.cosines(plain.ppmi(dense)))
    u, singular_values, _ = np.linalg.svd(plain.ppmi(dense), full_matrices=False)
    for size, reduced in zip((5, 30), counts.svd_cosines(counts.gram(weighted), (5, 30)), strict=True):
        assert_same_up_to_a_constant(reduced, plain.cosines((u * singular_values)[:, :size]), 1e-3)


def test_undefined_is_none():
    a, _ = views(0, 20, 2)
    assert semlake.analysis.rsa(a, np.full((20, 20), 0.3)) is None
    assert semlake.analysis.rsa(a[:3, :3], a[:3, :3]) is None
    assert semlake.analysis.ridge(a, [a], np.arange(20) < 2) is None
    assert not Geometry(np.full((20, 4), 0.1, np.float32)).centered().has.any()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (np.ones((4, 5)), "one shape"),
        (np.triu(np.ones((5, 5))), "not symmetric"),
        (np.diag([np.nan] * 4, 1), "NaN"),
    ],
)
def test_bad_matrices_are_refused(other, message):
    with pytest.raises(semlake.SemlakeError, match=message):
        semlake.analysis.rsa(np.eye(5), other)


def test_the_word_permutation_test_finds_a_shared_geometry_and_not_an_unrelated_one():
    assert permutation_p_value(*as_similarities(*views(0, 40, 2)), 99) == 0.01
    unrelated = [
        permutation_p_value(*as_similarities(views(s, 20, 2)[0], views(s + 500, 20, 2)[0]), 39) for s in range(200)
    ]
    assert np.mean(np.array(unrelated) <= 0.05) < 0.09
