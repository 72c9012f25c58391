import numpy as np

from semlake.analysis.report.topics import ridge
from semlake.analysis.stats.regression import HeldOutRidge
from support.worlds import LITTLE, NOISE, world
from support.worlds.alignment import AT, reliable, views


@world(ridge.ridge, names=["In a, forced choice helps"])
def gain(tables, rng, kind):
    n = 27 if kind is LITTLE else 150
    lexical, deep, other = rng.normal(size=(3, n, 4))
    sources = np.hstack([lexical, deep]), lexical, other if kind is NOISE else deep
    model = HeldOutRidge(np.ones(n, bool), np.arange(n) < n // 3)
    states, *predictors = (model.pairs(views(rng, each, 0.3)[0]) for each in sources)
    baseline = model.fit(states, predictors[:1])
    [found] = model.gains([model.fit(states, predictors)], baseline)
    fit = {"features": "baseline+forced_choice", "paradigms": ["forced_choice"], "baseline_r2": baseline.r2}
    reliable(tables)
    tables.add("regression_gains", AT, fit, found.interval("delta_r2"), n_test_words=found.n_words)
