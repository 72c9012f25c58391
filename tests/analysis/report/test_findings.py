import re

import pytest

from semlake.analysis.report import published
from semlake.analysis.report.render import findings
from semlake.analysis.report.rows import Source
from semlake.analysis.report.slots import say


@pytest.fixture
def tables(tables):
    """Reliability has been measured, as it is in every study that has behaviour."""
    for model in "ab":
        tables.add("reliability", model=model, paradigm="forced_choice", condition="other", measure="runs")
    return tables


def sentences(tables):
    return findings(Source(tables.sql, tables.study)).sentences


def verdicts(tables, name):
    source = Source(tables.sql, tables.study)
    return [verdict.word for verdict in published.judge(published.publication(name), source)]


def add_mean(tables, reference, r, model="a", margin=0.05, condition="default"):
    interval = {"r_low": r - margin, "r_high": r + margin, "n_words": 64}
    tables.add("rsa_means", interval, model=model, strategy="meaning", reference=reference, condition=condition, r=r)


@pytest.mark.parametrize(
    ("values", "parts"),
    [
        ((0.5, 0.6), ["In a and b, words", "also have similar", "is 0.55 (0.50 to 0.60, by model)."]),
        ((0.1, 0.12), ["slightly more similar", "is 0.11 "]),
        ((0.02, 0.6), ["In b, words", "is 0.60 (95% interval 0.55 to 0.65). That is not clear in a."]),
        ((-0.3, 0.02), ["no clear match", "is −0.14 (range −0.30 to 0.02)"]),
    ],
)
def test_the_finding_says_no_more_than_the_intervals(tables, values, parts):
    for model, r in zip("ab", values, strict=True):
        add_mean(tables, "scored_choice", r, model)
    assert all(part in sentences(tables)[0] for part in parts)


def add_difference(tables):
    interval = {"difference": -0.2, "difference_low": -0.3, "difference_high": -0.1, "n_words": 64}
    tables.add("rsa_differences", interval, model="a", condition="default")
    tables.add("rsa_differences", model="a", condition="default", layer=1, difference=0.9)


def test_a_difference_below_zero_is_reported(tables):
    add_difference(tables)
    assert sentences(tables) == [
        "In a, free association matches the hidden states better than forced choice does: its r is higher by 0.20 "
        "(95% interval 0.10 to 0.30)."
    ]


def test_no_finding_or_verdict_rests_on_noisy_behaviour(tables):
    add_difference(tables)
    add_mean(tables, "forced_choice", 0.5)
    add_mean(tables, "free_association", 0.3)
    who = {"model": "a", "paradigm": "forced_choice", "condition": "default"}
    tables.add("reliability", who, measure="retest", reliability=0.09, is_too_noisy=True, runs_needed=11)
    match, noise = sentences(tables)
    assert "answers to free association" in match and "r is 0.30" in match
    assert "forced choice" not in match
    assert noise == (
        "In forced choice, the answers of a are too noisy to show how alike words are: their reliability is 0.09, and "
        "reaching 0.5 would take about 11 runs."
    )
    assert verdicts(tables, "paper")[0] == "undecided"


def test_the_summary_says_whose_and_which_condition_is_too_noisy(tables):
    for model, condition in (("a", "default"), ("a", "steered"), ("b", "steered")):
        who = {"model": model, "paradigm": "free_association", "condition": condition}
        tables.add("reliability", who, measure="split_half", is_too_noisy=(model, condition) == ("a", "steered"))
    [line] = findings(Source(tables.sql, tables.study)).summary
    assert (line["Measure"], line["Of"]) == ("free association (steered)", "a")


def test_a_ridge_on_few_held_out_words_supports_no_verdict(tables):
    fit = {"model": "a", "condition": "default", "features": "full", "paradigms": ["forced_choice"]}
    tables.add("regression_gains", fit, tables.fit(0.2, "delta_r2"), baseline_r2=0.4, n_test_words=9)
    assert verdicts(tables, "paper")[4] == "undecided"


