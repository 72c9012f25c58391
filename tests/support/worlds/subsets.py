import numpy as np

from semlake.analysis.report.topics import subsets as topic
from semlake.analysis.stats.continuous import cross_validated_r2
from semlake.analysis.stats.permutations import p_values, permuted_within
from support.worlds import world
from support.worlds.pairs import baseline, minimal_pairs
from support.worlds.probes import AT, gains, layers, probes
from support.worlds.separation import separation


def in_two_subsets(finding, fill, claim):
    @world(finding, names=["For a, ", f"{claim} in 2 of 2 subsets"])
    def both(tables, rng, kind):
        for subset in "xy":
            fill(tables, rng, kind, subset)


def properties(tables, rng, kind, subset):
    design, [states] = layers(rng, kind, n_layers=1)
    values, places = design.label.codes + rng.normal(0, 0.1, len(states)), np.arange(len(states))
    r2 = cross_validated_r2(states, permuted_within(values, 0 * places, 59), places // 2 % 2)
    found = {"r2": r2[0], "baseline_r2": 0, "p_value": p_values(r2[None])[0], "n_items": len(states)}
    tables.add("property_probes", AT, found, layer=1, subset=subset)


in_two_subsets(topic.probes, probes, "can be read from the states")
in_two_subsets(topic.gains, gains, "than counting tokens does")
in_two_subsets(topic.separation, separation, "cluster")
in_two_subsets(topic.properties, properties, "can be predicted from the states")
in_two_subsets(topic.minimal_pairs, minimal_pairs, "above chance")
in_two_subsets(topic.baseline, baseline, "with fewer tokens")
