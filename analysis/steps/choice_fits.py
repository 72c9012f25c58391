"""How much a layer helps to predict single choices, which needs far fewer trials than a matrix of counts does."""

import numpy as np
from pydantic import NonNegativeInt

from semlake.analysis.inputs.behavior import Series
from semlake.analysis.inputs.choices import SingleChoices
from semlake.analysis.layers import Layer, States, Subject, remembered
from semlake.analysis.stats.choices import ChoiceModel
from semlake.analysis.stats.permutations import p_values, standardized
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import CONDITION, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, interval, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class ChoiceFits(Step):
    reads = ("states", "models.twin_of", SingleChoices)
    crosses_models = True
    tables = {
        "choice_fits": result(
            "A layer as a predictor of one subject's single choices, beyond its favourite words and places.",
            *AT_LAYER,
            text("subject", "The model or imported name that chose."),
            PARADIGM,
            CONDITION,
            number("gain", "How much the layer's cosines raise the log-likelihood of a held-out choice, in nats."),
            *interval("gain"),
            number("first_gain", "The same for the first pick of each trial alone."),
            number("weight", "The rise in an option's log-odds for a cosine that is higher by 1."),
            number("p_value", "Against the best layer when the words of the similarities are permuted."),
            integer("n_choices", "The picks used. `analysis.choice_trials` limits their trials."),
            N_WORDS,
            REASON,
        )
    }

    class Settings(Section):
        choice_permutations: NonNegativeInt = 99
        """How often the words are shuffled for the p-value of a layer as a predictor of single choices."""

    settings: Settings

    def wants(self, states: States) -> bool:
        return super().wants(states) and bool(self._series(states))

    def on_layer(self, layer: Layer) -> Points:
        for series in self._series(layer.states):
            if made := self._model(layer.states.subject, series, layer.cosines.has.tobytes()):
                yield series.as_choices(), [*made[0].fit(layer.cosines.matrix), made[1]]
            else:
                reason = "too few choices among words that have states"
                self.add("choice_fits", **layer.key, **series.as_choices(), reason=reason)

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        tested = p_values(standardized(np.array([fit[3] for fit in curve.values()])))
        for (layer, (weight, gain, first_gain, _, n)), p_value in zip(curve.items(), tested, strict=True):
            found = {"weight": weight, "first_gain": first_gain, "p_value": p_value, "n_choices": n}
            self.add("choice_fits", **key, layer=layer, **gain.columns("gain", np.inf), **found)

    def _series(self, states: States) -> list[Series]:
        """Returns a model's own choices, and those of people and hosted models, which have no states of their own."""
        own = self.read("models.twin_of").get(states.model, states.model)
        others = {each.model for each in self.read("states") if each.is_of_words} - {own}
        every = self.read(SingleChoices).items
        return [each for each in every if each.model not in others and self.covers(each.model, states.model)]

    @remembered
    def _model(self, _: Subject, series: Series, has: bytes) -> tuple[ChoiceModel, int] | None:
        choices = self.read(SingleChoices).of(series, words := np.frombuffer(has, bool))
        return choices and (ChoiceModel(choices, words, self.settings.choice_permutations), len(choices.picked))