def test_specificity_says_in_how_many_contexts_it_is_clear(tables):
    for strategy, advantage in (("meaning", 0.1), ("isolated", 0.2), ("task_fa", 0)):
        who = {"model": "a", "paradigm": "forced_choice", "condition": "other", "strategy": strategy, "n_models": 2}
        tables.add("specificity", who)
        tables.add("specificity_advantage", who, tables.fit(advantage, "advantage"))
    assert "better than another's, in 2 of 3 contexts: r is higher by 0.1" in sentences(tables)[0]


def test_a_verdict_needs_a_clear_difference(tables):
    add_mean(tables, "forced_choice", 0.33)
    add_mean(tables, "free_association", 0.3)
    assert verdicts(tables, "paper")[0] == "undecided"


@pytest.mark.parametrize(
    ("lows", "parts"),
    [
        ((0.1, 0.1), ["taken out, at r = 0.20 (95% interval 0.10 to 0.30), or the output embeddings"]),
        ((0.1, -0.1), ["still matches the states with the input", "no clear match with the states once the output"]),
        ((0.1,), ["The output embeddings were not tried."]),
    ],
)
def test_the_embeddings_stand_beside_the_match_with_scored_choice(tables, lows, parts):
    add_mean(tables, "scored_choice", 0.5)
    at = {"model": "a", "strategy": "meaning", "reference": "scored_choice", "condition": "default", "n_words": 64}
    for control, low in zip(("layer_0", "output_embedding"), lows, strict=False):
        tables.add("rsa_controls", at, control=control, partial_r=0.2, partial_r_low=low, partial_r_high=0.4 - low)
    told = findings(Source(tables.sql, tables.study))
    assert all(part in " ".join(told.sentences[1:]) for part in parts)
    assert told.summary[0]["For comparison"] == "0.20 without input embeddings"


def test_a_study_whose_every_layer_is_dominated_is_told_the_setting(tables):
    tables.add("layer_spread", model="a", strategy="meaning", layer=1, standardized_r=0.3, is_dominated=True)
    who = {"model": "a", "strategy": "meaning", "subject": "a", "paradigm": "odd", "condition": "default", "layer": 1}
    tables.add("choice_fits", who, tables.fit(0.3, "gain"), p_value=0.01)
    told = findings(Source(tables.sql, tables.study))
    assert not told.sentences and [what for what, _ in told.withheld] == ["layer 1 of a"]
    assert "every layer" in told.warnings[0] and "standardize = true" in told.warnings[0]


def test_a_probe_inside_the_permutation_band_decodes_nothing(tables):
    finding, _, gain, *_ = sentences(tables.operators(n_layers=4, peak=0.45))
    assert "cannot clearly be read from the states of small: F1 reaches 0.45 at layer 2" in finding
    assert "no layer of small clearly adds" in gain
    assert verdicts(tables, "operators") == [*["undecided"] * 6, "held"]


def test_a_published_signal_is_refuted_only_by_narrow_intervals(tables):
    assert verdicts(tables.operators(n_layers=4, peak=0.36), "operators")[:4] == ["did not hold"] * 4


def test_an_untested_split_never_supplies_the_finding(tables):
    tables.operators(n_layers=4)
    setting = {"model": "small", "strategy": "generated", "label": "operator", "features": "states", "n_items": 96}
    tables.add("probes", setting, probe="logistic", split="stratified", is_masked=False, layer=1, f1=0.99)
    assert "can be read from the states of small: F1 reaches 0.70" in sentences(tables)[0]
    assert "than counting tokens does: layer 1 adds" in sentences(tables)[2]
    assert verdicts(tables, "operators") == [*["held"] * 4, "undecided", "held", "did not hold"]


@pytest.mark.parametrize(
    ("n", "margin", "verdict"), [(90, 0.05, "held"), (90, 0.3, "undecided"), (9, 0.05, "undecided")]
)
def test_masking_holds_when_it_removes_layer_0(tables, n, margin, verdict):
    setting = {"model": "m", "label": "operator", "features": "deltas", "probe": "centroid", "split": "stratified"}
    for is_masked, f1, p in ((False, 0.9, 0.01), (True, 0.5, 0.6)):
        found = {"f1": f1, "f1_high": f1 + margin, "chance": 0.5, "p_value": p, "n_items": n}
        tables.add("probes", setting, found, is_masked=is_masked, layer=0)
    assert verdicts(tables, "operators")[4] == verdict


