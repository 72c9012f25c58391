import numpy as np

from semlake.analysis.report.topics import separation as topic
from semlake.analysis.stats.gdv import gdv_distances, gdv_estimate, gdv_scores
from semlake.analysis.stats.jackknife import among_the_best, combine
from semlake.analysis.stats.permutations import p_values, permute_labels
from support.worlds import NOISE, world
from support.worlds.probes import AT, layers


def add_curve(tables, design, states, subset=None, with_best=False):
    labellings, distances = permute_labels(design, 39 if with_best else 59), [*map(gdv_distances, states)]
    scores = np.array([gdv_scores(each, design.label, labellings) for each in distances])
    is_best = [True] * len(states)
    if with_best:
        groups = [np.arange(states.shape[1]) // 2]
        is_best = among_the_best([combine([gdv_estimate(each, design.label, groups)], [-1]) for each in distances])
    for layer, p_value in enumerate(p_values(-scores)):
        found = {"gdv": scores[layer, 0], "null_mean": scores[layer, 1:].mean(), "p_value": p_value}
        tables.add("gdv", AT, found, layer=layer, is_best=is_best[layer], n_items=states.shape[1], subset=subset)


@world(topic.separation, names=["In a, texts with the same “mood” cluster", "at layer 1"])
def separation(tables, rng, kind, subset=None):
    add_curve(tables, *layers(rng, kind), subset)


@world(topic.peak, names=["cluster most in layer 2."])
def peak(tables, rng, kind):
    """With no peak, every layer separates the classes equally well."""
    design, states = layers(rng, kind, n_layers=3)
    add_curve(tables, design, states + (kind is NOISE) * design.label.codes[:, None], with_best=True)
