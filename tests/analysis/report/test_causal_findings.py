"""The swap and patching say no more than their rows show."""

import pytest

from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import causal, patching


def around(name, value, margin=0.03):
    return {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}


@pytest.mark.parametrize(
    ("layer", "gained", "kept", "at_last", "ending"),
    [
        (5, 0.02, 0.99, 0.99, "The word has moved to the prompt's last token, where a swap in layer 5 transfers 99%."),
        (5, 0.02, 0.99, 0.3, "where a swap transfers 2%. The word may have moved to later tokens."),
        (5, 0.02, 0.1, 0.99, None),
        (5, 0.09, 0.99, 0.99, None),
        (6, 0, 1, 0.99, None),
    ],
)
def test_a_position_is_unread_only_if_an_inner_layers_swap_does_nothing(tables, layer, gained, kept, at_last, ending):
    tables.add("models", model="a", n_layers=6)
    at = {"model": "a", "intervention": "swap", "arm": "donor", "n_cues": 24}
    tables.add("swap_effects", at, around("gained", 0.8), around("kept", 0.1), position="cue", layer=2)
    tables.add("swap_effects", at, around("gained", gained), around("kept", kept), position="cue", layer=layer)
    tables.add("swap_effects", at, around("gained", at_last), position="last", layer=layer)
    first, *more = tell(Source(tables.sql, tables.study), causal.swap).sentences
    assert "at the word's own position in layer 2, a takes on 80%" in first
    assert more[0].endswith(ending) if ending else not more


@pytest.mark.parametrize(
    ("found", "part"),
    [
        ({"recovered": None, "reason": "the difference is unclear"}, "the difference is unclear"),
        ({"is_most": True, "beats_other": False}, "may do as much: it can recover 10% (95% interval 7% to 13%)"),
        ({"beats_other": False}, "patching nowhere clearly does more"),
        ({"layer": 0}, None),
        ({"layer": 6}, None),
        (
            {},
            "“verb” in layer 4 recovers 90% (95% interval 87% to 93%) of the difference in the log-odds of “yes” in "
            "texts whose number is “plural”, clearly more than an unrelated text's states do.",
        ),
        ({}, "only the last token of “verb” was patched in 3 of 16 pairs"),
        ({"measure": "surprisal.6"}, "of the difference in the surprisal of the region “6” in"),
        (around("recovered", 1.9), "past the partner's value"),
    ],
)
def test_patching_claims_no_more_than_its_intervals_and_its_control(tables, found, part):
    at = {"model": "a", "intervention": "trace", "measure": "qa.yes", "factor": "number", "direction": "plural"}
    at |= {"n_groups": 12, "n_pairs": 16, "n_last_only": 3, "region": "verb", "region_order": 0, "layer": 4}
    tables.add("models", model="a", n_layers=6)
    tables.add("patch_effects", at, around("recovered", 0.9), {"beats_other": True}, found, arm="donor")
    tables.add("patch_effects", at, around("recovered", 0.1), arm="other")
    told = tell(Source(tables.sql, tables.study), patching.patching)
    text = " ".join([*told.sentences, *(each.why for each in told.withheld)])
    assert part in text if part else not text


def test_most_of_a_difference_is_told_first_and_once_for_both_directions(tables):
    at = {"model": "a", "intervention": "trace", "measure": "qa.yes", "factor": "number", "n_groups": 12}
    tables.add("models", model="a", n_layers=6)
    for direction, share in (("plural", 0.7), ("singular", 0.9)):
        last = at | {"direction": direction, "region": "last", "region_order": 1, "layer": 4}
        tables.add("patch_effects", last, around("recovered", share), arm="donor", is_most=True, beats_other=False)
        tables.add("patch_effects", last, around("recovered", 0, 1.2), arm="other")
        verb = last | {"region": "verb", "region_order": 0}
        tables.add("patch_effects", verb, around("recovered", 0.2), arm="donor", is_most=False, beats_other=True)
    most, little = tell(Source(tables.sql, tables.study), patching.patching).said
    assert "the last token in layer 4 recovers between 70% and 90% of the difference" in most.text
    assert "varies too much to compare with: it can recover 0% (95% interval −120% to 120%)" in most.text
    assert "“verb”" in little.text and little.is_aside and not most.is_aside


def test_steering_is_drawn_through_zero(tables):
    at = {"model": "a", "intervention": "it", "toward": "animals", "layer": 1, "n_cues": 4, "n_words": 16}
    for strength in (-2, 1):
        tables.add("steering_effects", at, strength=strength, effect=strength + 3)
    [figure] = (each for each in causal.TOPIC.exhibits if each.name == "steering")
    rows = Source(tables.sql, tables.study).rows(figure.query, intervention="it")
    assert {row["strength"]: row["effect"] for row in rows} == {-2: 1, 0: 0, 1: 4}
    assert (
        figure.reading(rows) == "The effect runs from 1.00 at strength −2 in layer 1 to 4.00 at strength 1 in layer 1."
    )