@pytest.mark.parametrize(("peaks", "expected"), [((1, 5), ["held", "held"]), ((3, 4), ["did not hold", "held"])])
def test_the_narrative_findings_hold_only_in_their_blocks(tables, peaks, expected):
    assert verdicts(tables.narratives(peaks=peaks), "narratives") == expected
    assert f"“style” cluster most in layer {peaks[0]}." in sentences(tables)[-1]


@pytest.mark.parametrize(("tied", "expected"), [((2,), "did not hold"), ((1, 2), "held"), ((1, 2, 3, 4), "undecided")])
def test_a_peak_is_judged_by_the_layers_that_cannot_be_told_from_the_best(tables, tied, expected):
    for layer in range(1, 7):
        found = {"gdv": -0.1 - 0.1 * (layer == 2), "p_value": 0.01, "is_best": layer in tied, "n_items": 70}
        tables.add("gdv", found, model="m", label="style", layer=layer)
    assert verdicts(tables, "narratives")[0] == expected
    assert ("no layer clearly stands out" in sentences(tables)[1]) == (expected == "undecided")


def test_separation_that_permutations_reach_is_not_claimed(tables):
    tables.add("gdv", model="m", label="style", layer=1, gdv=-0.01, p_value=0.4, n_items=70)
    assert "do not clearly cluster" in sentences(tables)[0]
    assert verdicts(tables, "narratives") == ["undecided", "not tested"]


def test_subsets_are_counted_for_each_model_in_one_sentence(tables):
    for model, clear in (("a", "xy"), ("b", "x"), ("c", "x")):
        for subset in "xy":
            found = {"accuracy": 0.7, "p_value": 0.001 if subset in clear else 0.4, "n_pairs": 50}
            tables.add("minimal_pairs", found, model=model, measure="total", subset=subset)
    assert sentences(tables) == [
        "Accuracy on the pairs is above chance in 2 of 2 subsets for a and 1 of 2 subsets (“x”) for b and c."
    ]


def test_scored_choice_never_stands_in_for_forced_choice(tables):
    add_mean(tables, "scored_choice", 0.6)
    add_mean(tables, "free_association", 0.3)
    assert set(verdicts(tables, "paper")) == {"not tested"}


def test_the_paper_is_compared_on_the_models_that_have_both_paradigms(tables):
    add_mean(tables, "forced_choice", 0.1)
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


def test_a_twin_is_never_the_subject_of_a_finding(tables):
    tables.add("models", model="untrained", twin_of="a")
    tables.add("gdv", model="untrained", label="style", layer=1, gdv=-0.3, p_value=0.001)
    assert sentences(tables) == []


@pytest.mark.parametrize(
    ("has_drifted", "opening"), [(True, "m-2027-03-02 has drifted"), (False, "No drift was detected in m-2027-03-02")]
)
def test_drift_comes_first(tables, has_drifted, opening):
    assert sentences(tables.associations({"a": 2}).dates("m", "dog", has_drifted))[0].startswith(opening)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.1, 0.3, "does worse"), (-0.1, 0.3, "is not clearly worse"), (-0.3, -0.1, "does better")],
)
def test_a_twin_is_judged_by_its_interval(tables, low, high, verdict):
    found = {"trained": 0.63, "untrained": 0.61, "difference_low": low, "difference_high": high, "n_items": 64}
    tables.add("twin_differences", found, model="a", difference=(low + high) / 2, measure="f1", label="mood")
    assert sentences(tables)[0].startswith(f"An untrained copy of a {verdict}: its mean F1 for “mood” is 0.610")


def test_each_kind_of_slot():
    row = {"paradigm": "forced_choice", "model": "{r}", "r": -0.412, "r_low": -0.5, "r_high": -0.001, "n": 1200}
    row |= {"p_value": 0.0002, "none": None, "none_low": None, "none_high": None, "predictors": ["bert", "x", "y"]}
    peers = [row, row | {"model": "other"}]
    assert say("{r}{r_interval}, {r:+.3f}, {r:.0%}", row) == "−0.41 (95% interval −0.50 to 0.00), −0.412, −41%"
    assert say("{n}, {n:word}, {p_value}, {none}{none_interval}", row) == "1,200, 1,200 words, p < 0.001, undefined"
    assert say("{paradigm+model}; {predictors}", row, peers) == "forced choice ({r}); BERT, x and y"
    assert say("{paradigm+model}", row, [row]) == "forced choice"


