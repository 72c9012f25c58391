"""Which texts a result rests on, and seeded simulations of repeated texts and of senses."""

import numpy as np
import pytest

from semlake.analysis.inputs.labels import Labels, ProbeSettings
from semlake.analysis.inputs.samples import Shown
from semlake.analysis.stats.permutations import against_maximum
from semlake.analysis.stats.probes import confusion, f1_estimate, macro_f1, predict
from semlake.analysis.stats.repeats import distinct, merged
from semlake.analysis.stats.within import is_nested, mean_estimate, mean_scores

PROBES = ProbeSettings(label="y", permutations=99)
WORDS, SENSES = np.arange(80) // 20, np.arange(80) // 10


def whole(labels, texts, targets=None):
    return Labels({"y": labels}, Shown(texts, texts, targets)).probe_bases(PROBES)[None]


def scored(basis, states):
    scores, estimates = [], []
    for plan in basis.plans:
        folds, labellings, groupings = plan.splits["stratified"]
        predictions = predict(states[plan.kept], labellings, folds)
        scores.append(macro_f1(confusion(labellings, predictions)))
        estimates.append(f1_estimate(labellings[0], predictions[0], groupings))
    return mean_scores(scores), mean_estimate(estimates)


def test_copies_keep_their_commonest_class_or_their_mean():
    assert [*merged(dict(enumerate("xyyxyx")), "aaabbc").values()] == ["y", "x"]
    assert [*merged(dict(enumerate([1.0, 2.0, 7.0])), "aab", is_continuous=True).values()] == [1.5, 7.0]


@pytest.mark.parametrize(
    ("labels", "n_kept"),
    [("xxxxyyyy", 4), ("xyxyxyxy", 8), ("aabbccdd", 8)],
    ids=["of the text", "of the instruction", "the text itself"],
)
def test_a_text_with_several_instructions_counts_once_if_the_label_is_its_own(labels, n_kept):
    assert len(distinct(dict(enumerate(labels)), range(8), "aabbccdd")) == n_kept


def test_texts_that_differ_only_in_a_hidden_instruction_give_a_reason():
    basis = whole([*"xyxyxyxy"], "aabbccdd")
    assert not basis.plans
    assert "No text is left" in basis.reason


@pytest.mark.parametrize(
    ("classes", "words", "expected"),
    [
        ("abcd", "wwxx", True),
        ("abac", "wwxx", True),
        ("ababcdcd", "wwWWxxXX", True),
        ("abab", "wwxx", False),
        ("abab", "wwww", False),
        ("aabb", "wxyz", False),
        ("aabb", "wwxx", False),
        ("ababc", "wwxxy", False),
    ],
)
def test_which_labels_are_nested_in_the_word(classes, words, expected):
    assert is_nested(classes, words) == expected


def test_layer_0_does_not_win_by_the_word():
    rng = np.random.default_rng(0)
    first = 5 * rng.normal(size=(4, 16))[WORDS] + rng.normal(size=(80, 16))
    later = rng.normal(size=(80, 16)) + 1.5 * (SENSES % 2)[:, None] * np.eye(16)[:3].sum(axis=0)
    pooled, within = whole(SENSES, range(80)), whole(SENSES, range(80), [f"w{word}" for word in WORDS])
    assert scored(pooled, first)[0][0] > scored(pooled, later)[0][0]
    p_first, p_later = against_maximum([scored(within, each)[0] for each in (first, later)]).p_values
    assert p_first > 0.05
    assert p_later == 0.01


@pytest.mark.slow
@pytest.mark.parametrize("design", ["senses", "copies"])
def test_a_null_is_significant_in_one_of_twenty(design):
    rng, n_runs, n_significant = np.random.default_rng(0), 400, 0
    units = WORDS if design == "senses" else np.arange(80) // 2
    basis = whole(SENSES, range(80), [f"w{word}" for word in WORDS]) if design == "senses" else whole(WORDS % 2, units)
    for _ in range(n_runs):
        states = 5 * rng.normal(size=(40, 8))[units] + (design == "senses") * rng.normal(size=(80, 8))
        n_significant += against_maximum([scored(basis, states)[0]]).p_values[0] <= 0.05
    assert 0.02 <= n_significant / n_runs <= 0.08
