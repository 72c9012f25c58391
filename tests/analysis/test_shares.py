import numpy as np
import pytest
from scipy import stats

from semlake.analysis.stats.shares import against_rival


@pytest.mark.parametrize(("n_ahead", "n_behind"), [(30, 18), (5, 14), (20, 20), (0, 0)])
def test_a_lead_over_a_rival_is_the_sign_test_of_the_pairs_that_differ_and_copies_count_once(n_ahead, n_behind):
    wins, rival = (np.repeat(each, [n_ahead, n_behind, 40]) for each in ([1.0, 0, 1], [0.0, 1, 1]))
    found = against_rival(wins, rival, wordings := np.arange(len(wins)))
    assert found == pytest.approx(stats.binomtest(n_ahead, n_ahead + n_behind).pvalue if n_ahead else 1, abs=0.005)
    assert against_rival(*(each.repeat(3) for each in (wins, rival, wordings))) == pytest.approx(found)
