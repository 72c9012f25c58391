import numpy as np

from semlake.analysis.report.topics import reading_times as topic
from semlake.analysis.stats.reading import compare, fit_added
from support.worlds import LITTLE, NOISE, world


def fits(rng, kind, slopes):
    """Returns what the fits have in common, and a fit for each of some independent surprisals with these slopes."""
    texts = np.arange(5 if kind is LITTLE else 10).repeat(30)
    length, *surprisals = rng.normal(size=(1 + len(slopes), len(texts), 1))
    times = length[:, 0] + np.hstack(surprisals) @ slopes + rng.normal(size=len(texts)) + rng.normal(size=10)[texts] / 3
    at = {"name": "lab", "measure": "RT", "n_texts": texts.max() + 1}
    return at, [fit_added(times, length, each, texts) for each in surprisals]


@world(topic.slopes, names=["For a, a nat of a word's own surprisal goes with a change of −"])
@world(topic.reading_times, names=["The surprisal of a helps to predict “RT” in “lab”"])
def reading_times(tables, rng, kind):
    at, [fit] = fits(rng, kind, [0 if kind is NOISE else -1])
    tables.add("reading_fits", at, fit.gain.columns("gain", np.inf), fit.slopes[0].interval("slope", np.inf), model="a")


@world(topic.comparison, names=["The surprisal of b predicts “RT” in “lab” better than that of a."])
def comparison(tables, rng, kind):
    at, both = fits(rng, kind, [0.7, 0.7] if kind is NOISE else [0.2, 1.5])
    difference, p_value = compare(*(fit.gain for fit in both))
    found = difference.columns("difference", np.inf) | {"p_value": p_value, "p_holm": p_value}
    tables.add("reading_comparisons", at, found, model="a", other_model="b")
