"""A layer against a given matrix, by Pearson's and by Spearman's correlation, beside its participants' ceilings."""

from typing import Any, NamedTuple

import numpy as np

from semlake.analysis.inputs.given import Given, GivenMatrices, unmasked
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.ceilings import METHODS, Pairs, correlate_pairs, noise_ceilings, over_participants
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import flag, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, REASON, interval, result
from semlake.lake.sealed import Document

_BOTH = "word or text, and one participant,"


class _Side(NamedTuple):
    """This is what every layer with the same words needs of a matrix."""

    mean: Pairs
    participants: list[Pairs]
    ceilings: tuple[Estimate, ...]

    @classmethod
    def of(cls, given: Given, words: np.ndarray, method: str) -> "_Side":
        pairs = tuple(given.places[words][ends] for ends in np.triu_indices(words.sum(), 1))
        each = [Pairs(own[pairs], method) for own in given.by_participant] if len(given.by_participant) > 1 else []
        return cls(Pairs(given.mean[pairs], method), each, noise_ceilings(each, method, words) if each else ())


class MatrixRsa(Step):
    reads = ("states", GivenMatrices)
    tables = {
        "matrix_rsa": result(
            "A layer against one of the study's `[[matrices]]`. The row with no layer is the mean over layers.",
            *AT_LAYER,
            text("reference", "The matrix's name."),
            text("method", "`pearson`, or `spearman`, which correlates ranks."),
            number("r", "The correlation with the matrix, or with the mean of its participants' matrices."),
            *interval("r", "word or text"),
            number("participant_r", "The mean of the participants' own correlations. Compare this with the ceilings."),
            *interval("participant_r", _BOTH),
            number("lower_ceiling", "The mean correlation of a participant with the mean of the others."),
            number("upper_ceiling", "The same with the mean of all. No `participant_r` can be much higher."),
            number("shortfall", "`lower_ceiling` less `participant_r`."),
            *interval("shortfall", _BOTH),
            flag(
                "is_clear",
                "Whether `participant_r`, or without participants `r`, is above 0, by 95% intervals that hold for all "
                "layers at once. Null for the mean over layers, and for a dominated layer.",
            ),
            number("p_value", "Of the same, two-sided, allowing for the layers tried."),
            integer("n_participants", "Null if the file has one matrix."),
            integer("n_words", "The words or texts used."),
            REASON,
        )
    }

    def wants(self, states: States) -> bool:
        return bool(self.read(GivenMatrices).of(states))

    def on_layer(self, layer: Layer) -> Points:
        matrices = self.read(GivenMatrices)
        cosines = matrices.cosines(layer)
        for name, reference in matrices.of(layer.states).items():
            given, words = self._given(layer.states, name), cosines.has & reference.has
            if (pearson := matrices.rsa(layer, reference)).value is None:
                yield from (({"reference": name, "method": method}, {"r": pearson}) for method in METHODS)
                continue
            square = np.vstack(cosines.map(lambda _, block, words=words: block[:, words], words))  # type: ignore[misc]
            for method in METHODS:
                if (key := (MatrixRsa, name, method, words.tobytes())) not in layer.states.remembered:
                    layer.states.remembered[key] = _Side.of(given, words, method)
                side, own = layer.states.remembered[key], Pairs(square[~np.tri(len(square), dtype=bool)], method)
                found = {"r": pearson if method == "pearson" else correlate_pairs(own, side.mean, words)}
                if side.participants:
                    mean = over_participants([correlate_pairs(own, each, words) for each in side.participants])
                    found |= dict(zip(("lower_ceiling", "upper_ceiling"), side.ceilings, strict=True))
                    found |= {"participant_r": mean, "shortfall": jackknife.combine([side.ceilings[0], mean], [1, -1])}
                yield {"reference": name, "method": method}, found

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        n_matrices = len(self._given(states, key["reference"]).by_participant)
        columns = {
            name: states.with_mean({layer: found.get(name, found["r"]) for layer, found in curve.items()})
            for name in ("r", *("participant_r", "shortfall", "lower_ceiling", "upper_ceiling") * (n_matrices > 1))
        }
        tested = columns.get("participant_r", columns["r"])
        sound = states.sound({layer: tested[layer] for layer in curve})
        is_clear = dict[int | None, Any](zip(sound, jackknife.clearly_above([*sound.values()], 0), strict=True))
        p_values = dict[int | None, Any](zip(sound, jackknife.p_values_among([*sound.values()]), strict=True))
        for layer, each in tested.items():
            row: Document = {"layer": layer, "n_words": each.n_words, "reason": each.reason}
            for name, by_layer in columns.items():
                found = by_layer[layer].interval(name, 2 if name == "shortfall" else 1)
                row |= {name: found[name]} if name.endswith("ceiling") else found
            row |= {"is_clear": is_clear.get(layer), "n_participants": n_matrices if n_matrices > 1 else None}
            self.add("matrix_rsa", **unmasked(key), **row, p_value=p_values.get(layer))

    def _given(self, states: States, name: str) -> Given:
        matrices = self.read(GivenMatrices)
        return (matrices.of_words if states.is_of_words else matrices.of_texts)[name]
