import itertools

import numpy as np

from semlake.analysis.report.topics import layers
from semlake.analysis.stats.cka import alignment_scores, kernel
from semlake.analysis.stats.permutations import p_values
from support.worlds import NOISE, world
from support.worlds.alignment import meanings


@world(layers.closest_layers, names=["Layer 2 of a and layer 1 of b"])
def closest_layers(tables, rng, kind):
    first, second = ([meanings(rng, kind, 20) for _ in range(2)] for _ in "ab")
    if kind is not NOISE:
        second[0] = first[1] + 0.3 * second[0]
    kernels = [np.array([kernel(each @ each.T) for each in own]) for own in (first, second)]
    scores = alignment_scores(*kernels, 39).reshape(4, -1)
    at = {"model": "a", "other_model": "b", "strategy": "meaning", "n_items": len(first[0])}
    for (one, other), cka, p in zip(itertools.product((1, 2), repeat=2), scores[:, 0], p_values(scores), strict=True):
        tables.add("layer_alignment", at, layer=one, other_layer=other, cka=cka, p_value=p)
