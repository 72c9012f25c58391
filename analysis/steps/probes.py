"""Probes: how well a class of the texts or words can be read from each layer."""

import itertools
from functools import cache
from statistics import fmean

import numpy as np

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.labels import Labelled, Labels, ProbePlan, ProbeStep, shared_splits, strictest
from semlake.analysis.inputs.samples import SAMPLE, Basis
from semlake.analysis.inputs.subsets import SUBSET, subsets
from semlake.analysis.inputs.twins import TWIN_DIFFERENCES, TwinStep
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.jackknife import Estimate, among_the_best, clearly_above
from semlake.analysis.stats.permutations import against_maximum
from semlake.analysis.stats.probes import NOTHING_TO_PROBE, confusion, f1_estimate, macro_f1, predict
from semlake.analysis.stats.text_features import token_counts
from semlake.analysis.stats.within import mean_estimate, mean_scores
from semlake.analysis.step import Curve, Points
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import flag, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, IS_BEST, IS_MASKED, LABEL, REASON, interval, result
from semlake.lake.sealed import Document

PROBE = (
    *AT_LAYER,
    LABEL,
    text("features", "`deltas`, `states`, or `tokens` for the bag-of-tokens control, which has no layer."),
    integer("rank", "The directions that the probe is confined to. Null if it is not."),
    text("probe", "`centroid` or `logistic`."),
    text("split", "`stratified`, `loco`, `lopo`, `both`, or the held-out columns' names."),
    IS_MASKED,
)


