"""The findings on effects, from made-up measures through the real step."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from semlake.analysis.inputs.factors import Factors
from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics.effects import TOPIC
from semlake.analysis.scopes import Scope
from semlake.analysis.steps.effects import Effects
from semlake.lake.schemas.raw import ITEMS


def told(tables, y, strict=None, models=("gpt",), **settings):
    """Takes the measure as [model, set, polarity, distance], where the first may be left out."""
    cells = product(map(str, range(y.shape[-3])), ("plain", "negated"), ("near", "far"))
    labels = [[*zip(("set", "polarity", "distance"), cell, strict=True)] for cell in cells]
    items = pa.Table.from_pylist([{"item": str(i), "labels": own} for i, own in enumerate(labels)], ITEMS)
    settings = {"name": "e", "measure": "qa", "factors": ["polarity", "distance"], "within": "set"} | settings
    step = Effects(SimpleNamespace(facts=SimpleNamespace(settings={"effects": [settings]}), scope=Scope((), set())))
    factors = Factors(step.settings.effects[0], items, [(model, "default") for model in models])
    step.compare(factors, "rating", *(own.reshape(len(models), -1) for own in (y, y if strict is None else strict)))
    for table, row in step.rows:
        tables.add(table, row)
    return tell(Source(tables.sql, tables.study), *TOPIC.findings).sentences


def noise(*shape):
    """Every contrast of it is zero."""
    half = np.random.default_rng(0).normal(0, 0.1, (*shape[:-1], shape[-1] // 2, 2, 2))
    return np.concatenate([half, -half], axis=-3)


NEGATED, BOTH = np.array([[0, 0], [1, 1]]), np.array([[0, 0], [0, 1]])


def test_a_main_effect_has_its_model_and_direction_and_the_rest_is_not_claimed(tables):
    claim, rest = told(tables, noise(12) - 2 * NEGATED)
    assert claim.startswith(
        "For gpt, the rating is lower when polarity is “negated” than when it is “plain”, by 2.00 on average over the "
        "levels of distance (95% interval 1.9"
    )
    assert claim.endswith("; p = 0.001, corrected for 3 contrasts; 12 groups).")
    assert "are not clearly different from zero" in rest
    assert "far - near is 0.0" in rest


def test_an_interaction_says_which_difference_is_larger(tables):
    assert (
        "the effect of polarity on the rating depends on distance: “negated” less “plain” is higher when distance is "
        "“far” than when it is “near”, by 3.00 ("
    ) in " ".join(told(tables, noise(12) + 3 * BOTH))


def test_the_model_as_a_third_factor(tables):
    y = noise(2, 12) + np.array([0, 1])[:, None, None, None] * (2 * BOTH - NEGATED - NEGATED.T + 0.5)
    sentences = " ".join(told(tables, y, models="ab", factors=["polarity", "distance", "model"]))
    assert "rises from “near” to “far” is higher when model is “b” than when it is “a”, by 2.00 (" in sentences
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
    assert sentences == [f"For gpt, nothing can be claimed about the rating in “e”, because {cause}."]


def test_a_contrast_that_is_significant_only_alone_is_not_claimed(tables):
    scores = np.array([3, 3, 3, 2, 2, 2, 2, 1, -1, -2])
    [sentence] = told(tables, noise(10) + scores[:, None, None] * NEGATED)
    [(alone, adjusted)] = tables.sql("select p_value, p_adjusted from effects where term = 'polarity'").fetchall()
    assert alone < 0.05 < adjusted
    assert "not clearly different from zero, once the number of contrasts is allowed for" in sentence


def test_subsets_are_told_by_direction_and_an_empty_one_by_its_cause(tables):
    y = noise(12) + np.array([[0, 0], [1, -1]])
    assert (
        "clearly above zero in “near” and below zero in “far”" in told(tables, y, factors="polarity", by="distance")[1]
    )
    y[:, 1, 1] = np.nan
    assert told(type(tables)(), y, factors="polarity", by="distance")[-1] == (
        "For gpt, “e” could not be tested in “far”, because no value of set has the measure in every cell of polarity."
    )


def test_an_effect_that_repair_changes_is_also_given_strictly(tables):
    claim = told(tables, noise(12) + NEGATED, strict=noise(12) + NEGATED / 4)[0]
    assert claim.endswith("Without repaired answers, the contrast is 0.25 in place of 1.00.")


def test_with_no_usable_answer_nothing_is_claimed(tables):
    first, second = told(tables, np.full((8, 2, 2), np.nan))
    assert "nothing can be claimed" in first
    assert second == "For gpt, “e” leaves out 8 groups that lacked a value."
