import numpy as np

from semlake.analysis.report.topics import controls
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.choices import N_FOLDS, ChoiceModel, Choices
from semlake.analysis.stats.correlation import correlate, correlate_given
from semlake.analysis.stats.permutations import p_values, standardized
from support.worlds import LITTLE, NOISE, world
from support.worlds.alignment import AT, cosines, meanings, reliable, views

SCORED = AT | {"reference": "scored_choice"}


def add_partials(tables, rng, kind, names):
    """The states hold a simple part, which is the control, and a deep one. Noise shares only the first."""
    simple, deep = meanings(rng, kind), meanings(rng, kind)
    [control] = views(rng, simple, 0)
    [states] = views(rng, np.hstack([simple, deep]), 0.3)
    [answers] = views(rng, np.hstack([simple, meanings(rng, kind) if kind is NOISE else deep]), 0.3)
    own, partial = correlate_given(states, answers, [control])
    reliable(tables)
    tables.add("rsa_means", SCORED, correlate(states, answers).columns("r"))
    for name in names:
        tables.add("rsa_controls", SCORED, own.interval("control_r"), partial.columns("partial_r"), control=name)


@world(controls.embeddings, names=["In a, scored choice still matches", "input embeddings", "output embeddings"])
def embeddings(tables, rng, kind):
    add_partials(tables, rng, kind, ["layer_0", "output_embedding"])


@world(controls.explanations, names=["In a, scored choice keeps r = 0."])
def explanations(tables, rng, kind):
    add_partials(tables, rng, kind, ["all"])


@world(controls.strongest_control, names=["In a, one control alone, the spelling,"])
def strongest_control(tables, rng, kind):
    states, answers, alike = views(rng, meanings(rng, kind), 0.3, 1, 0.3)
    for name in ("category", "spelling"):
        [control] = [alike] if name == "spelling" and kind is not NOISE else views(rng, meanings(rng, kind), 0)
        tables.add(
            "rsa_controls", SCORED, correlate_given(states, answers, [control])[0].columns("control_r"), control=name
        )


@world(controls.choices, names=["The states of a help", "Layer 2"])
def choices(tables, rng, kind):
    n_words, n = 7 if kind is LITTLE else 20, 150
    layers = [cosines(rng.normal(size=(n_words, 5))).astype(np.float32) for _ in range(2)]
    drawn = rng.random((n, n_words)).argsort(axis=1)[:, :5]
    cues, options = drawn[:, :1], drawn[:, 1:]
    picked = (rng.gumbel(size=options.shape) + 4 * (kind is not NOISE) * layers[1][cues, options]).argmax(axis=1)
    pairs = np.stack(np.broadcast_arrays(cues, options))
    made = Choices(options, pairs, picked, np.full(n, -1), cues, cues[:, 0] % N_FOLDS)
    fits = list(map(ChoiceModel(made, np.ones(n_words, bool), 39).fit, layers))
    for layer, p_value in enumerate(p_values(standardized(np.array([fit.scores for fit in fits])))):
        who = {"subject": "a", "paradigm": "forced_choice", "n_choices": n, "p_value": p_value}
        tables.add("choice_fits", AT, who, fits[layer].gain.columns("gain", np.inf), layer=layer + 1)


@world(controls.twins, names=["An untrained copy of a does worse"], never=["no learning"])
def twins(tables, rng, kind):
    answers, *both = views(rng, meanings(rng, kind), 0.3, 1 if kind is NOISE else 0.3, 1 if kind is NOISE else 5)
    trained, untrained = (correlate(each, answers) for each in both)
    found = jackknife.combine([trained, untrained], [1, -1]).interval("difference", 2)
    found |= {"trained": trained.value, "untrained": untrained.value, "n_items": trained.n_words}
    reliable(tables)
    tables.add("twin_differences", SCORED, found, twin="untrained", measure="rsa")
