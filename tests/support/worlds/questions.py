import numpy as np

from semlake.analysis.report.topics import questions
from semlake.analysis.stats.continuous import cross_validated_r2
from semlake.analysis.stats.correlation import as_similarities
from semlake.analysis.stats.permutations import p_values, permuted_within
from semlake.analysis.steps.triplets import _agreement, _compared
from support.worlds import LITTLE, NOISE, world

ODD = {"model": "a", "paradigm": "odd", "condition": "default"}
N_WORDS = 30


@world(questions.properties, names=["states of a predict “size”", "layer 2"])
def properties(tables, rng, kind):
    n = 8 if kind is LITTLE else 40
    states = rng.normal(size=(2, n, 3))
    label = rng.normal(size=n) + 3 * states[1, :, 0] * (kind is not NOISE)
    labellings = permuted_within(label, np.zeros(n, int), 39)
    scores = np.array([cross_validated_r2(each, labellings, np.arange(n) % 5) for each in states])
    for layer, (r2, p_value) in enumerate(zip(scores[:, 0], p_values(scores), strict=True), 1):
        at = {"model": "a", "strategy": "meaning", "label": "size", "layer": layer, "n_items": n}
        tables.add("property_probes", at, r2=r2, p_value=p_value, baseline_r2=0, baseline=["length"])


def drawn(rng, kind):
    triplets = rng.random((6 if kind is LITTLE else 150, N_WORDS)).argsort()[:, :3]
    return np.unique(np.sort(triplets), axis=0)


def meanings(rng):
    vectors = rng.normal(size=(N_WORDS, 4))
    return vectors @ vectors.T


def odd_places(similarities, triplets):
    return similarities[triplets[:, [1, 0, 0]], triplets[:, [2, 2, 1]]].argmax(axis=1)


@world(questions.triplets, names=["states of a predict the odd one out that people chose", "layer, 2,"])
def triplets(tables, rng, kind):
    layers, shown = [meanings(rng) for _ in range(3)], drawn(rng, kind)
    odd = odd_places(meanings(rng) if kind is NOISE else layers[2], shown)
    choices = np.take_along_axis(shown, (odd[:, None] + np.arange(3)) % 3, axis=1)
    for layer, cosines in enumerate(as_similarities(*layers)):
        found = _agreement(cosines, choices).columns("accuracy", is_signed=False)
        tables.add("triplet_agreement", ODD, found, subject="people", layer=layer, chance=1 / 3, n_distinct=len(shown))


@world(questions.as_people, names=["a chooses the same odd one out as people", "which is more than"])
def as_people(tables, rng, kind):
    theirs, shown = meanings(rng), drawn(rng, kind)
    sides = (odd_places(each, shown) for each in (meanings(rng) if kind is NOISE else theirs, theirs))
    words = [tuple(map(str, each)) for each in shown]
    found = _compared(*(dict(zip(words, np.eye(3)[odd][:, None, None].repeat(3, 2), strict=True)) for odd in sides))
    tables.add("triplet_comparisons", ODD, found, other_model="people")
