"""RSA: how well a layer's cosines correlate with each reference."""

import itertools

import numpy as np
from pydantic import NonNegativeInt

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.comparisons import References
from semlake.analysis.inputs.given import GivenMatrices, unmasked
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.correlation import correlate, permutation_p_value
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import CONDITION, MODEL, STRATEGY, integers, number
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, REFERENCE, RSA, interval, result, strict
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class Rsa(Step):
    reads = ("states", References, Behaviors, GivenMatrices)
    tables = {
        "rsa": result(
            "A layer against a reference, by representational similarity analysis (RSA).",
            *AT_LAYER,
            REFERENCE,
            CONDITION,
            *RSA,
            number("p_value", "From the word-permutation test, if `permutations` is set."),
        ),
        "rsa_means": result(
            "The mean of `rsa` over the layers that `layer_spread` does not find dominated.",
            MODEL,
            STRATEGY,
            REFERENCE,
            CONDITION,
            *RSA,
            strict("r", "if the reference is no paradigm"),
            integers("best_layers", "The layers that cannot be told from the best, by simultaneous 95% intervals."),
        ),
        "rsa_differences": result(
            "Forced choice less free association at a layer, on the words that both have. "
            "The row with no layer is the mean over layers.",
            *AT_LAYER,
            CONDITION,
            number("difference", "r of forced choice less r of free association."),
            *interval("difference"),
            N_WORDS,
            REASON,
        ),
    }

    class Settings(Section):
        permutations: NonNegativeInt = 0
        """How often the words are shuffled for a p-value beside each correlation in the table `rsa`. With 0 there are
        only intervals."""

    settings: Settings

    @classmethod
    def peak_bytes(cls, settings: Settings, facts: Facts) -> float:
        """Permuting needs both matrices whole."""
        return facts.layer_bytes + 2 * facts.matrix_bytes * bool(settings.permutations and facts.width)

    def wants(self, states: States) -> bool:
        return states.is_of_words or bool(self.read(GivenMatrices).of(states))

    def prepare(self, states: States) -> None:
        self._strict_behavior(states)

    def _strict_behavior(self, states: States) -> dict[tuple[str, str], Similarity]:
        return {each.series[1:]: each.strict_ppmi for each in self.read(Behaviors).of(states.model)}

    def on_layer(self, layer: Layer) -> Points:
        references, n_permutations = self.read(References).of(layer.states), self.settings.permutations
        given = self.read(GivenMatrices)
        for key, reference in references:
            found = given.rsa(layer, reference)
            is_tested = n_permutations and found.value is not None
            p_value = permutation_p_value(given.cosines(layer), reference, n_permutations) if is_tested else None
            self.add("rsa", **unmasked(layer.key), **key, **found.columns("r"), p_value=p_value)
            if (strictly := self._strict_behavior(layer.states).get((key["reference"], key["condition"]))) is None:
                yield key, [found]
            else:
                yield key, [found, found if strictly is reference else correlate(layer.cosines, strictly, is_bare=True)]
        by_name = {tuple(key.values()): each for key, each in references}
        for (name, condition), choice in by_name.items():
            if name == "forced_choice" and (association := by_name.get(("free_association", condition))):
                yield {"condition": condition}, _difference(layer, choice, association)

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        if "reference" in (key := unmasked(key)):
            counted, *strictly = (dict(zip(curve, each, strict=True)) for each in zip(*curve.values(), strict=True))
            sound = states.sound(counted)
            best = list(itertools.compress(sound, jackknife.among_the_best([*sound.values()])))
            strict_r = states.mean(strictly[0]).value if strictly else None
            self.add("rsa_means", **key, **states.mean(counted).columns("r"), strict_r=strict_r, best_layers=best)
        else:
            for layer, each in states.with_mean(curve).items():
                self.add("rsa_differences", **key, layer=layer, **each.columns("difference", 2))


def _difference(layer: Layer, choice: Similarity, association: Similarity) -> Estimate:
    if np.array_equal(choice.has, association.has):
        pair = [layer.rsa(choice), layer.rsa(association)]
    else:
        pair = [correlate(layer.cosines, choice, association.has), correlate(layer.cosines, association, choice.has)]
    return jackknife.combine(pair, [1, -1])
