"""How far each layer keeps the classes of texts apart (the GDV), and a map of the texts (MDS)."""

import itertools
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt

from semlake.analysis.facts import Facts, check_known
from semlake.analysis.inputs.labels import Labelled, Labels, ProbeStep
from semlake.analysis.inputs.samples import SAMPLE, Basis, Sample, bases
from semlake.analysis.inputs.subsets import BySettings, subsets
from semlake.analysis.inputs.twins import TWIN_DIFFERENCES, TwinStep
from semlake.analysis.layers import Layer, States, remembered
from semlake.analysis.stats.design import Design
from semlake.analysis.stats.gdv import check_class_sizes, gdv_distances, gdv_estimate, gdv_scores
from semlake.analysis.stats.jackknife import Estimate, among_the_best, combine
from semlake.analysis.stats.mds import align, mds
from semlake.analysis.stats.permutations import null_band, p_values, permute_labels
from semlake.analysis.stats.splits import groupings
from semlake.analysis.stats.within import mean_estimate, mean_scores
from semlake.analysis.step import Curve, Points
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import ITEM, number
from semlake.lake.schemas.results import AT_LAYER, IS_BEST, IS_MASKED, LABEL, REASON, interval, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Column

BYTES_PER_PAIR = 48


@dataclass(frozen=True, eq=False)
class Plan:
    kept: np.ndarray
    design: Design
    labellings: np.ndarray


class SeparationSettings(BySettings):
    labels: list[Column] = Field(min_length=1)
    """The columns whose classes are measured by the generalised discrimination value (GDV), which says how far apart
    they lie in a layer."""
    permutations: NonNegativeInt = 999
    """How often each label is shuffled, within the classes of the others, for the p-values."""
    mds: bool = True
    """Whether to draw a map of the texts at each layer, by multidimensional scaling."""


