"""One layer against its references: RSA, NN@k, strata, and forced choice less free association."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate, permutation_p_value
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.neighbors import overlaps, rank
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.strata import Strata
from semlake.analysis.steps.workspace import Workspace

References = Mapping[tuple[str, str | None], Similarity]
"""By name and condition."""
N_EXAMPLE_CUES, N_EXAMPLE_NEIGHBORS = 8, 5


class Comparisons:
    """Of one model's states under one strategy."""

    def __init__(self, work: Workspace, references: References, strata: Strata, **key: str) -> None:
        self._work, self._references, self._strata, self._key = work, references, strata, key
        self._ks = sorted({k for k in work.settings.neighbors if k < len(work.words) - 1})
        self._by_layer: dict[tuple[str, str | None], list[Estimate]] = defaultdict(list)
        self._differences: dict[str | None, list[Estimate]] = defaultdict(list)

    def compare(self, layer: int, states: Similarity) -> None:
        work, n_permutations = self._work, self._work.settings.permutations
        for (name, condition), reference in self._references.items():
            row = {**self._key, "layer": layer, "reference": name, "condition": condition}
            found = correlate(states, reference)
            self._by_layer[name, condition].append(found)
            is_tested = n_permutations and found.value is not None
            p_value = permutation_p_value(states, reference, n_permutations) if is_tested else None
            work.add("rsa", **row, **found.columns("r"), p_value=p_value)
            for k, overlap in overlaps(states, reference, self._ks).items():
                reason = "too few words for this k" if overlap is None else None
                work.add("neighbor_overlap", **row, k=k, overlap=overlap, n_words=found.n_words, reason=reason)
            for (by, stratum), words in self._strata.items():
                within = self._within(words, states, reference)
                work.add("rsa_strata", **row, stratified_by=by, stratum=stratum, **within.columns("r"))
        self._compare_paradigms(layer, states)

    def record_means(self) -> None:
        for (name, condition), estimates in self._by_layer.items():
            mean = jackknife.mean(estimates).columns("r")
            self._work.add("rsa_means", **self._key, reference=name, condition=condition, **mean)
        for condition, estimates in self._differences.items():
            self._add_difference(None, condition, jackknife.mean(estimates))

    def _within(self, words: np.ndarray, states: Similarity, reference: Similarity) -> Estimate:
        n_words, least = (
            int((words & states.has & reference.has).sum()),
            self._work.settings.min_stratum_words,
        )
        if n_words < least:
            return Estimate(None, n_words, reason=f"fewer than {least} words")
        return correlate(states.within(words), reference.within(words, self._work.shelve))

    def _compare_paradigms(self, layer: int, states: Similarity) -> None:
        for (name, condition), choice in self._references.items():
            if name == "forced_choice" and (association := self._references.get(("free_association", condition))):
                if np.array_equal(choice.has, association.has):
                    pair = [self._by_layer[each, condition][-1] for each in ("forced_choice", "free_association")]
                else:
                    pair = [
                        correlate(states, choice, association.has),
                        correlate(states, association, choice.has),
                    ]
                self._differences[condition].append(jackknife.combine(pair, [1, -1]))
                self._add_difference(layer, condition, self._differences[condition][-1])

    def _add_difference(self, layer: int | None, condition: str | None, difference: Estimate) -> None:
        self._work.add(
            "rsa_differences",
            **self._key,
            layer=layer,
            condition=condition,
            **difference.columns("difference", 2),
        )


def record_neighbors(work: Workspace, similarity: Similarity, **key: Any) -> None:
    spread = work.words[:: max(1, len(work.words) // N_EXAMPLE_CUES)][:N_EXAMPLE_CUES]
    cues = [cue for cue in work.settings.example_cues if cue in work.places] or spread
    rows = np.flatnonzero(work.mask(cues) & similarity.has)
    depth = min(N_EXAMPLE_NEIGHBORS, int(similarity.has.sum()) - 1)
    if depth > 0:
        for row, places in zip(rows, rank(similarity, rows, similarity.has, depth), strict=True):
            for number, place in enumerate(places, start=1):
                work.add("neighbors", **key, cue=work.words[row], rank=number, neighbor=work.words[place])
