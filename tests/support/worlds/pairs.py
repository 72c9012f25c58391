import numpy as np

from semlake.analysis.report.topics import pairs as topic
from semlake.analysis.stats.shares import accuracy, against_rival
from support.worlds import LITTLE, NOISE, world


def add_pairs(tables, rng, kind, subset=None, level=0.5):
    """The baseline is right at this level, and with no effect so is the model. A third of its pairs are ties."""
    wordings = np.arange(8 if kind is LITTLE else 150)
    wins = 1.0 * (rng.random(len(wordings)) < (level if kind is NOISE else 0.97))
    rival = rng.choice([0, 0.5, 1], len(wordings), p=[5 / 6 - level, 1 / 3, level - 1 / 6])
    found = {"baseline_accuracy": rival.mean(), "baseline_p_value": against_rival(wins, rival, wordings)}
    at = {"model": "a", "measure": "total", "subset": subset, "n_pairs": len(wins)}
    tables.add("minimal_pairs", at, accuracy(wins, wordings, 0.5), found)


@world(topic.minimal_pairs, names=["For a, the acceptable text", "above chance"])
def minimal_pairs(tables, rng, kind, subset=None):
    add_pairs(tables, rng, kind, subset)


@world(topic.baseline, names=["a does better"])
def baseline(tables, rng, kind, subset=None):
    add_pairs(tables, rng, kind, subset, level=0.7)
