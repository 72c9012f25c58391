"""Odd one out: how often a layer's geometry, a model and people make the same choice."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from semlake.analysis.inputs.behavior import Series
from semlake.analysis.items import matches
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.stats.strings import numbered
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, MODEL, PARADIGM, integer, number, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, interval, result, strict

# Each row has how often each of a triplet's sorted words was chosen, under three readings, by one person or trial.
_TALLIES = """
    with choices as (
        select model, paradigm, condition, list_sort([word1, word2, word3]) as words,
            coalesce(participant, trial_id) as chooser, [odd, strict_odd, raw_odd] as odd
        from triplet_choices left join participant_trials using (model, paradigm, condition, trial_id)
    )
    select model, paradigm, condition, words, list(odd) as odds from choices
    group by model, paradigm, condition, words, chooser order by model, paradigm, condition, words, chooser"""
READINGS = ("agreement", "strict_agreement", "raw_agreement")
Tallies = dict[tuple[str, ...], np.ndarray]
"""A triplet has its counts as [chooser, reading, word]."""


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
            number("raw_accuracy", "The same for `raw_odd`: the likeliest word, with no word's mean taken off."),
            number("chance", "One third."),
            integer("n_triplets", "The usable choices whose words have states. Each order of a triplet counts."),
            integer("n_distinct", "The different triplets among them."),
            N_WORDS,
            REASON,
        )
    }

    def start(self) -> None:
        self._choices = self._read_choices("odd")
        self._variants = {name: self._read_choices(f"{name}_odd") for name in ("strict", "raw")}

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
            choices, *variants = (
                each[((each >= 0) & layer.cosines.has[each]).all(axis=1)]
                for each in (choices, *(variant.get(series, choices[:0]) for variant in self._variants.values()))
            )
            found = _agreement(layer.cosines, choices).columns("accuracy", is_signed=False)
            for name, variant in zip(self._variants, variants, strict=True):
                found[f"{name}_accuracy"] = _agreement(layer.cosines, variant).value
            found["n_distinct"] = len(np.unique(np.sort(choices) @ len(self.work.words) ** np.arange(3)))
            key = layer.key | series.as_choices()
            self.add("triplet_agreement", **key, **found, chance=1 / 3, n_triplets=len(choices))


class TripletComparisons(Step):
    reads = ("trials", "series")
    tables = {
        "triplet_comparisons": result(
            "A model's odd ones out against imported ones, on the triplets that both chose from, in any order.",
            MODEL,
            PARADIGM,
            CONDITION,
            text("other_model", "The imported name, usually of people."),
            text("other_paradigm", "The paradigm that it was imported under."),
            text("other_condition", "That one's condition."),
            number("agreement", "The chance that the model and one person choose alike, as a mean over the triplets."),
            *interval("agreement"),
            strict("agreement"),
            number("raw_agreement", "The same for `raw_odd`: the likeliest word, with no word's mean taken off."),
            number("among_people", "The chance that two people choose alike, on the triplets that two or more saw."),
            number("chance", "One third."),
            integer("n_triplets", "The triplets behind `agreement`."),
            integer("n_repeated", "Those of them behind `among_people`."),
            N_WORDS,
            REASON,
        )
    }

    def start(self) -> None:
        is_imported = {
            Series.of(row): row["is_imported"] for row in self.read("series") if row.get("items") == "triplets"
        }
        if len({*is_imported.values()}) < 2:
            return
        tallies = self._read_tallies()
        for one, other in itertools.product(tallies, repeat=2):
            if not is_imported[one] and is_imported[other]:
                key = one._asdict() | {f"other_{name}": value for name, value in other._asdict().items()}
                self.add("triplet_comparisons", **key, **_compared(tallies[one], tallies[other]), chance=1 / 3)

    def _read_tallies(self) -> dict[Series, Tallies]:
        found: dict[Series, Any] = defaultdict(lambda: defaultdict(list))
        for *key, words, odds in self.read("trials").sql(_TALLIES).fetchall():
            found[Series(*key)][tuple(words)].append([list(map(each.count, words)) for each in zip(*odds, strict=True)])
        return {series: {words: np.array(each) for words, each in own.items()} for series, own in found.items()}


def _compared(model: Tallies, people: Tallies) -> dict[str, Any]:
    theirs = {words: each[:, 0] for words, each in people.items() if words in model and each[:, 0].any()}
    found: dict[str, Any] = {}
    for reading, name in enumerate(READINGS):
        own = {words: counts for words in theirs if (counts := model[words][:, reading].sum(axis=0)).any()}
        estimate = Estimate(None, 0, reason="the two chose from no triplet in common")
        if own:
            alike = [own[words] @ theirs[words].sum(axis=0) / own[words].sum() / theirs[words].sum() for words in own]
            names, places = numbered(list(itertools.chain(*own)))
            estimate = Estimate.of_mean(np.array(alike), places.reshape(-1, 3), len(names))
        if reading:
            found[name] = estimate.value
            continue
        among = [share for words in own if (share := _among_people(theirs[words])) is not None]
        found |= estimate.columns(name, is_signed=False) | {"n_triplets": len(own), "n_repeated": len(among)}
        found["among_people"] = float(np.mean(among)) if among else None
    return found


def _among_people(counts: np.ndarray) -> float | None:
    """Takes one triplet's counts as [person, word]. A person's agreement with their own other choices is left out."""
    n_pairs = counts.sum() ** 2 - (counts.sum(axis=1) ** 2).sum()
    return ((counts.sum(axis=0) ** 2).sum() - (counts**2).sum()) / n_pairs if n_pairs else None


def _agreement(cosines: Similarity, choices: np.ndarray) -> Estimate:
    if not len(choices):
        return Estimate(None, 0, reason="no triplet has states for all three words")
    pairs = cosines.at(choices[:, [1, 0, 0]].ravel(), choices[:, [2, 1, 2]].ravel()).reshape(-1, 3)
    is_closest = pairs == pairs.max(axis=1, keepdims=True)
    agrees = is_closest[:, 0] / is_closest.sum(axis=1)  # a tie counts for its share
    return Estimate.of_mean(agrees, choices, len(cosines.has))
