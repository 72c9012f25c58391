"""What the report says of a given matrix."""

import pytest

from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics.matrices import TOPIC


@pytest.mark.parametrize(
    ("rows", "said", "unsaid"),
    [
        ({}, "The states of m match IT", "ceiling"),
        ({"rhos": (0.0, 0.1)}, "show no clear match with IT", "m match"),
        ({"n_participants": 5}, "Every layer of m matches IT less well", "reaches 0.5"),
        ({"n_participants": 5, "ceiling": 0.3}, "does not show that any reaches it", "less well"),
        ({"n_participants": 5, "ceiling": -0.05}, "no agreement with each other", "less well"),
    ],
)
def test_a_finding_claims_what_its_rows_show(tables, rows, said, unsaid):
    text = " ".join(tell(Source(tables.matrices("m", "IT", **rows).sql, tables.study), *TOPIC.findings).sentences)
    assert said in text and unsaid not in text
