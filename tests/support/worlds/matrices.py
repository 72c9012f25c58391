import numpy as np

from semlake.analysis.report.topics import matrices
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.ceilings import Pairs, correlate_pairs, noise_ceilings, over_participants
from support.worlds import NOISE, world
from support.worlds.alignment import AT, cosines, meanings

IT = AT | {"reference": "IT", "method": "spearman"}


def ranks(vectors):
    return Pairs(cosines(vectors)[np.triu_indices(len(vectors), 1)], "spearman")


@world(matrices.match, names=["The states of a match IT", "in layer 2"])
def match(tables, rng, kind):
    layers = [meanings(rng, kind, 30) for _ in range(3)]
    given = ranks(meanings(rng, kind, 30) + 3 * (kind is not NOISE) * layers[1])
    curve = [correlate_pairs(ranks(each), given, np.ones(len(each), bool)) for each in layers]
    tests = zip(curve, jackknife.clearly_above(curve, 0), jackknife.p_values_among(curve), strict=True)
    for layer, (each, is_clear, p_value) in enumerate(tests, 1):
        tables.add("matrix_rsa", IT, each.columns("r"), layer=layer, is_clear=is_clear, p_value=p_value)


@world(matrices.ceiling, names=["Every layer of a matches IT less well"])
def ceiling(tables, rng, kind):
    """The noise here is a layer that is as good as the mean of a participant's three fellows."""
    meaning = meanings(rng, kind, 30)
    words = np.ones(len(meaning), bool)
    people = [ranks(meaning + rng.normal(0, 0.7, meaning.shape)) for _ in range(7)]
    layer = (
        Pairs(sum(each.to_pool for each in people[4:]), "spearman") if kind is NOISE else ranks(meanings(rng, kind, 30))
    )
    lower, upper = noise_ceilings(people[:4], "spearman", words)
    own = over_participants([correlate_pairs(layer, each, words) for each in people[:4]])
    found = jackknife.combine([lower, own], [1, -1]).columns("shortfall", 2)
    tables.add("matrix_rsa", IT, found, layer=1, n_participants=4, lower_ceiling=lower.value, upper_ceiling=upper.value)
