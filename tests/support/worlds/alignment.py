import numpy as np

from semlake.analysis.report.topics import alignment
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import as_similarities, correlate
from support.worlds import LITTLE, NOISE, world

AT = {"model": "a", "strategy": "meaning", "condition": "default"}


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


def meanings(rng, kind, n=40):
    return rng.normal(size=(7 if kind is LITTLE else n, 5))


def views(rng, meaning, *spreads):
    """Each is a noisy view of the same meanings."""
    return as_similarities(*(cosines(meaning + rng.normal(0, each, meaning.shape)) for each in spreads))


def reliable(tables):
    tables.add("reliability", model="a", is_too_noisy=False)


def add_matches(tables, rng, kind, references, **more):
    """Only the last reference has the planted match."""
    meaning = meanings(rng, kind)
    layers = views(rng, meaning, 0.3, 0.3)
    for reference in references:
        is_planted = kind is not NOISE and reference == references[-1]
        [own] = views(rng, meaning if is_planted else meanings(rng, kind), 0.3)
        found = jackknife.mean([correlate(each, own) for each in layers])
        tables.add("rsa_means", AT, found.columns("r"), reference=reference, **more)


@world(alignment.match, names=["In a, words that go together in the answers to scored choice"], never=["free"])
def match(tables, rng, kind):
    reliable(tables)
    add_matches(tables, rng, kind, ["free_association", "scored_choice"])


@world(alignment.other_references, names=["of a match fastText"], never=["BERT"])
def other_references(tables, rng, kind):
    add_matches(tables, rng, kind, ["bert", "fasttext"], condition=None)


@world(alignment.difference, names=["In a, free association matches"])
def difference(tables, rng, kind):
    spreads = (0.3, 1, 1) if kind is NOISE else (0.3, 3, 0.3)
    states, *answers = views(rng, meanings(rng, kind, 60), *spreads)
    found = jackknife.combine([correlate(states, each) for each in answers], [1, -1])
    reliable(tables)
    tables.add("rsa_differences", AT, found.columns("difference", 2))


@world(alignment.best_layers, names=["peaks in layer 3"])
def best_layers(tables, rng, kind):
    """The noise here is a match that is the same in every layer."""
    answers, *layers = views(rng, meanings(rng, kind), 0.3, 1, 1, 1 if kind is NOISE else 0.1, 1)
    curve = [correlate(each, answers) for each in layers]
    best = [layer for layer, is_best in enumerate(jackknife.among_the_best(curve), 1) if is_best]
    reliable(tables)
    tables.add("rsa_means", AT, jackknife.mean(curve).columns("r"), reference="scored_choice", best_layers=best)
    for layer, each in enumerate(curve, 1):
        tables.add("rsa", AT, each.columns("r"), reference="scored_choice", layer=layer)
