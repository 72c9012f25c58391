import numpy as np
import pytest

from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.splits import make_folds
from semlake.lake.errors import SemlakeError

OPERATOR, PARAPHRASE, CONTENT = np.indices((3, 4, 8)).reshape(3, -1)
DESIGN = make_design(OPERATOR, {"paraphrase": PARAPHRASE, "content": CONTENT}, ["paraphrase"])


@pytest.mark.parametrize(
    ("held_out", "max_folds", "n_folds"),
    [
        ([], 20, 5),
        (["content"], 20, 8),
        (["paraphrase"], 20, 4),
        (["content", "paraphrase"], 20, 32),
        (["content"], 3, 3),
        (["content", "paraphrase"], 3, 9),
    ],
)
def test_each_item_is_tested_once_and_shares_no_held_out_group(held_out, max_folds, n_folds):
    folds = make_folds(DESIGN, held_out, max_folds=max_folds)
    groups = {"content": CONTENT, "paraphrase": 4 * OPERATOR + PARAPHRASE}
    assert len(folds) == n_folds
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(96))
    for train, test in folds:
        is_usable = ~np.isin(np.arange(96), test)
        for name in held_out:
            is_usable &= ~np.isin(groups[name], groups[name][test])
        assert train.tolist() == np.flatnonzero(is_usable).tolist()
        assert np.ptp(np.bincount(OPERATOR[train])) <= (0 if held_out else 1)


def test_the_stratified_split_tests_each_text_once_with_the_classes_in_proportion_and_follows_its_seed():
    tests, again, other = ([fold.test.tolist() for fold in make_folds(DESIGN, seed=seed)] for seed in (3, 3, 4))
    assert tests == again != other
    assert sorted(text for test in tests for text in test) == list(range(96))
    share = np.bincount(OPERATOR) / 5
    assert len(tests) == 5 and all(np.abs(np.bincount(OPERATOR[test]) - share).max() < 1 for test in tests)
    # Unshuffled, a fold would hold whole runs of neighbouring texts.
    assert max(np.mean(np.diff(test) == 1) for test in tests) < 0.5


def test_a_small_class_lowers_the_number_of_folds():
    assert len(make_folds(make_design(list("aaaaaabbb")))) == 3


def test_groups_of_one_class_each_are_nested_without_being_named():
    design = make_design(OPERATOR, {"author": 4 * OPERATOR + PARAPHRASE, "content": CONTENT})
    assert design.nested == {"author"}
    assert [np.bincount(OPERATOR[fold.test]).tolist() for fold in make_folds(design, ["author"])] == [[8, 8, 8]] * 4


def test_bundling_keeps_a_rare_class_in_training():
    labels = [*"ab" * 300, "rare", "rare"]
    sources = [f"{source:03}" for source in [*np.repeat(range(300), 2), 0, 5]]
    folds = make_folds(make_design(labels, {"source": sources}), ["source"], max_folds=5)
    assert all("rare" in np.array(labels)[fold.train] for fold in folds)


@pytest.mark.parametrize(
    ("labels", "groups", "nested", "message"),
    [
        ("aaaa", "xyxy", [], "'tone' has only one class, 'a'"),
        ("aabb", "xxyy", [], "'tone' is confounded with 'source'.*class 'a' has source = 'x'"),
        ("aabbcc", "xyxyzz", [], "confounded.*class 'c' has source = 'z'"),
        ("aabbccdd", "xxxxyyyy", [], "confounded.*class 'a' has source = 'x'"),
        ("aabb", "xyxx", ["source"], "confounded.*class 'b' has source = 'x'"),
        ("aabb", "xyxx", [], "Class 'b' of 'tone' is missing from the training fold.*source = 'x'"),
        ("aabb", "xyx", [], r"'source' has shape \(3,\)"),
        ("aabb", ["x", None, "y", np.nan], [], "'source' has no value for 2"),
        ("aabb", "xyxy", ["sauce"], "'sauce' is not a group column"),
    ],
)
def test_a_bad_design_is_named(labels, groups, nested, message):
    with pytest.raises(SemlakeError, match=message):
        make_folds(make_design(list(labels), {"source": list(groups)}, nested, name="tone"), ["source"])


def test_a_class_of_one_item_cannot_be_stratified():
    with pytest.raises(SemlakeError, match=r"Class 'b'.*missing from a training fold"):
        make_folds(make_design(list("aaab")))


def test_words_that_look_missing_are_classes():
    assert make_design(["nan", "None", "NA"]).label.values == ["NA", "None", "nan"]
