from itertools import product

import numpy as np

from semlake.analysis.report.topics import causal
from semlake.analysis.stats.causal import class_rise, class_rise_estimate, steering_p_values
from semlake.analysis.steps.swaps import swap_results
from support.worlds import LITTLE, NOISE, world

AT = {"model": "a", "intervention": "it", "strategy": "meaning"}


@world(
    causal.swap,
    names=["own position in layer 1, a takes on", "By layer 2, a hardly reads", "moved to the prompt's last token"],
)
def swap(tables, rng, kind):
    """Under noise each swap gains just half, which is the most that must not be called most."""
    patterns, words = rng.normal(size=(6 if kind is LITTLE else 12, 20)), [f"w{n}" for n in range(20)]
    rows = []
    for cue, own in enumerate(patterns):
        pair = {"cue": words[cue], "donor": words[(cue + 1) % len(patterns)], "words": words, "kl": 0}
        rows.append(pair | {"arm": "unchanged", "position": None, "log_probabilities": own})
        for position, layer in product(("cue", "last"), (1, 2)):
            share = rng.normal(0.5, 0.2) if kind is NOISE else float((position == "cue") == (layer == 1))
            changed = own + share * (patterns[(cue + 1) % len(patterns)] - own) + rng.normal(0, 0.1, len(words))
            rows.append(pair | {"arm": "donor", "position": position, "layer": layer, "log_probabilities": changed})
    for table, row in swap_results(rows):
        if table == "swap_effects":
            tables.add(table, AT, row)


@world(
    causal.steering, names=["On 4 prompts, steering a toward “animals” moves its answers", "in layer 2 with strength 2"]
)
def steering(tables, rng, kind):
    """Each direction moves each word by an amount of its own, alike for all cues."""
    n_words, settings = 6 if kind is LITTLE else 16, list(product((1, 2), (-1.0, 2.0)))
    is_in, counts = np.arange(n_words) % 2 == 0, np.ones((4, n_words), bool)
    rises = rng.normal(size=(4, 40, 1, n_words)) + rng.normal(size=(4, 40, 4, n_words))
    rises[-1, 0] += 5 * is_in * (kind is not NOISE)
    p_values, _ = steering_p_values(class_rise(rises, is_in, counts), np.array(settings)[:, 1])
    for (layer, strength), own, p_value in zip(settings, rises, p_values, strict=True):
        found = class_rise_estimate(own[0], is_in, counts).interval("effect", np.inf)
        sizes = {"n_cues": 4, "n_words": n_words, "toward": "animals"}
        tables.add("steering_effects", AT, found, sizes, layer=layer, strength=strength, p_value=p_value)