class Probes(ProbeStep, TwinStep):
    reads = (*ProbeStep.reads, "models.twin_of")
    tables = {
        "probes": result(
            "A probe at a layer.",
            *PROBE,
            number("f1", "The macro-F1 of the held-out predictions: 1 is perfect, and guessing gives `chance`."),
            *interval("f1", "held-out group"),
            IS_BEST,
            flag(
                "is_above_chance",
                "Whether its F1 is above `chance`, by 95% intervals that hold for all layers at once.",
            ),
            number("chance", "One over the number of classes."),
            number("p_value", "Against the permutations' maximum over layers. Null on untested splits."),
            number("null_f1", "The 95th percentile of that maximum."),
            *SAMPLE,
            REASON,
        ),
        "confusion": result(
            "A cell of a probe's confusion matrix, at its best layer.",
            *PROBE,
            text("actual", "The true class."),
            text("predicted", "The probe's answer."),
            integer("n", "The texts."),
            SUBSET,
        ),
        "twin_differences": TWIN_DIFFERENCES,
    }

    @classmethod
    def check(cls, settings: ProbeStep.Settings, facts: Facts) -> None:
        """It checks for all the steps that these settings serve."""
        if not (probes := settings.probes):
            return
        if not facts.texts_with_states and not facts.has_word_states:
            raise SemlakeError(
                "[analysis.probes] needs hidden states, and the study has none. Add [states] strategies."
            )
        if probes.continuous and len(probes.held_out) > 1:
            raise SemlakeError("A continuous probe can hold out one column, and analysis.probes.held_out has several.")
        check_known("probes.nested", probes.nested, probes.held_out, "held-out columns")
        columns, probed = [probes.label, *probes.held_out, *probes.by], []
        if facts.texts_with_states:
            of_texts = Labels.of_texts(facts.texts_with_states, facts.strategies)
            if probes.label in of_texts.columns or not facts.has_word_states:
                check_known("probes", columns, of_texts.columns, "texts' columns")
                probed.append(of_texts)
        known = {*facts.properties, *facts.ratings}
        if facts.has_word_states and (probes.label in known or not probed):
            check_known("probes", columns, known, "words' properties")
            probed += [Labels(facts.properties)] if facts.properties.keys() >= {*columns} else []
        for labels in probed:
            list(subsets(labels.columns, probes.by))
            whole = probes.model_copy(update={"by": []})
            labels.numbers(probes.label) if probes.continuous else labels.probe_bases(whole, is_strict=True)

    def on_layer(self, layer: Layer) -> Points:
        for kind in self.kinds(layer.states):
            yield from self._probe(layer.states, kind, layer.number, layer.features(kind["features"]))

    def end(self) -> None:
        """The bag of an answer's tokens is probed as a layer is. Masking the instruction does not change it."""
        for states in self.read("states"):
            if self.covers(states.model) and self.wants(states) and not states.key.get("is_masked"):
                answers, kind = self.read(Labelled).answers(states), self.kinds(states)[0] | {"features": "tokens"}
                for key, found in self._probe(states, kind, None, token_counts(answers)) if answers else ():
                    self.on_curve(states, key, {None: found})
        super().end()

    def _probe(self, states: States, kind: Document, layer: int | None, features: np.ndarray) -> Points:
        """Yields for each probe the F1 of each labelling, and the true one's confusions and estimate."""
        probes = self.probes

        @cache
        def fit(plan: ProbePlan, rank: int | None, probe: str, split: str) -> tuple[np.ndarray, np.ndarray, Estimate]:
            folds, labellings, groupings = plan.splits[split]
            labellings, own = labellings if probe in probes.tested else labellings[:1], features[plan.kept]
            # In a mean over words, one whose states do not vary stays in, so that every layer has the same words.
            predictions = predict(own, labellings, folds, probe, rank) if varies(plan) else np.zeros_like(labellings)
            counts = confusion(labellings, predictions)
            return macro_f1(counts), counts[0], f1_estimate(labellings[0], predictions[0], groupings)

        @cache
        def varies(plan: ProbePlan) -> bool:
            return bool(np.ptp(features[plan.kept], axis=0).any())

        for subset, basis in self.bases(states).items():
            splits = shared_splits(basis.plans) if basis.plans else ["stratified"]
            for rank, probe, split in dict.fromkeys(
                itertools.product([None, *probes.rank], probes.classifiers, splits)
            ):
                key = kind | {"rank": rank, "probe": probe, "split": split, "subset": subset}
                try:
                    if not any(map(varies, basis.plans)):
                        raise SemlakeError(NOTHING_TO_PROBE if basis.plans else basis.reason)
                    scores, counts, estimates = zip(
                        *(fit(plan, rank, probe, split) for plan in basis.plans), strict=True
                    )
                except SemlakeError as error:
                    self.add("probes", **key | _size(basis), layer=layer, reason=str(error))
                    continue
                yield key, (mean_scores(scores), counts[0], mean_estimate(estimates))

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        """A p-value needs every layer, since it is against the permutations' best."""
        basis = self.bases(states)[key["subset"]]
        scores, counts, estimates = zip(*curve.values(), strict=True)
        test, size = against_maximum(scores) if len(scores[0]) > 1 else None, _size(basis)
        is_best, is_above = among_the_best(estimates), clearly_above(estimates, size["chance"])
        for row, layer in enumerate(curve):
            tested = {"p_value": float(test.p_values[row]), "null_f1": test.threshold} if test else {}
            judged = {"is_best": is_best[row], "is_above_chance": is_above[row], "reason": basis.reason}
            score = estimates[row].interval("f1", is_signed=False)
            self.add("probes", **key | size, layer=layer, **score, **tested, **judged)
        best, classes = int(np.argmax([score[0] for score in scores])), basis.plans[0].design.label.values
        for (actual, predicted), n in np.ndenumerate(counts[best]) if len(basis.plans) == 1 else ():
            cell = {"actual": classes[actual], "predicted": classes[predicted], "n": int(n)}
            self.add("confusion", **key, layer=list(curve)[best], **cell)
        is_plain = key["features"] != "tokens" and key["rank"] is None and key["subset"] is None
        if is_plain and key["split"] == strictest(basis.plans):
            named = {"measure": "f1", "label": key["label"], "probe": "{features}, {probe}, {split}".format(**key)}
            self.compare_with_twin(states.key | named, dict(zip(curve, estimates, strict=True)))


def _size(basis: Basis[ProbePlan]) -> Document:
    chances = [1 / len(plan.design.label.values) for plan in basis.plans]
    return basis.columns | {"chance": fmean(chances) if chances else None}
