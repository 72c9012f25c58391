import numpy as np

from semlake.analysis.report.topics import specificity
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate
from support.worlds import NOISE, world
from support.worlds.alignment import AT, meanings, views


@world(specificity.specificity, names=["the answers in scored choice fit their own model's states better"])
def advantage(tables, rng, kind):
    """In noise the models share all their meanings, and one is only noisier than the other."""
    shared = meanings(rng, kind)
    own = [np.hstack([shared, meanings(rng, kind) * (kind is not NOISE)]) for _ in "ab"]
    states, answers = zip(
        *(views(rng, each, spread, 0.4) for each, spread in zip(own, (0.3, 0.6), strict=True)), strict=True
    )
    found = jackknife.diagonal_advantage([[correlate(one, other) for other in states] for one in answers])
    who = AT | {"paradigm": "scored_choice"}
    tables.add("reliability", who, is_too_noisy=False)
    tables.add("specificity", who)
    tables.add("specificity_advantage", who, found.columns("advantage", 2), n_models=2)
