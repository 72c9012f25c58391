from functools import cache

import numpy as np

from semlake.analysis.report.topics import probes as topic
from semlake.analysis.stats.design import make_design
from semlake.analysis.stats.gains import TokenBaseline, gain_over
from semlake.analysis.stats.permutations import p_values, probe_permutations
from semlake.analysis.stats.probes import confusion, macro_f1, predict
from semlake.analysis.stats.splits import groupings, make_folds
from support.worlds import LITTLE, NOISE, world

AT = {"model": "a", "strategy": "mean", "label": "mood", "is_masked": False, "features": "states", "split": "topic"}


@cache
def design_of(n):
    return make_design(np.arange(n) % 2, {"topic": np.arange(n) // 2 % 2})


def layers(rng, kind, n_layers=2, strength=3, n=40):
    """Returns a design and its states. Any signal is in the last layer."""
    design = design_of(8 if kind is LITTLE else n)
    states = rng.normal(size=(n_layers, len(design.label.codes), 4))
    states[-1] += (kind is not NOISE) * strength * design.label.codes[:, None]
    return design, states


@world(topic.probes, names=["“mood” can be read from the states of a", "at layer 1, with each topic held out"])
def probes(tables, rng, kind, subset=None):
    design, states = layers(rng, kind)
    test = probe_permutations(design, 99)
    scores = np.array([macro_f1(confusion(test.labellings, predict(x, test.labellings, test.folds))) for x in states])
    for layer, p_value in enumerate(p_values(scores)):
        found = {"f1": scores[layer, 0], "chance": 0.5, "p_value": p_value, "n_items": states.shape[1]}
        tables.add("probes", AT, found, probe="centroid", layer=layer, subset=subset)


@world(topic.gains, names=["The states of a tell more about “mood”", "layer 1 adds"])
def gains(tables, rng, kind, subset=None):
    design, states = layers(rng, kind, n=60)
    labels, items = design.label.codes, make_design(design.label.codes)
    tokens = rng.poisson(2, (len(labels), 6))
    groups = [groupings(items, ())[0] % 15]
    baseline = TokenBaseline(tokens, labels, make_folds(design, ["topic"]), groups)
    for layer, own in enumerate(states):
        gain, p_value = gain_over(baseline.alone, baseline.joined_by(own))
        found = {"tokens_f1": baseline.alone.value, "p_value": p_value, "n_items": len(labels)}
        tables.add("probe_gains", AT, found, gain.interval("gain"), layer=layer, subset=subset)
