"""A trained model's scores less those of its untrained twin, which has the same shape and random weights."""

from functools import cached_property
from typing import Any

from semlake.analysis.stats import jackknife
from semlake.analysis.step import Curve, Step
from semlake.lake.schemas.columns import CONDITION, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, LABEL, REASON, REFERENCE, interval, result
from semlake.lake.sealed import Document

TWIN_DIFFERENCES = result(
    "A layer's score beside that of the same layer with random weights. The row with no layer is the mean over layers.",
    *AT_LAYER,
    text("twin", "The label of the untrained twin."),
    text("measure", "`rsa` against the trained model's behaviour or a matrix, `gdv`, or a probe's `f1`."),
    REFERENCE,
    CONDITION,
    LABEL,
    IS_MASKED,
    text("probe", "Of an `f1`: its features, classifier and split."),
    number("trained", "The model's score."),
    number("untrained", "The twin's score."),
    number("difference", "`trained` less `untrained`. For the GDV, below 0 means that training helps."),
    *interval("difference", "word or group of texts"),
    integer("n_items", "The words or texts used."),
    REASON,
)


class TwinStep(Step):
    """It collects some of its curves over layers, model by model, and pairs them at the end."""

    @cached_property
    def _curves(self) -> dict[tuple[str, tuple[tuple[str, Any], ...]], Curve]:
        return {}

    def compare_with_twin(self, key: Document, curve: Curve) -> None:
        """`key` has columns of `twin_differences`, and `curve` has estimates."""
        self._curves[key["model"], tuple((key | {"model": None}).items())] = curve

    def end(self) -> None:
        trained_of = self.read("models.twin_of")
        for (twin, key), untrained in self._curves.items():
            trained = self._curves.get((trained_of.get(twin), key), {})
            layers = [n for n, each in untrained.items() if n in trained and None not in (each.value, trained[n].value)]
            sides = [jackknife.with_mean({layer: side[layer] for layer in layers}) for side in (trained, untrained)]
            for layer, own in sides[0].items():
                row = dict(key) | {"model": trained_of[twin], "twin": twin, "layer": layer, "n_items": own.n_words}
                found = jackknife.combine([own, sides[1][layer]], [1, -1]).interval("difference", 2)
                self.add("twin_differences", **row, **found, trained=own.value, untrained=sides[1][layer].value)