def test_weeks_without_answers_hide_no_drift(tables):
    tables.dates("m", "dog")
    for day in range(3, 8):
        tables.add("models", model=f"m-2027-03-0{day}", family="m", date=f"2027-03-0{day}")
        tables.add("completeness", model=f"m-2027-03-0{day}", planned=9, done=0, is_complete=False)
    assert sentences(tables)[0].startswith("m-2027-03-02 has drifted")


def test_a_model_whose_reliability_is_missing_enters_no_finding(tables):
    add_mean(tables, "forced_choice", 0.3)
    add_mean(tables, "forced_choice", 0.9, model="unmeasured")
    assert "r is 0.30 (95%" in sentences(tables)[0]


@pytest.mark.parametrize(
    ("final", "forced", "verdict"),
    [(1.0, 0.0, "held"), (1.0, 0.05, "held"), (1.0, 0.6, "undecided"), (0.5, 0.0, "did not hold")],
)
def test_forced_compliance_is_marked_and_bears_out_no_finding(tables, final, forced, verdict):
    who = {"model": "a", "paradigm": "forced_choice", "condition": "default", "trials": 100}
    tables.add("compliance", who, initial_compliance=0.4, final_compliance=final, forced_share=forced)
    tables.add("usable_associations", who, is_counted=True, usable_share=final)
    judged = published.judge(published.publication("paper"), Source(tables.sql, tables.study))
    [own] = (each for each in judged if "compliant" in each.claim.finding)
    assert own.word == verdict
    assert (f"a constraint forced the answer in {forced:.1%} of the trials" in own.outcomes[0].ours) == bool(forced)
    assert (f"A constraint forced the answer in {forced:.1%} of the trials" in sentences(tables)[0]) == bool(forced)


@pytest.mark.parametrize(
    ("n_repaired", "strict", "ending"),
    [
        (9, (0.1, 0.3), "by model)."),
        (40, (0.1, 0.3), "up to 40% of the responses in forced choice, and the strict reading gives r = 0.20."),
        (40, (None, 0.3), "leaves too few in 1 of 2 cases, and in the rest gives r = 0.30 in place of r = 0.60."),
        (40, (None, None), "and the strict reading leaves too few to compute this."),
    ],
)
def test_a_headline_that_leans_on_repair_is_also_given_strictly(tables, n_repaired, strict, ending):
    counted = {"model": "a", "paradigm": "forced_choice", "condition": "default", "reading": "repaired"}
    tables.add("usable_associations", counted, is_counted=True, usable=100)
    tables.add("repairs", counted, outcome="repaired", n=n_repaired)
    tables.add("repairs", counted, outcome="rejected", n=50)
    for model, r, strict_r in zip("ab", (0.5, 0.6), strict, strict=True):
        add_mean(tables, "forced_choice", r, model)
        tables.pending["rsa_means"][-1]["strict_r"] = strict_r
    assert sentences(tables)[0].endswith(ending)


def test_the_usable_share_is_given_for_each_model_and_also_strictly(tables):
    for model, usable in (("a", 90), ("b", 60)):
        who = {"model": model, "paradigm": "free_association", "condition": "default", "trials": 20}
        tables.add(
            "usable_associations", who, reading="repaired", is_counted=True, usable=usable, usable_share=usable / 100
        )
        tables.add("usable_associations", who, reading="strict", is_counted=False, usable_share=0.2)
    tables.add("repairs", who, reading="repaired", outcome="repaired", n=40)
    assert sentences(tables) == [
        "In 40 trials of free association, the usable share of the words asked for was 60.0% for b and 90.0% for a. "
        "Without repairs it was 20.0% for b."
    ]


