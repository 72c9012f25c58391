"""The analysis of labelled texts: probes and separation, for each model's states."""

from collections.abc import Callable

import numpy as np

from semlake.analysis.stats.text_features import delta_features, mean_features, token_counts
from semlake.analysis.steps.labellings import Labels
from semlake.analysis.steps.probing import Probing
from semlake.analysis.steps.separation import Separation
from semlake.analysis.steps.workspace import Workspace
from semlake.lake.schemas.raw import MASKED

FEATURES = {"deltas": delta_features, "states": mean_features}


def analyze_texts(work: Workspace, model: str, stored_as: str, advance: Callable[[int], None]) -> None:
    settings, states, strategy = work.settings, work.states[model, stored_as], stored_as.removesuffix(MASKED)
    key = {"model": model, "strategy": strategy, "is_masked": stored_as != strategy}
    labels = Labels(work.store.read("items", study=work.study), settings, states.items)
    is_generated, kept = strategy == "generated", np.ones(len(states.items), bool)
    if is_generated:
        answers = work.store.read("encodings", study=work.study, model=model, strategy=strategy)[
            "output_ids"
        ].to_pylist()
        # A step needs two tokens. Every kind of feature uses the same texts, so that they can be compared.
        kept = np.array([len(answer) >= 2 for answer in answers])
    probings = {}
    if settings.probes:
        for kind in settings.probes.features if is_generated else ["states"]:
            probings[kind] = Probing(work, labels, kept, **key, features=kind)
        if is_generated and not key["is_masked"]:
            control = Probing(work, labels, kept, **key, features="tokens")
            control.probe(None, token_counts(answers))
            control.record()
    separation = settings.separation and Separation(work, labels, states.items, kept, **key)
    for layer in states.layers:
        for kind, probing in probings.items():
            probing.probe(layer, FEATURES[kind](states.tokens(layer)) if is_generated else states.layer(layer))
        if separation:
            separation.measure(layer, states.layer(layer))
        advance(1)
    for probing in probings.values():
        probing.record()
    if separation:
        separation.record()
