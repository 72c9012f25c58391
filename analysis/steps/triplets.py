"""Odd one out: how often a layer's geometry makes the choice that a model or a person made."""

import numpy as np

from semlake.analysis.inputs.behavior import Series
from semlake.analysis.items import matches
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, interval, result, strict


class TripletAgreement(Step):
    reads = ("states", "trials")
    crosses_models = True
    tables = {
        "triplet_agreement": result(
            "A layer against one subject's odd-one-out choices. The layer's is the word outside the closest pair.",
            *AT_LAYER,
            text("subject", "The model or imported name that chose."),
            PARADIGM,
            CONDITION,
            number("accuracy", "The share of the choices on which the layer agrees."),
            *interval("accuracy"),
            strict("accuracy"),
            number("chance", "One third."),
            integer("n_triplets", "The usable choices whose words have states. Each order of a triplet counts."),
            N_WORDS,
            REASON,
        )
    }

    def start(self) -> None:
        self._choices, self._strict_choices = self._read_choices("odd"), self._read_choices("strict_odd")

    def _read_choices(self, odd: str) -> dict[Series, np.ndarray]:
        """Returns each series' choices as [choice, 3], with the odd word first."""
        query = f"""select model, paradigm, condition,
                flatten(list([{odd}] || list_filter([word1, word2, word3], lambda w: w != {odd}) order by trial_id))
            from triplet_choices where {odd} is not null group by all order by all"""
        found = self.read("trials").sql(query).fetchall()
        return {Series(*key): matches(words, self.work.words).reshape(-1, 3) for *key, words in found}

    def wants(self, states: States) -> bool:
        return super().wants(states) and any(self.covers(each.model, states.model) for each in self._choices)

    def on_layer(self, layer: Layer) -> None:
        for series, choices in self._choices.items():
            choices, strictly = (
                each[((each >= 0) & layer.cosines.has[each]).all(axis=1)]
                for each in (choices, self._strict_choices.get(series, choices[:0]))
            )
            found = _agreement(layer.cosines, choices).columns("accuracy", is_signed=False)
            found["strict_accuracy"] = _agreement(layer.cosines, strictly).value
            key = layer.key | series.as_choices()
            self.add("triplet_agreement", **key, **found, chance=1 / 3, n_triplets=len(choices))


def _agreement(cosines: Similarity, choices: np.ndarray) -> Estimate:
    if not len(choices):
        return Estimate(None, 0, reason="no triplet has states for all three words")
    pairs = cosines.at(choices[:, [1, 0, 0]].ravel(), choices[:, [2, 1, 2]].ravel()).reshape(-1, 3)
    is_closest = pairs == pairs.max(axis=1, keepdims=True)
    agrees = is_closest[:, 0] / is_closest.sum(axis=1)  # a tie counts for its share
    return Estimate.of_mean(agrees, choices, len(cosines.has))