def test_a_reliability_says_what_it_covers_until_the_wording_is_measured(tables):
    for model, reliability in (("a", 0.96), ("b", 0.8)):
        who = {"model": model, "paradigm": "scored_choice", "condition": "default"}
        tables.add("paradigms", who, items="lists", is_text=False, is_imported=False)
        tables.add("reliability", who, measure="split_half", reliability=reliability, is_too_noisy=False)
    tables.add("prompts", who, role="prompt", template="{cue} and")
    covers = (
        "The reliability of scored choice is 0.80 for b and 0.96 for a, and covers only the shuffling of the lists."
    )
    assert sentences(tables) == [
        "Only one prompt was tried for the task scored choice, so no interval or reliability covers the wording.",
        covers,
    ]
    tables.add("paraphrase_agreement", who, conditions=["default", "x"], r=0.5, r_low=0.4, r_high=0.6, n_items=64)
    assert sentences(tables) == [
        "Between 2 wordings of scored choice, the answers of b agree at r = 0.50 (95% interval 0.40 to 0.60).",
        covers,
    ]


def test_one_triplet_makes_no_headline_however_many_chose_from_it(tables):
    who = {"model": "a", "subject": "people", "paradigm": "odd", "condition": "default", "layer": 1, "chance": 1 / 3}
    tables.add("triplet_agreement", who, accuracy=1, n_triplets=300, n_distinct=1, n_words=3)
    told = findings(Source(tables.sql, tables.study))
    assert (told.sentences, told.summary) == ([], [])
    assert [each.why for each in told.withheld] == ["the data have only 1 triplet, and a finding needs 10"]


def test_with_several_models_each_row_of_the_summary_says_whose_it_is(tables):
    tables.associations({"one": 2, "two": 2}).interventions("one", "animals").interventions("two", "animals")
    measures = [f"{line['Measure']} of {line['Of']}" for line in findings(Source(tables.sql, tables.study)).summary]
    assert len(set(measures)) == len(measures) > 4
    assert all(re.search(r"\b(one|two|both models)\b", each) for each in measures), measures


@pytest.mark.parametrize(
    ("gain", "low", "verb"), [(0.1, 0.05, "help"), (0.1, -0.1, "do not"), (0.003, 0.001, "do not")]
)
def test_a_gain_helps_only_if_it_shows_and_its_interval_is_above_zero(tables, gain, low, verb):
    who = {"model": "a", "subject": "a", "paradigm": "odd", "condition": "default", "layer": 1}
    tables.add("choice_fits", who, gain=gain, gain_low=low, gain_high=0.2, p_value=0.01, n_words=64)
    assert sentences(tables)[0].startswith(f"The states of a {verb} ")


def test_what_is_withheld_is_told_from_what_stands(tables):
    for condition in ("default", "steered"):
        who = {"model": "a", "paradigm": "free_association", "reference": "free_association", "condition": condition}
        tables.add("reliability", who, is_too_noisy=condition == "steered")
        tables.add("twin_differences", who, tables.fit(0.4, "difference"), measure="rsa", trained=0.5, n_items=64)
    [(what, _)] = findings(Source(tables.sql, tables.study)).withheld
    assert what == "the comparison of a with its untrained copy for free association (steered)"


def test_one_shuffle_is_used_with_a_caveat_and_states_hide_no_match_with_norms(tables):
    who = {"model": "a", "paradigm": "scored_choice", "condition": "default"}
    tables.add("reliability", who, is_too_noisy=False, reason="one run has no halves")
    tables.add("rsa", model="a", layer=1)
    for reference, r in (("usf", 0.36), ("consensus", 0.8)):
        tables.add("behavior_rsa", who, tables.fit(r), reference=reference)
    match, caveat = sentences(tables)
    assert match.startswith("In scored choice, the answers of a match usf: r = 0.3")
    assert "undefined for a: one run has no halves. Its results are used" in caveat


def test_a_consensus_of_one_model_is_called_that(tables):
    for model in "ab":
        add_mean(tables, "consensus", 0.8, model, condition=None)
    assert sentences(tables)[0].endswith("Here the consensus is only the other model.")


def test_a_task_of_the_study_is_in_quotes_once():
    assert say("{paradigm}, “{paradigm}”", {"paradigm": "odd"}) == "“odd”, “odd”"
    assert say("{paradigm}", {"paradigm": ["odd", "forced_choice"]}) == "“odd” and forced choice"


def test_the_label_that_separates_most_is_told_first(tables):
    for label, gdv in (("fable", -0.04), ("style", -0.2)):
        tables.add("gdv", model="a", strategy="cls", label=label, layer=1, gdv=gdv, p_value=0.001, n_items=70)
    assert "“style” cluster" in sentences(tables)[0]
