"""Layers and behaviour against ratings of pairs of words."""

from typing import Any

import numpy as np

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.references import by_reference, matches
from semlake.analysis.layers import States, WordLayer
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, REASON, result

MIN_RATED_PAIRS = 5


class RatingCorrelations(Step):
    reads = ("word states", Behaviors, "ratings")
    tables = {
        "rating_correlations": result(
            "A layer, or a paradigm, against word-pair ratings.",
            *AT_LAYER,
            PARADIGM,
            CONDITION,
            text("ratings", "The imported name."),
            number("rho", "Spearman's rho over the pairs covered."),
            integer("n_pairs", "The pairs covered."),
            REASON,
        ),
    }

    def start(self) -> None:
        self._ratings = {}
        for name, table in by_reference(self.read("ratings")).items():
            first, second = (matches(table[column].to_pylist(), self.work.words) for column in ("word1", "word2"))
            covered = (first >= 0) & (second >= 0) & (first != second)
            self._ratings[name] = first[covered], second[covered], table["rating"].to_numpy()[covered]
        for series, behavior in self.read(Behaviors).ppmi.items() if self._ratings else ():
            self._compare(behavior, series._asdict())

    def wants(self, states: States) -> bool:
        return bool(self._ratings) and super().wants(states)

    def on_layer(self, layer: WordLayer) -> None:
        self._compare(layer.cosines, layer.key)

    def _compare(self, similarity: Similarity, key: dict[str, Any]) -> None:
        from scipy import stats

        for name, (first, second, rated) in self._ratings.items():
            covered = similarity.has[first] & similarity.has[second]
            pairs = similarity.at(first[covered], second[covered]), rated[covered]
            rho = reason = None
            if covered.sum() < MIN_RATED_PAIRS:
                reason = f"fewer than {MIN_RATED_PAIRS} rated pairs are in the vocabulary"
            elif not all(map(np.ptp, pairs)):
                reason = "all the covered pairs are equally similar"
            else:
                rho = float(stats.spearmanr(*pairs).statistic)
            self.add("rating_correlations", **key, ratings=name, rho=rho, n_pairs=int(covered.sum()), reason=reason)
