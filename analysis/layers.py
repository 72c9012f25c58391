"""A model's states under one strategy, and one layer of them as the steps get it."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from semlake.analysis.items import Items
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Keep, Similarity
from semlake.analysis.stats.spread import LEAST_AGREEMENT, Spread, spread, standardized
from semlake.analysis.stats.text_features import delta_features, mean_features
from semlake.lake.activations import Activations
from semlake.lake.schemas.raw import MASKED
from semlake.lake.shards import Shard

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])
ALL_DOMINATED = "a few dimensions dominate every layer, which `standardize = true` under [analysis] would mend"


class Memo:
    """It holds what steps derive from it, for as long as it is itself in use."""

    def __init__(self) -> None:
        self.remembered: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self.remembered:
            self.remembered[key] = compute()
        return self.remembered[key]


def remembered(method: Method) -> Method:
    """Keeps a method's result in its first argument, which is a layer, its states or their subject."""

    @wraps(method)
    def once(self: Any, memo: Memo, *more: Hashable) -> Any:
        return memo.remember((self, method, *more), lambda: method(self, memo, *more))

    return cast(Method, once)


class Subject(Memo):
    """It stands for one model, and remembers what serves all of that model's strategies."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.model = model


class States(Memo):
    def __init__(self, shard: Shard, subject: Subject, words: Items | None, standardize: bool = False) -> None:
        """`words` are the study's, or None if these are the states of its texts."""
        super().__init__()
        self.shard, self.subject, self.model, self.stored = shard, subject, subject.model, Activations(shard)
        self.is_of_words, self.strategy = words is not None, shard.key["strategy"]
        self._standardize, self._spreads = standardize, dict[int, Spread]()
        self.items = Items(self.stored.items) if words is None else words
        """A layer's similarities have a row for each of these, whether or not it has a state."""
        # A word's layer 0 is its embedding, which comparisons of geometry leave out.
        self.layers = [layer for layer in self.stored.layers if layer or words is None]
        self.key: dict[str, Any] = {"model": self.model, "strategy": self.strategy}
        """These columns name it in a row."""
        if words is None:
            self.strategy = self.strategy.removesuffix(MASKED)
            self.key |= {"strategy": self.strategy, "is_masked": self.strategy != shard.key["strategy"]}

    def as_compared(self, vectors: np.ndarray) -> np.ndarray:
        """Applies `standardize` to an array that has a row for each stored item."""
        return standardized(vectors) if self._standardize else vectors

    def vectors(self, layer: int, *, is_lazy: bool = False) -> np.ndarray:
        """Unless it `is_lazy`, the layer's spread is measured on the way, which saves reading it for that."""
        stored = self.stored.layer(layer)
        if not is_lazy and layer not in self._spreads:
            self._spreads[layer] = spread(stored)
        return self.as_compared(stored)

    def spread(self, layer: int) -> Spread:
        if layer not in self._spreads:
            self.vectors(layer)
        return self._spreads[layer]

    def is_dominated(self, layer: int) -> bool:
        """Says whether a few dimensions decide the layer's cosines, so that nothing may rest on them."""
        agreement = None if self._standardize else self.spread(layer).standardized_r
        return agreement is not None and agreement < LEAST_AGREEMENT

    def sound(self, by_layer: Mapping[int, Value]) -> dict[int, Value]:
        """Leaves the dominated layers out of a curve, before its mean or its best layer is taken."""
        return {layer: each for layer, each in by_layer.items() if not self.is_dominated(layer)}

    def mean(self, by_layer: Mapping[int, Estimate]) -> Estimate:
        """Averages a curve of comparisons with the layers' cosines."""
        if sound := self.sound(by_layer):
            return jackknife.mean([*sound.values()])
        return Estimate(None, min(each.n_words for each in by_layer.values()), reason=ALL_DOMINATED)

    def with_mean(self, by_layer: Mapping[int, Estimate]) -> dict[int | None, Estimate]:
        return {**by_layer, None: self.mean(by_layer)} if by_layer else {}  # type: ignore[dict-item]

    def arranged(self, layer: int) -> np.ndarray:
        return self.items.arrange(self.stored.items, self.vectors(layer))

    def geometry(self, layer: int, *, is_lazy: bool = False) -> Geometry:
        return self.geometry_of(self.vectors(layer, is_lazy=is_lazy), is_lazy=is_lazy)

    def geometry_of(self, stored: np.ndarray, *, is_lazy: bool = False) -> Geometry:
        vectors = self.items.arrange(self.stored.items, stored)
        return Geometry(vectors, self.items.mask(self.stored.items) & ~np.isnan(vectors[:, 0]), is_lazy=is_lazy)


class Layer(Memo):
    def __init__(self, states: States, number: int) -> None:
        super().__init__()
        self.states, self.number, self.key = states, number, {**states.key, "layer": number}

    @cached_property
    def vectors(self) -> np.ndarray:
        """It has a row for each stored item."""
        return self.states.vectors(self.number)

    @cached_property
    def geometry(self) -> Geometry:
        if bring_back := self.states.remembered.get((Geometry, self.number)):
            return bring_back()
        return self.states.geometry(self.number)

    def keep_geometry(self, keep: Keep) -> None:
        """Saves the next reader of this layer its Gram product."""
        vectors = partial(self.states.arranged, self.number)
        self.states.remember((Geometry, self.number), lambda: self.geometry.put_away(keep, vectors))

    @cached_property
    def cosines(self) -> Similarity:
        """They are centred on all items."""
        return self.geometry.centered()

    def rsa(self, reference: Similarity) -> Estimate:
        return self.remember(reference, lambda: correlate(self.cosines, reference))

    def features(self, kind: str) -> np.ndarray:
        """Returns what a probe reads: the `states`, or of generated tokens also their `deltas`."""
        if not self.states.stored.has_tokens:
            return self.vectors
        tokens = self.remember("tokens", lambda: self.states.stored.tokens(self.number))
        pool = delta_features if kind == "deltas" else mean_features
        return self.remember(kind, lambda: self.states.as_compared(pool(tokens)))

    def release(self) -> None:
        """Frees its arrays, whoever still refers to it."""
        vars(self).clear()
