import numpy as np

from semlake.analysis.report.topics import alignment
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import as_similarities, correlate
from support.worlds import LITTLE, NOISE, world


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


@world(alignment.difference, names=["In a, free association matches"])
def difference(tables, rng, kind):
    meaning = rng.normal(size=(7 if kind is LITTLE else 60, 5))
    spreads = (0.3, 1, 1) if kind is NOISE else (0.3, 3, 0.3)
    states, *answers = as_similarities(*(cosines(meaning + rng.normal(0, each, meaning.shape)) for each in spreads))
    found = jackknife.combine([correlate(states, each) for each in answers], [1, -1])
    tables.add("reliability", model="a", is_too_noisy=False)
    tables.add("rsa_differences", found.columns("difference", 2), model="a", strategy="meaning", condition="default")
