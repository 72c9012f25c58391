import numpy as np

from semlake.analysis.report.topics import outside
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.divergence import divergence_test
from semlake.analysis.steps.ratings import _correlation
from support.worlds import LITTLE, NOISE, PLANTED, world
from support.worlds.reliability import answered, associations

TASK = {"paradigm": "free_association", "condition": "default"}
BESIDE_PEOPLE = TASK | {"other_model": "people", "other_condition": "default"}


def subjects(tables):
    for model in ("a", "b", "people"):
        tables.add("paradigms", TASK, model=model, is_imported=model == "people")
        tables.add("reliability", TASK, model=model, is_too_noisy=False)


def matches(rng, kind):
    """Yields the match of two answerers with a third. Only the second ever shares its associations."""
    theirs = associations(rng, n := 7 if kind is LITTLE else 60)
    reference = answered(rng, theirs)
    for own in (associations(rng, n), associations(rng, n) if kind is NOISE else theirs):
        yield correlate(answered(rng, own), reference).columns("r")


@world(outside.people, names=["b matches people"], never=["a matches"])
def people(tables, rng, kind):
    subjects(tables)
    for model, found in zip("ab", matches(rng, kind), strict=True):
        tables.add("behavior_comparisons", BESIDE_PEOPLE, found, model=model)


@world(outside.references, names=["answers of a (behaviour only) match norms"], never=["fastText"])
def references(tables, rng, kind):
    subjects(tables)
    for reference, found in zip(("fasttext", "norms"), matches(rng, kind), strict=True):
        tables.add("behavior_rsa", TASK, found, model="a", reference=reference)


def responses(rng, n_cues, n_runs, is_changed):
    """Returns the run, the cue and the word of each response. The later half of the runs may have other habits."""
    runs, cues = np.divmod(np.arange(2 * n_runs * n_cues), n_cues)
    return runs, cues, rng.binomial(5, np.where((runs >= n_runs) & is_changed, 0.7, 0.3))


@world(outside.other_responses, names=["responses of b differ from those of people"])
def other_responses(tables, rng, kind):
    subjects(tables)
    n = 7 if kind is LITTLE else 12
    for model in "ab":
        given = responses(rng, n, 8, model == "b" and kind is not NOISE)
        divergence, p_value = divergence_test(*given, np.arange(16) < 8, 199)
        tables.add("behavior_comparisons", BESIDE_PEOPLE, model=model, divergence=divergence, p_value=p_value, n_cues=n)


@world(outside.ratings, names=["ratings of a in “alike” correlate with “simlex”"])
def ratings(tables, rng, kind):
    pairs = sorted({tuple(sorted(rng.choice(25, 2, replace=False))) for _ in range(8 if kind is LITTLE else 50)})
    # A word raises or lowers all its pairs, so pairs are not independent.
    theirs, own = (rng.normal(size=25)[np.array(pairs)].sum(axis=1) + rng.normal(size=len(pairs)) for _ in range(2))
    own += 3 * theirs * (kind in (LITTLE, PLANTED))
    who = {"model": "a", "paradigm": "alike", "condition": "default"}
    tables.add("judgments", who)
    found = _correlation(*(dict(zip(pairs, each, strict=True)) for each in (own, theirs)))
    tables.add("rating_correlations", who, found, ratings="simlex")