class Separation(TwinStep):
    reads = ("states", "models.twin_of", Labelled)
    tables = {
        "gdv": result(
            "A labelling at a layer.",
            *AT_LAYER,
            LABEL,
            IS_MASKED,
            number(
                "gdv", "The generalised discrimination value: 0 is no separation of the classes, and lower is more."
            ),
            *interval("gdv", "group of texts"),
            IS_BEST,
            number("null_mean", "The mean GDV at this layer under permuted labels. In a crossed design it is above 0."),
            number("null_low", "Its 2.5th percentile."),
            number("null_high", "Its 97.5th percentile."),
            number("p_value", "Against the permutations' minimum over layers."),
            *SAMPLE,
            REASON,
        ),
        "twin_differences": TWIN_DIFFERENCES,
        "mds": result(
            "A text's place on a layer's map, by multidimensional scaling.",
            *AT_LAYER,
            IS_MASKED,
            ITEM,
            number("x", "First coordinate, aligned with the layer before."),
            number("y", "Second coordinate."),
        ),
    }

    class Settings(ProbeStep.Settings):
        """A label that is also probed is permuted within the same groups."""

        separation: SeparationSettings | None = None
        """Measures how far apart the classes of labelled texts lie in each layer, and draws maps of them."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        if settings.separation:
            if not facts.texts_with_states:
                raise SemlakeError("[analysis.separation] needs the states of labelled texts, and the study has none.")
            labels = Labels.of_texts(facts.texts_with_states, facts.strategies)
            check_known("separation.labels", settings.separation.labels, labels.columns, "texts' columns")
            check_known("separation.by", settings.separation.by, labels.columns, "texts' columns")
            list(subsets(labels.columns, settings.separation.by))
            for label in settings.separation.labels:
                _bases(settings, labels, label, labels.labelled(*settings.separation.labels), [], is_strict=True)

    @classmethod
    def peak_bytes(cls, settings: Settings, facts: Facts) -> float:
        return BYTES_PER_PAIR * len(facts.items) ** 2 if facts.items and settings.separation else 0

    def wants(self, states: States) -> bool:
        return bool(self.settings.separation) and not states.is_of_words

    @remembered
    def prepare(self, states: States) -> tuple[np.ndarray, dict[str, dict[str | None, Basis[Plan]]]]:
        """Returns the mask of the texts that have every label, and what each label's results rest on."""
        separation, labels = self.settings.separation, self.read(Labelled).labels(states)
        assert separation
        kept = self.read(Labelled).usable(states) & labels.labelled(*separation.labels)
        return kept, {
            label: _bases(self.settings, labels, label, kept, [] if label in separation.by else separation.by)
            for label in separation.labels
        }

    def on_layer(self, layer: Layer) -> Points:
        @lru_cache(maxsize=1)
        def distances(rows: tuple[int, ...]) -> np.ndarray:
            return gdv_distances(layer.vectors[[*rows]])

        @cache
        def measure(plan: Plan) -> tuple[np.ndarray, Estimate]:
            own, label = distances(tuple(plan.kept.tolist())), plan.design.label
            return gdv_scores(own, label, plan.labellings), gdv_estimate(own, label, groupings(plan.design, ()))

        kept, by_label = self.prepare(layer.states)
        found = [(label, basis) for label, own in by_label.items() for basis in own.values()]
        # Labels that rest on the same texts follow each other, and so share their distances.
        for label, basis in sorted(found, key=lambda each: each[1].columns["subset"] or ""):
            if any(np.ptp(layer.vectors[plan.kept], axis=0).any() for plan in basis.plans):
                scores, estimates = zip(*map(measure, basis.plans), strict=True)
                yield (
                    {"label": label, "subset": basis.columns["subset"]},
                    (mean_scores(scores), mean_estimate(estimates)),
                )
            else:
                reason = "every text has the same state" if basis.plans else basis.reason
                self.add("gdv", **layer.key, **basis.columns, label=label, reason=reason)
        distances.cache_clear()
        if self.settings.separation and self.settings.separation.mds and np.ptp(layer.vectors[kept], axis=0).any():
            yield {}, mds(layer.vectors[kept])

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        items, layout = list(itertools.compress(states.stored.items, self.prepare(states)[0])), None
        if "label" not in key:
            for layer, points in curve.items():
                for item, (x, y) in zip(items, (layout := align(points, layout)).tolist(), strict=True):
                    self.add("mds", **key, layer=layer, item=item, x=x, y=y)
            return
        scores, estimates = np.array([each[0] for each in curve.values()]), [each[1] for each in curve.values()]
        # A lower GDV is better, so both tests take its negative.
        is_best, tested = among_the_best([combine([each], [-1]) for each in estimates]), p_values(-scores)
        basis = self.prepare(states)[1][key["label"]][subset := key.pop("subset")]
        if subset is None:
            self.compare_with_twin(key | {"measure": "gdv"}, dict(zip(curve, estimates, strict=True)))
        for row, layer in enumerate(curve):
            found = {**estimates[row].interval("gdv", np.inf), "is_best": is_best[row], "p_value": tested[row]}
            if len(null := scores[row, 1:]):
                found |= {"null_mean": float(null.mean()), **null_band(null)}
            self.add("gdv", **key, **basis.columns, layer=layer, reason=basis.reason, **found)


def _bases(
    settings: Any, labels: Labels, label: str, usable: np.ndarray, by: list[str], *, is_strict: bool = False
) -> dict[str | None, Basis[Plan]]:
    plan = partial(_plan, settings, labels, label)
    return bases(labels.values(label, usable), labels.shown, labels.columns, by, plan, is_strict=is_strict)


def _plan(settings: Any, labels: Labels, label: str, sample: Sample) -> Plan:
    separation, probes = settings.separation, settings.probes
    groups, nested = [column for column in separation.labels if column != label], []
    if probes and probes.label == label:
        groups, nested = [*groups, *probes.held_out], probes.nested
    check_class_sizes(labels.design(label, [], [], sample.rows).label)
    design = labels.design(label, labels.varying(groups, sample), nested, sample.rows)
    return Plan(sample.rows, design, permute_labels(design, separation.permutations))
