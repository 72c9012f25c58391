"""The consensus: what the layers of other families' models have in common."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.blocks import map_blocks
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.sampling import first_by_chance
from semlake.analysis.stats.similarity import Similarity, on_demand
from semlake.analysis.step import Input
from semlake.lake.settings import Section

Centering = Literal["all", "none"] | int
"""States are centred on all words, on none, or on the training words of this seed."""


class Members(Input):
    """It holds the states that enter a consensus, by strategy and family."""

    reads = ("states", "models.family", "models.twin_of")

    class Settings(Section):
        consensus: list[str] = []
        """The labels of the models that may enter a consensus, which is the mean geometry of a study's other models. By
        default, all may."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        check_known("consensus", settings.consensus, facts.models, "study's models")

    def start(self) -> None:
        self._families, twins = self.read("models.family"), self.read("models.twin_of")
        self.states: dict[tuple[str, str], list[States]] = defaultdict(list)
        trained = {family for label, family in self._families.items() if label not in twins}
        for states in self.read("states") if len(trained) > 1 else ():
            is_member = states.model in (self.settings.consensus or [states.model]) and states.model not in twins
            if is_member and states.is_of_words and states.layers:
                self.states[states.strategy, self._families[states.model]].append(states)

    def others(self, model: str, strategy: str | None) -> list[tuple[str, str]]:
        """Returns the keys of the states behind this model's consensus: those of every family but its own."""
        return [key for key in self.states if key[0] == strategy and key[1] != self._families[model]]


class Splits(Input):
    """It says which words the ridge holds out under each seed."""

    class Settings(Section):
        seeds: list[NonNegativeInt] = [0]
        """The seeds for splitting the words into a training set and a test set. The ridge regression that predicts a
        layer's similarities is repeated for each."""
        test_share: float = Field(0.2, gt=0, lt=1)
        """The share of the words that the ridge regression is tested on, and not fitted to."""
        test_words: list[str] = []
        """The words to test the ridge regression on, in place of random splits. Give a list, or a file with one word a
        line."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        check_known("test_words", settings.test_words, set(facts.words), "study's words")

    def start(self) -> None:
        settings, n = self.settings, len(self.work.words)
        self.is_test = {seed: first_by_chance(n, round(n * settings.test_share), seed) for seed in settings.seeds}
        if settings.test_words:
            self.is_test = {0: self.work.words.mask(settings.test_words)}

    def cosines(self, geometry: Geometry, centering: Centering) -> Similarity:
        """They are made as they are read. But for `all`, only those above the diagonal are valid."""
        if centering == "all":
            return geometry.centered(on_demand)
        if centering == "none":
            return geometry.uncentered(upper=True, keep=on_demand)
        return geometry.centered_on(~self.is_test[centering], upper=True, keep=on_demand)


class Consensus(Input):
    """Each family's layers are summed in a first pass. No statistic tells a sum from a mean."""

    reads = (Members, Splits)

    def start(self) -> None:
        work, members = self.work, self.read(Members).states
        self.strategies = sorted({strategy for strategy, _ in members})
        self._latest: dict[Centering, tuple[Any, Similarity | None]] = {}
        self._room = iter(range(work.cached_matrices))
        centerings, at_once = ["all", "none", *self.read(Splits).is_test], 1 + work.spare_matrices
        turns = [centerings[start : start + at_once] for start in range(0, len(centerings), at_once)]
        self._sums: dict[tuple[str, str], dict[Centering, Similarity]] = {
            key: work.remember((Consensus, *family), dict) for key, family in members.items()
        }
        new = [key for key in members if not self._sums[key]]  # another date's part may have summed the others
        if n_layers := sum(len(states.layers) for key in new for states in members[key]):
            with work.bar("Consensus", n_layers * len(turns), "layers") as advance:
                for key, turn in itertools.product(new, turns):
                    self._sums[key] |= self._sum_family(members[key], turn, advance)

    def of(self, model: str, strategy: str, centering: Centering = "all") -> Similarity | None:
        """Returns None if no other family has states under this strategy."""
        keys = self.read(Members).others(model, strategy)
        if self._latest.get(centering, [None])[0] != keys:
            others = [self._sums[key][centering] for key in keys if centering in self._sums[key]]
            total = others[0] if others else None
            if len(others) > 1:
                has = np.logical_and.reduce([each.has for each in others])
                total = Similarity(
                    lambda rows: np.sum([each.rows(rows) for each in others], axis=0), has, self.work.shelve
                )
            self._latest[centering] = keys, total
        return self._latest[centering][1]

    def _sum_family(
        self, family: list[States], turn: list[Any], advance: Callable[[float], None]
    ) -> dict[Centering, Similarity]:
        shards = [states.shard.fingerprint for states in family]
        saved_as = [self.work.fingerprint(Splits), shards, self.work.facts.standardize, turn]
        if (totals := self.work.checkpoints.load(saved_as)) is None:
            totals = [[None, None] for _ in turn]
            for layer in (Layer(states, number) for states in family for number in states.layers):
                # The geometry comes first, since reading the layer for it measures the spread too.
                if layer.geometry and not layer.states.is_dominated(layer.number):
                    for centering, total in zip(turn, totals, strict=True):
                        _add(total, self.read(Splits).cosines(layer.geometry, centering))
                if next(self._room, None) is not None:
                    layer.keep_geometry(self.work.shelve)
                layer.release()
                advance(1)
            self.work.checkpoints.save(saved_as, totals)
        else:
            advance(sum(len(states.layers) for states in family))
        return {
            centering: Similarity(matrix.__getitem__, has, self.work.shelve)
            for centering, (matrix, has) in zip(turn, totals, strict=True)
            if matrix is not None
        }


def _add(total: list[Any], similarity: Similarity) -> None:
    """`total` is a sum and the words that all its terms have."""
    if not similarity.has.any():
        return
    if total[0] is None:
        total[:] = np.zeros((len(similarity.has),) * 2, np.float32), similarity.has
    map_blocks(lambda rows: np.add(total[0][rows], similarity.rows(rows), out=total[0][rows]), *total[0].shape)
    total[1] = total[1] & similarity.has
