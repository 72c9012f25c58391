import pytest

from semlake.analysis.report import published
from semlake.analysis.report.findings import findings
from semlake.analysis.report.rows import Source


def sentences(tables):
    return findings(Source(tables.sql, tables.study), separation_first=False)


def verdicts(tables, name):
    source = Source(tables.sql, tables.study)
    return [verdict.word for verdict in published.judge(published.publication(name), source)]


def add_mean(tables, reference, r, model="a", margin=0.05, condition="default"):
    interval = {} if margin is None else {"r_low": r - margin, "r_high": r + margin}
    tables.add("rsa_means", interval, model=model, strategy="meaning", reference=reference, condition=condition, r=r)


@pytest.mark.parametrize(
    ("values", "margin", "opening"),
    [
        ((0.5, 0.6), 0.05, "Behaviour recovers part of the hidden states' geometry: mean RSA is 0.55"),
        ((0.1, 0.12), 0.05, "Behaviour matches the hidden states only weakly: mean RSA is 0.11"),
        ((0.02, 0.6), 0.05, "Behaviour matches the hidden states in some cases only"),
        ((-0.3, 0.02), 0.05, "Behaviour shows no clear match with the hidden states: mean RSA is −0.14"),
        ((0.5, 0.6), None, "Without intervals"),
    ],
)
def test_the_finding_says_no_more_than_the_intervals(tables, values, margin, opening):
    for model, r in zip("ab", values, strict=True):
        add_mean(tables, "scored_choice", r, model, margin)
    finding = sentences(tables)[0]
    assert finding.startswith(opening)
    assert finding.endswith("for scored choice.")


def test_a_difference_below_zero_is_reported(tables):
    interval = {"difference": -0.2, "difference_low": -0.3, "difference_high": -0.1}
    tables.add("rsa_differences", interval, model="a", condition="default")
    tables.add("rsa_differences", model="a", condition="default", layer=1, difference=0.9)
    assert sentences(tables) == [
        "Forced choice less free association is −0.20 on average; "
        "the 95% interval is above zero in 0 of 1 case, and below it in 1."
    ]


def test_specificity_across_zero_shows_nothing(tables):
    interval = {"advantage": 0.01, "advantage_low": -0.01, "advantage_high": 0.03}
    tables.add("specificity_advantage", interval, paradigm="forced_choice", n_models=3)
    assert sentences(tables)[0].startswith("There is no clear sign")


def test_a_probe_inside_the_permutation_band_decodes_nothing(tables):
    finding, detail, *_ = sentences(tables.operators(n_layers=4, peak=0.45))
    assert "cannot be decoded better than permuted labels: the best macro-F1 is 0.45 at layer 2" in finding
    assert "the layer shows no more than they do" in detail
    assert verdicts(tables, "operators") == ["did not hold"] * 3


def test_an_untested_split_never_supplies_the_finding(tables):
    tables.operators(n_layers=4)
    setting = {"model": "small", "strategy": "generated", "label": "operator", "features": "states"}
    tables.add("probes", setting, probe="logistic", split="stratified", is_masked=False, layer=1, f1=0.99)
    assert "can be decoded from the states: the best macro-F1 is 0.70" in sentences(tables)[0]
    assert verdicts(tables, "operators") == ["held", "held", "did not hold"]


def test_masking_holds_when_it_removes_layer_0_alone(tables):
    setting = {"model": "m", "label": "operator", "features": "deltas", "probe": "centroid", "split": "lopo"}
    for is_masked, layer, p in ((False, 0, 0.01), (False, 1, 0.01), (True, 0, 0.6), (True, 1, 0.01)):
        tables.add("probes", setting, is_masked=is_masked, layer=layer, f1=0.7 - p / 2, p_value=p, n_items=9)
    assert verdicts(tables, "operators")[2] == "held"


@pytest.mark.parametrize(("peaks", "expected"), [((1, 5), ["held", "held"]), ((3, 4), ["did not hold", "held"])])
def test_the_narrative_findings_hold_only_in_their_blocks(tables, peaks, expected):
    assert verdicts(tables.narratives(peaks=peaks), "narratives") == expected
    assert f"“style” separates most at layer {peaks[0]}" in sentences(tables)[0]


def test_separation_that_permutations_reach_is_not_claimed(tables):
    tables.add("gdv", model="m", label="style", layer=1, gdv=-0.01, p_value=0.4)
    assert "no more than permuted labels" in sentences(tables)[0]
    assert verdicts(tables, "narratives") == ["did not hold", "not tested"]


def test_scored_choice_never_stands_in_for_forced_choice(tables):
    add_mean(tables, "scored_choice", 0.6)
    add_mean(tables, "free_association", 0.3)
    assert set(verdicts(tables, "paper")) == {"not tested"}


def test_the_paper_is_compared_on_the_models_that_have_both_paradigms(tables):
    add_mean(tables, "forced_choice", 0.2)
    add_mean(tables, "free_association", 0.3)
    add_mean(tables, "forced_choice", 0.9, model="b")
    assert verdicts(tables, "paper")[0] == "did not hold"


def test_conditions_that_disagree_hold_in_part(tables):
    for condition, r in (("default", 0.5), ("terse", 0.1)):
        add_mean(tables, "forced_choice", r, condition=condition)
        add_mean(tables, "free_association", 0.3, condition=condition)
    assert verdicts(tables, "paper")[0] == "held in part"


def test_every_claim_of_the_paper_is_tested_on_a_full_study(tables):
    assert set(verdicts(tables.associations({"a": 2, "b": 3}), "paper")) == {"held"}
