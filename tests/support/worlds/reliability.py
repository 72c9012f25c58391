from itertools import combinations

import numpy as np
from scipy import sparse

from semlake.analysis.report.topics import reliability
from semlake.analysis.stats.agreement import correlate_answers
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.counts import ppmi, row_cosines
from semlake.analysis.steps.paraphrases import agreement
from support.worlds import LITTLE, NOISE, world


def associations(rng, n_cues):
    """Returns each cue's chances of 30 responses. Cues of one kind have the same favourites."""
    return rng.dirichlet(np.full(30, 0.3), 4)[rng.permutation(n_cues) % 4]


def answered(rng, chances):
    return row_cosines(ppmi(sparse.csr_array(rng.multinomial(40, chances))))


@world(reliability.paraphrases, names=["Between 3 wordings of", "the answers of a agree at"])
def paraphrases(tables, rng, kind):
    n = 7 if kind is LITTLE else 60
    if rng.random() < 0.5:
        shared = associations(rng, n)
        answers = [answered(rng, associations(rng, n) if kind is NOISE else shared) for _ in range(3)]
        pairs = [correlate(*each) for each in combinations(answers, 2)]
    else:
        ratings = rng.normal(size=(3, n)) + 2 * rng.normal(size=n) * (kind is not NOISE)
        pairs = [correlate_answers(*each, np.arange(n)[:, None]) for each in combinations(ratings, 2)]
    tables.add("paraphrase_agreement", agreement(pairs), model="a", paradigm="task", conditions=["default", "x", "y"])
