"""Which words enter a fit of reading times."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from semlake import SemlakeError
from semlake.analysis.inputs.readings import Reading, Readings, log_frequencies

SETTINGS = {"measures": ["rt"], "baseline": ["length"], "spillover": 1, "skip": None}


def reading(*texts, **settings):
    names = list(map(str, range(len(texts))))
    means = pa.table({"item": names, "measure": ["rt"] * len(texts)})
    return Reading(means, pa.table({"item": names, "text": texts}), SETTINGS | settings, "de")


def test_spillover_stays_within_a_text_and_copies_of_a_text_are_held_out_together():
    found = reading("a bb", "ccc dddd", "a  bb")
    np.testing.assert_equal(found.baseline[:4, 1:], [[1, np.nan], [2, 1], [3, np.nan], [4, 3]])
    np.testing.assert_equal(found.before(np.arange(6), -1), [1, np.nan, 3, np.nan, 5, np.nan])
    assert found.text_numbers.tolist() == [0, 0, 1, 1, 0, 0]


def test_a_pattern_that_would_backtrack_for_years_just_gives_its_answer():
    assert reading("a" * 5000 + "! aa", skip="^(a+)+$").is_skipped.tolist() == [False, True]


def test_a_pattern_is_refused_if_it_would_take_an_umlaut_for_punctuation():
    found = reading("die Tür, ja", skip=r"\W")
    facts = SimpleNamespace(readings={"r": (found.settings, found.means)}, items=found.items, language="de")
    with pytest.raises(SemlakeError, match="knows only the letters a to z"):
        Readings.check(None, facts)
    assert reading("die Tür, schön", skip=r"\PL").is_skipped.tolist() == [False, True, False]


def test_frequencies_are_those_of_the_studys_language():
    assert log_frequencies(["und,"], "de-AT")[0] > 7 > 4 > log_frequencies(["und,"], "en")[0]
