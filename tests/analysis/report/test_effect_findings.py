"""The findings on effects, from made-up measures through the real step."""

import numpy as np
import pytest

from semlake.analysis.report.finding import name_withheld, tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics.effects import TOPIC
from support.worlds.effects import add_effect


def told(tables, *values, **settings):
    add_effect(tables, *values, **settings)
    found = tell(Source(tables.sql, tables.study), *TOPIC.findings)
    return found.sentences + name_withheld(found.withheld)


def noise(*shape):
    """Every contrast of it is zero."""
    half = np.random.default_rng(0).normal(0, 0.1, (*shape[:-1], shape[-1] // 2, 2, 2))
    return np.concatenate([half, -half], axis=-3)


NEGATED, BOTH = np.array([[0, 0], [1, 1]]), np.array([[0, 0], [0, 1]])


def test_a_main_effect_has_its_model_and_direction_and_the_rest_is_not_claimed(tables):
    claim, distance, interaction = told(tables, noise(12) - 2 * NEGATED)
    assert claim.startswith(
        "For gpt, the rating is 2.00 lower on average when polarity is “negated” than when it is “plain” "
        "(95% interval 1.9"
    )
    assert claim.endswith("; corrected p = 0.001).")
    assert distance.startswith("For gpt, the contrast far - near in the rating is not clear: it is 0.0")
    assert "the interaction (negated - plain) x (far - near) in the rating is not clear" in interaction


def test_models_share_a_sentence_only_if_their_effects_agree(tables):
    y = noise(3, 12) + np.array([1, 2, -1])[:, None, None, None] * NEGATED
    first, second, third, _ = told(tables, y, models="abc")
    assert first.startswith("For a and b, the rating is 1.00 to 2.00 higher")
    assert second.startswith("For c, the rating is 1.00 lower")
    assert third.startswith("For a, b and c, the contrast far - near")


def test_an_interaction_comes_first_and_says_which_difference_is_larger(tables):
    assert (
        "the effect of polarity on the rating depends on distance: “negated” less “plain” is 3.00 higher with “far” "
        "than with “near” ("
    ) in told(tables, noise(12) + 3 * BOTH + 9 * NEGATED)[0]


def test_the_model_as_a_third_factor(tables):
    y = noise(2, 12) + np.array([0, 1])[:, None, None, None] * (2 * BOTH - NEGATED - NEGATED.T + 0.5)
    sentences = " ".join(told(tables, y, models="ab", factors=["polarity", "distance", "model"]))
    assert "depends on model: (negated - plain) x (far - near) is 2.00 higher with “b” than with “a” (" in sentences
    assert "For " not in sentences


@pytest.mark.parametrize(
    ("n", "settings", "cause"),
    [
        (6, {}, "with 6 groups, the test has too few to show any effect among 3 contrasts"),
        (4, {"within": None}, "a cell has only 4 independent values, and the test needs 5"),
    ],
)
def test_too_few_groups_claim_nothing_however_large_the_effect(tables, n, settings, cause):
    sentences = told(tables, noise(n) + 100 * NEGATED, **settings)
    assert sentences == [f"No finding rests on the effect “e” for gpt: {cause}."]


def test_six_groups_are_enough_for_one_contrast(tables):
    assert "1.00 higher when polarity is “negated”" in told(tables, noise(6) + NEGATED, factors="polarity")[0]


def test_a_contrast_that_is_significant_only_alone_is_not_claimed(tables):
    scores = np.array([3, 3, 3, 2, 2, 2, 2, 1, -1, -2])
    sentences = told(tables, noise(10) + scores[:, None, None] * NEGATED)
    [(alone, adjusted)] = tables.sql("select p_value, p_adjusted from effects where term = 'polarity'").fetchall()
    assert alone < 0.05 < adjusted
    assert "negated - plain in the rating is not clear, once the number of contrasts is allowed for" in sentences[1]


def test_subsets_are_told_by_direction_and_an_empty_one_by_its_cause(tables):
    y = noise(12) + np.array([[0, 0], [1, -1]])
    _, above, below = told(tables, y, factors="polarity", by="distance")
    assert "above zero in 1 of 2 subsets (“near”)" in above
    assert "below zero in 1 of 2 subsets (“far”)" in below
    y[:, 1, 1] = np.nan
    assert told(type(tables)(), y, factors="polarity", by="distance")[-1] == (
        "No finding rests on the effect “e” for gpt in “far”: "
        "no value of set has the measure in every cell of polarity."
    )


def test_an_effect_that_repair_changes_is_also_given_strictly(tables):
    strictly = told(tables, noise(12) + NEGATED, noise(12) + NEGATED / 4)[1]
    assert strictly == "For gpt, the contrast negated - plain is 0.25 without repaired answers, and 1.00 with them."


def test_with_no_usable_answer_nothing_is_claimed(tables):
    first, second = told(tables, np.full((8, 2, 2), np.nan))
    assert first == "For gpt, “e” leaves out 8 groups that lacked a value."
    assert second.startswith("No finding rests on the effect “e” for gpt")
