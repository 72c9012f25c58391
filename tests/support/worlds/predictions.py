import numpy as np

from semlake.analysis.report.topics import predictions as topic
from semlake.analysis.stats.shares import accuracy
from support.worlds import LITTLE, NOISE, world
from support.worlds.subsets import in_two_subsets


@world(topic.predictions, names=["For a, the predicted pattern of surprisal holds", "above chance (33%)"])
def predictions(tables, rng, kind, subset=None):
    """The first of three surprisals is to be the highest."""
    surprisals = rng.normal([3 * (kind is not NOISE), 0, 0], size=(8 if kind is LITTLE else 60, 3))
    found = accuracy(1.0 * (surprisals.argmax(axis=1) == 0), np.arange(len(surprisals)), 1 / 3)
    tables.add("predictions", found, model="a", subset=subset, chance=1 / 3, n=len(surprisals))


in_two_subsets(topic.subsets, predictions, "more often than chance")
