"""A layer's cosines under each centring that the analyses use, and the consensus of other models'."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Literal

import numpy as np

from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.workspace import Workspace

Centering = Literal["all", "none"] | int
"""On all words, on none, or on the training words of this seed."""


def word_splits(work: Workspace) -> dict[int, np.ndarray]:
    """Which words are held out under each seed."""
    settings, n = work.settings, len(work.words)
    if settings.test_words:
        return {0: work.mask(settings.test_words)}
    n_test = round(n * settings.test_share)
    # NumPy keeps a generator's raw bits stable between versions, but not its shuffles.
    return {seed: np.random.PCG64(seed).random_raw(n).argsort().argsort() < n_test for seed in settings.seeds}


def geometries(work: Workspace, model: str, strategy: str) -> Iterator[tuple[int, Geometry]]:
    """Layer 0 is the embedding, and is left out.

    The next layer is read and multiplied meanwhile, since much of the work on a layer uses one core.
    """
    states = work.states[model, strategy]
    has, layers = work.mask(states.items), [layer for layer in states.layers if layer]

    def load(layer: int) -> Geometry:
        return Geometry(work.in_word_order(states.items, states.layer(layer)), has)

    with ThreadPoolExecutor(1) as ahead:
        upcoming = (ahead.submit(load, layer) for layer in layers)
        for layer, (current, _) in zip(layers, pairwise(chain(upcoming, [None])), strict=True):
            assert current
            yield layer, current.result()


def cosines_under(geometry: Geometry, centering: Centering, splits: dict[int, np.ndarray]) -> Similarity:
    if centering == "all":
        return geometry.centered()
    if centering == "none":
        return geometry.uncentered(upper=True)
    return geometry.centered_on(~splits[centering], upper=True)


class Total:
    """A sum of cosine matrices. Only the words that all of them have count."""

    def __init__(self) -> None:
        self._sum: np.ndarray | None = None

    def add(self, similarity: Similarity) -> None:
        if not similarity.has.any():
            return
        if self._sum is None:
            self._sum, self._has = similarity.matrix.copy(), similarity.has
        else:
            self._sum += similarity.matrix
            self._has = self._has & similarity.has

    def close(self, work: Workspace) -> Similarity | None:
        return None if self._sum is None else Similarity(self._sum, self._has, work.shelve)


class Consensus:
    """Each family's layers are summed in a first pass. No statistic tells a sum from a mean."""

    def __init__(self, work: Workspace, states: list[tuple[str, str]], splits: dict[int, np.ndarray]) -> None:
        self._work, self._splits = work, splits
        self._centerings: list[Centering] = ["all", "none", *splits]
        self._families = {label: model["family"] for label, model in work.description["models"].items()}
        self._members: dict[tuple[str, str], list[str]] = defaultdict(list)
        for model, strategy in states:
            is_pinned = model in (work.settings.consensus or [model])
            if is_pinned and set(self._families.values()) != {self._families[model]}:
                self._members[strategy, self._families[model]].append(model)
        self._sums: dict[tuple[str, str, Centering], Similarity] = {}

    @property
    def member_states(self) -> list[tuple[str, str]]:
        return [(model, strategy) for (strategy, _), models in self._members.items() for model in models]

    def gather(self, progress: Callable[[int], None]) -> None:
        for (strategy, family), models in self._members.items():
            totals = {centering: Total() for centering in self._centerings}
            for _, geometry in (found for model in models for found in geometries(self._work, model, strategy)):
                for centering, total in totals.items():
                    total.add(cosines_under(geometry, centering, self._splits))
                progress(1)
            for centering, total in totals.items():
                if closed := total.close(self._work):
                    self._sums[strategy, family, centering] = closed

    def of(self, model: str, strategy: str, centering: Centering) -> Similarity | None:
        """Of every family but this model's. None if there is no other."""
        total = Total()
        for key, family_sum in self._sums.items():
            if (key[0], key[2]) == (strategy, centering) and key[1] != self._families[model]:
                total.add(family_sum)
        return total.close(self._work)
