"""Every kind of finding is given pure noise, too little data, and a planted effect."""

import numpy as np
import pytest
from scipy import stats

from semlake.analysis.report.finding import Statement, tell
from semlake.analysis.report.gate import Evidence, judge
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import topics
from support.worlds import LITTLE, NOISE, PLANTED, worlds

each_finding = pytest.mark.parametrize(
    "finding", worlds(), ids=lambda each: f"{each.read.__module__.rpartition('.')[2]}.{each.read.__name__}"
)


def test_every_finding_has_evidence_and_a_world_or_only_counts_and_warns():
    findings = {f"{name}.{each.read.__name__}": each for name, topic in topics().items() for each in topic.findings}
    assert [name for name, each in findings.items() if each.evidence and each not in worlds()] == []
    assert [name for name, each in findings.items() if not each.evidence] == [
        "effects.left_out",
        "questions.low_valid_mass",
        "questions.doubtful_choices",
        "pairs.doubtful_pairs",
        "predictions.left_out",
        "reading_times.shifted_file",
        "reliability.noise",
        "reliability.one_prompt",
        "reliability.reliable",
        "layers.dominated",
        "answers.quality",
        "design.no_target",
    ]


def studies(tables, finding, kind, n):
    for seed in range(n):
        tables.study = f"{kind.name}-{seed}"
        worlds()[finding][0](tables, np.random.default_rng(seed), kind)
    return [tell(Source(tables.sql, f"{kind.name}-{seed}"), finding) for seed in range(n)]


def claims(told):
    return [each.text for each in told.said if each.is_claim]


@each_finding
@pytest.mark.parametrize("n", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_noise_is_claimed_in_no_more_than_about_5_percent(tables, finding, n):
    n_claimed = sum(bool(claims(told)) for told in studies(tables, finding, NOISE, n))
    print(f"{finding.read.__module__.rpartition('.')[2]}.{finding.read.__name__}: {n_claimed / n:.1%} of {n}")
    assert n_claimed <= stats.binom.ppf(0.999, n, 0.05)


@each_finding
def test_too_little_data_is_named_and_enters_nothing(tables, finding):
    for told in studies(tables, finding, LITTLE, 3):
        assert (told.sentences, told.summary) == ([], [])
        assert told.withheld


@each_finding
def test_a_planted_effect_is_named_rightly(tables, finding):
    _, names, never = worlds()[finding]
    for told in studies(tables, finding, PLANTED, 3):
        text = " ".join(claims(told))
        assert all(each in text for each in names), told.sentences
        assert not any(each in text for each in never), text


def test_an_interval_alone_is_clear_just_when_it_excludes_zero():
    evidence = Evidence("it", "r", sign=0)
    for value, margin in ((0.2, 0.199), (0.2, 0.201), (-0.2, 0.199), (-0.2, 0.201), (0, 0), (0.1, 0)):
        [row] = judge(evidence, [{"r": value, "r_low": value - margin, "r_high": value + margin, "n_words": 12}])
        assert row["is_clear"] == (abs(value) > margin)


def test_one_small_p_value_among_many_is_not_clear_and_the_row_says_why():
    evidence = Evidence("it", "r", p_value="p")
    rows = judge(evidence, [{"r": 0.1, "p": p} for p in (0.03, 0.4, 0.9, None)])
    assert not any(row["is_clear"] for row in rows)
    assert [row["allowing"] for row in rows] == [", once the 3 comparisons are allowed for", "", "", ""]
    assert all(row["is_clear"] for row in judge(evidence, [{"r": 0.1, "p": 0.01}] * 30))
    with pytest.raises(ValueError, match="did not pass"):
        Statement("It does.", rows[0], claims=rows[:1])


@pytest.mark.parametrize(
    ("r", "low", "why"),
    [(0.1, -0.01, "95% interval includes 0"), (0.001, 0.0005, "effect is too small"), (-0.1, -0.2, "opposite sign")],
)
def test_a_small_p_value_that_is_not_clear_says_why(r, low, why):
    [row] = judge(Evidence("it", "r", p_value="p", smallest=0.005), [{"r": r, "r_low": low, "p": 0.01}])
    assert not row["is_clear"] and row["allowing"].endswith(why)
