"""What is left of a match with behaviour or a given matrix, beside cheap explanations and an untrained twin."""

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.explanations import Explanations
from semlake.analysis.inputs.given import GivenMatrices, unmasked
from semlake.analysis.inputs.twins import TWIN_DIFFERENCES, TwinStep
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.correlation import correlate_given
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import CONDITION, number, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, REFERENCE, interval, result
from semlake.lake.sealed import Document

_NOT_STORED = "these states were imported or stored without the model's output embeddings"


def _matches(step: Step, states: States, model: str) -> list[tuple[Document, Similarity]]:
    """Returns what the controls are for: this model's behaviour, and the matrices that the study file gives."""
    behaviors = step.read(Behaviors).of(model) if states.is_of_words else []
    return [(each.as_reference, each.ppmi) for each in behaviors] + step.read(GivenMatrices).keyed(states)


class Controls(Step):
    reads = ("states", Behaviors, Explanations, GivenMatrices)
    tables = {
        "rsa_controls": result(
            "A behaviour or a matrix at a layer, given a cheap explanation. "
            "The row with no layer is the mean over layers.",
            *AT_LAYER,
            REFERENCE,
            CONDITION,
            text("control", "One of `analysis.controls`, such as `category` or `layer_0`, or `all` of them together."),
            number("control_r", "The control's own RSA with the layer. For `all`, their multiple correlation."),
            *interval("control_r"),
            number("partial_r", "The reference's RSA with the layer, once the control is taken out of both."),
            *interval("partial_r"),
            N_WORDS,
            REASON,
        )
    }

    def wants(self, states: States) -> bool:
        return bool(_matches(self, states, states.model))

    @remembered
    def prepare(self, states: States) -> dict[str, list[Similarity]]:
        controls = self.read(Explanations).of(states)
        return {name: [each] for name, each in controls.items()} | ({"all": [*controls.values()]} if controls else {})

    def on_layer(self, layer: Layer) -> Points:
        cosines = self.read(GivenMatrices).cosines(layer)
        for key, reference in _matches(self, layer.states, layer.states.model):
            for name, controls in self.prepare(layer.states).items():
                yield key | {"control": name}, correlate_given(cosines, reference, controls)

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        own, partial = (states.with_mean({layer: pair[side] for layer, pair in curve.items()}) for side in (0, 1))
        for layer in own:
            found = own[layer].interval("control_r") | partial[layer].columns("partial_r")
            self.add("rsa_controls", **unmasked(key), layer=layer, **found)

    def end(self) -> None:
        """Says where the output embeddings were asked for, and are missing."""
        for states in self.read("states"):
            if states.is_of_words and self.covers(states.model) and not states.stored.has_output_embeddings:
                for key, _ in _matches(self, states, states.model):
                    if "output_embedding" in self.read(Explanations).settings.controls:
                        self.add("rsa_controls", **states.key, **key, control="output_embedding", reason=_NOT_STORED)


class TwinRsa(TwinStep):
    """A twin gives no answers, so its layers meet the behaviour of the trained model."""

    reads = ("states", "models.twin_of", Behaviors, GivenMatrices)
    tables = {"twin_differences": TWIN_DIFFERENCES}

    def wants(self, states: States) -> bool:
        is_compared = states.is_of_words or bool(self.read(GivenMatrices).of(states))
        return is_compared and any(states.model in pair for pair in self.read("models.twin_of").items())

    def on_layer(self, layer: Layer) -> Points:
        trained = self.read("models.twin_of").get(layer.states.model, layer.states.model)
        given = self.read(GivenMatrices)
        return [(key, given.rsa(layer, each)) for key, each in _matches(self, layer.states, trained)]

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        self.compare_with_twin(key | {"measure": "rsa"}, states.sound(curve))
