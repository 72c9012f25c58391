"""Ratings, of people or of models, against layers, against behaviour, and against each other."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from semlake.analysis.inputs.behavior import Behaviors, Series
from semlake.analysis.inputs.properties import Properties
from semlake.analysis.inputs.runs import RELIABILITY, stepped_up
from semlake.analysis.items import matches
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.correlation import spearman
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, REASON, interval, result, strict

MIN_RATED_PAIRS = 5
Rated = dict[tuple[int, int], float]
"""A rating stands under the places of its two words in the vocabulary."""


class RatingCorrelations(Step):
    reads = ("states", Behaviors, Properties, "ratings", "trials")
    tables = {
        "rating_correlations": result(
            "A layer or a paradigm against ratings. A layer's row has a paradigm if the ratings are its own model's.",
            *AT_LAYER,
            PARADIGM,
            CONDITION,
            text("ratings", "The imported name, the paradigm, or for ratings of single words the property."),
            number("rho", "Spearman's rho over the pairs or words covered."),
            *interval("rho"),
            strict("rho", "for a layer"),
            integer("n_pairs", "The pairs or words covered."),
            REASON,
        ),
        "reliability": RELIABILITY,
    }

    def start(self) -> None:
        tables = {name: table.to_pylist() for name, table in self.read("ratings").items()}
        self._imported = {name: self._means(rows) for name, rows in tables.items()}
        self._own, strictly_rated = self._read_own("rating"), self._read_own("strict_rating")
        for name, rated in self._imported.items():
            self._add_reliability(name, tables[name])
            for behavior in self.read(Behaviors).every.values():
                values, strictly = (_similarities(each, rated) for each in (behavior.ppmi, behavior.strict_ppmi))
                self._against(values, rated, strictly, ratings=name, **behavior.key)
            for key, own in self._own.items():
                values, strictly = map(_either_way, (own, strictly_rated.get(key, {})))
                self._against(values, rated, strictly, ratings=name, **key._asdict())
        properties = self.read(Properties)
        for key, (name, known) in itertools.product(properties.rated, properties.shared.items()):
            if rated := _of_words(known):
                values, strictly = (_of_words(each[key]) for each in (properties.rated, properties.strictly_rated))
                self._against(values, rated, strictly, ratings=name, **key._asdict())

    def _read_own(self, rating: str) -> dict[Series, Rated]:
        query = f"""select model, paradigm, condition,
                list(struct_pack(word1 := cue, word2 := other, rating := {rating}) order by cue, other)
            from judgments where other is not null and {rating} is not null group by all order by all"""
        return {Series(*key): self._means(rows) for *key, rows in self.read("trials").sql(query).fetchall()}

    def wants(self, states: States) -> bool:
        return bool(self._imported or self._own) and super().wants(states)

    def on_layer(self, layer: Layer) -> None:
        for name, rated in self._imported.items():
            self._against(_similarities(layer.cosines, rated), rated, {}, ratings=name, **layer.key)
        for series, rated in self._own.items():
            if series.model == layer.states.model:
                key = series._asdict() | layer.key
                self._against(_similarities(layer.cosines, rated), rated, {}, ratings=series.paradigm, **key)

    def _means(self, rows: list[dict[str, Any]]) -> Rated:
        """Participants may have seen a pair either way round, while a published list means its order."""
        places = (matches([row[column] for row in rows], self.work.words).tolist() for column in ("word1", "word2"))
        found = defaultdict(list)
        for row, first, second in zip(rows, *places, strict=True):
            if min(first, second) >= 0 and first != second:
                is_turned = row.get("participant") and second < first
                found[(second, first) if is_turned else (first, second)].append(row["rating"])
        return {pair: float(np.mean(ratings)) for pair, ratings in found.items()}

    def _add_reliability(self, name: str, rows: list[dict[str, Any]]) -> None:
        people = sorted({row["participant"] for row in rows if row.get("participant")})
        if n_half := len(people) // 2:
            halves = [set(people[start : 2 * n_half : 2]) for start in (0, 1)]
            found = _correlation(*(self._means([row for row in rows if row["participant"] in half]) for half in halves))
            key = {"model": name, "paradigm": "ratings", "measure": "split_half", "runs": n_half}
            self.add("reliability", **key, **stepped_up(found.get("rho"), len(people) / n_half, found.get("reason")))

    def _against(self, values: Rated, rated: Rated, strictly: Rated, **key: Any) -> None:
        strict_rho = _correlation(strictly, rated).get("rho")
        self.add("rating_correlations", **key, **_correlation(values, rated), strict_rho=strict_rho)


def _similarities(similarity: Similarity, rated: Rated) -> Rated:
    pairs = [pair for pair in rated if similarity.has[[*pair]].all()]
    return dict(zip(pairs, similarity.at(*np.array(pairs, np.int64).reshape(-1, 2).T).tolist(), strict=True))


def _either_way(rated: Rated) -> Rated:
    return {pair[::-1]: value for pair, value in rated.items()} | rated


def _correlation(values: Rated, rated: Rated) -> dict[str, Any]:
    pairs = [pair for pair in rated if pair in values]
    sides = [np.array([each[pair] for pair in pairs]) for each in (values, rated)]
    if len(pairs) < MIN_RATED_PAIRS:
        return {"n_pairs": len(pairs), "reason": f"fewer than {MIN_RATED_PAIRS} rated pairs are in the vocabulary"}
    if not all(map(np.ptp, sides)):
        return {"n_pairs": len(pairs), "reason": "all the covered pairs are equally similar"}
    rho, low, high = spearman(sides[0], sides[1], np.array(pairs))
    return {"n_pairs": len(pairs), "rho": rho, "rho_low": low, "rho_high": high}


def _of_words(values: Sequence[Any]) -> Rated:
    """A property that is a class gives none."""
    return {(place, place): value for place, value in enumerate(values) if isinstance(value, float)}
