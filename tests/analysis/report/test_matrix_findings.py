"""What the report says of a given matrix."""

import pytest

from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics.matrices import match


@pytest.mark.parametrize(
    ("rows", "said", "unsaid"),
    [
        ({}, "match IT in 1 of 2 layers", "ceiling"),
        ({"rhos": (0.0, 0.1)}, "show no clear match with IT", "Among"),
        ({"n_participants": 5}, "0.50 to 0.60, and every layer is clearly below it", "at 0.5"),
        ({"n_participants": 5, "ceiling": 0.3}, "does not show that any reaches it", "and every"),
        ({"n_participants": 5, "ceiling": -0.05}, "no agreement with each other", "clearly below"),
    ],
)
def test_a_finding_claims_what_its_rows_show(tables, rows, said, unsaid):
    [sentence] = tell(Source(tables.matrices("m", "IT", **rows).sql, tables.study), match).sentences
    assert said in sentence and unsaid not in sentence
