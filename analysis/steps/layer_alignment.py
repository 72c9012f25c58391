"""Layers against layers: how alike the geometry of any two is, within a model and between models."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt

from semlake.analysis.inputs.labels import Labelled
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.cka import MIN_ITEMS, alignment_scores, kernel, mutual_neighbors, nearest_by_cosine
from semlake.analysis.stats.permutations import p_values
from semlake.analysis.stats.sampling import evenly_spaced, first_by_chance
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import flag, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

N_NEIGHBORS = 10


class LayerAlignment(Step):
    reads = ("states", Labelled)
    crosses_models = True
    tables = {
        "layer_alignment": result(
            "Two layers, of one model or of two, under one strategy. Two models stand in both orders.",
            *AT_LAYER,
            IS_MASKED,
            text("other_model", "The model of the second layer."),
            integer("other_layer", "The second layer."),
            number(
                "cka", "Unbiased linear centred kernel alignment: 1 for the same geometry, about 0 for none shared."
            ),
            number(
                "mutual_knn",
                "The mean shared fraction of an item's 10 nearest neighbours. Null with 11 items or fewer.",
            ),
            number("chance", "What `mutual_knn` is for unrelated layers."),
            number("p_value", "Of the CKA between two models, against their best pair of layers with permuted items."),
            integer("n_items", "The words or texts used."),
            flag("is_sampled", "Whether `alignment_items` or `alignment_layers` left any item or layer out."),
        )
    }

    class Settings(Section):
        alignment_layers: NonNegativeInt = 12
        """The most layers of a model, evenly spaced, to compare with other layers. 0 turns the comparison off."""
        alignment_items: int = Field(400, ge=MIN_ITEMS)
        """The most words or texts, a fixed random sample, on which layers are compared with layers."""
        alignment_permutations: NonNegativeInt = 99
        """How often the words or texts are permuted for the p-value of two models' alignment."""

    settings: Settings

    def start(self) -> None:
        self._peers: dict[str, list[States]] = defaultdict(list)
        for states in self.read("states"):
            self._peers[states.shard.key["strategy"]].append(states)
        self._found: dict[States, dict[int, Any]] = {}
        self._samples = {
            name: self._sample(peers) for name, peers in self._peers.items() if self.covers(*(s.model for s in peers))
        }

    def wants(self, states: States) -> bool:
        return len(self._samples.get(states.shard.key["strategy"], [()])[0]) >= MIN_ITEMS

    def layers(self, states: States) -> Sequence[int]:
        return evenly_spaced(states.layers, self.settings.alignment_layers)

    def on_layer(self, layer: Layer) -> Points:
        states = layer.states
        places = np.array([states.items.places[item] for item in self._samples[states.shard.key["strategy"]][0]])
        if states.is_of_words:
            gram = layer.geometry.products(places)
        else:  # No other step needs the products of all texts, so only those of the sample are made.
            points = layer.vectors[places].astype(np.float64)
            gram = (points := points - points.mean(axis=0)) @ points.T
        if (pairs := kernel(gram)) is not None:
            yield {}, [pairs.astype(np.float32), nearest_by_cosine(gram, N_NEIGHBORS)]

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        self._found[states] = curve

    def end(self) -> None:
        for name, peers in self._peers.items():
            for one, other in itertools.combinations_with_replacement([s for s in peers if s in self._found], 2):
                self._compare(one, other, *self._samples[name])

    def _sample(self, peers: list[States]) -> tuple[list[str], bool]:
        """Returns a sample of the items that every model has, and whether it leaves some out."""
        usable = [{*itertools.compress(each.stored.items, self.read(Labelled).usable(each))} for each in peers]
        common = sorted(set(peers[0].items).intersection(*usable))
        chosen = first_by_chance(len(common), self.settings.alignment_items)
        return list(itertools.compress(common, chosen)), not chosen.all()

    def _compare(self, one: States, other: States, items: list[str], lacks_items: bool) -> None:
        first, second, n = self._found[one], self._found[other], len(items)
        n_permutations = 0 if one is other else self.settings.alignment_permutations
        kernels = [np.array([pairs for pairs, _ in each.values()]) for each in (first, second)]
        scores = alignment_scores(kernels[0], kernels[1], n_permutations).reshape(-1, 1 + n_permutations)
        is_sampled = lacks_items or any(len(self.layers(each)) < len(each.layers) for each in (one, other))
        pairs = itertools.product(first, second)
        for (a, b), score, p_value in zip(pairs, scores[:, 0].tolist(), p_values(scores), strict=True):
            row = {"cka": score, "p_value": p_value, "n_items": n, "is_sampled": is_sampled}
            if n > N_NEIGHBORS + 1:
                row |= {"mutual_knn": mutual_neighbors(first[a][1], second[b][1]), "chance": N_NEIGHBORS / (n - 1)}
            self.add("layer_alignment", **one.key, layer=a, other_model=other.model, other_layer=b, **row)
            if one is not other:
                self.add("layer_alignment", **other.key, layer=b, other_model=one.model, other_layer=a, **row)
