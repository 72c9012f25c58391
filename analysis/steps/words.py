"""The analysis of an association study: every model's behaviour and layers against every reference."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps import references
from semlake.analysis.steps.behavior import Behavior, find_series
from semlake.analysis.steps.centerings import Centering, Consensus, geometries, word_splits
from semlake.analysis.steps.checks import check_settings
from semlake.analysis.steps.comparisons import Comparisons, record_neighbors
from semlake.analysis.steps.reliability import Runs
from semlake.analysis.steps.ridges import Ridges
from semlake.analysis.steps.specificity import Specificity
from semlake.analysis.steps.strata import find_strata
from semlake.analysis.steps.workspace import Workspace
from semlake.lake.errors import SemlakeError

Advance = Callable[[int], None]
Bar = Callable[[str, int, str], AbstractContextManager[Advance]]
Extra = tuple[str, dict[str, Any], Similarity]
"""A further view of a behaviour that each layer is correlated with: its table, its columns, its matrix."""


class WordAnalysis:
    def __init__(self, work: Workspace, states: list[tuple[str, str]], bar: Bar, say: Callable[[str], None]) -> None:
        settings = work.settings
        _check_description(work, states)
        vectors = references.vector_references(work)
        check_settings(settings, work.words, None, work.description["models"], vectors)
        self.work, self.states, self.bar = work, states, bar
        self.splits, self.strata = word_splits(work), find_strata(work, say)
        self.lexical = _lexical(vectors, settings.lexical, say)
        self.outside, self.ratings = vectors | references.norm_references(work), references.load_ratings(work)
        self.consensus = Consensus(work, states, self.splits)
        self.behaviors = {}
        if all_series := find_series(work):
            with bar("Behaviour", len(all_series), "matrices") as advance:
                for series in all_series:
                    self.behaviors[series] = Behavior(work, series)
                    advance(1)
        self.specificity = Specificity(work, {series: found.ppmi for series, found in self.behaviors.items()})

    def run(self) -> None:
        work = self.work
        for seed, is_test in self.splits.items():
            for word, held_out in zip(work.words, is_test.tolist(), strict=True):
                work.add("word_splits", seed=seed, word=word, is_test=held_out)
        if members := self.consensus.member_states:
            with self.bar("Consensus", self._n_layers(members), "layers") as advance:
                self.consensus.gather(advance)
        with self.bar("Comparing", self._n_layers(self.states), "layers") as advance:
            for model in work.description["models"]:
                self._analyze_model(model, advance)
        self.specificity.record_advantages()

    def _n_layers(self, states: list[tuple[str, str]]) -> int:
        return sum(layer > 0 for key in states for layer in self.work.states[key].layers)

    def _analyze_model(self, model: str, advance: Advance) -> None:
        own = [behavior for series, behavior in self.behaviors.items() if series.model == model]
        has_states = any(label == model for label, _ in self.states)
        extras = [extra for behavior in own for extra in self._analyze_behavior(behavior, has_states)]
        for strategy in sorted({strategy for _, strategy in self.states}):
            consensus = self.consensus.of(model, strategy, "all")
            if consensus:
                for behavior in own:
                    self._compare_behavior(behavior, "consensus", consensus, strategy)
            if (model, strategy) in self.states:
                self._analyze_layers(model, strategy, own, consensus, extras, advance)

    def _analyze_behavior(self, behavior: Behavior, has_states: bool) -> list[Extra]:
        work, key = self.work, behavior.series._asdict()
        for name, reference in self.outside.items():
            self._compare_behavior(behavior, name, reference)
        references.compare_with_ratings(work, self.ratings, behavior.ppmi, **key)
        record_neighbors(work, behavior.ppmi, **key)
        runs = Runs(work, behavior)
        # Sparse products use one core, so the budgets are made while the SVDs run.
        with ThreadPoolExecutor(1) as beside:
            variants = beside.submit(list, behavior.variants() if has_states else ())
            runs.record_reliability()
            budgets = list(runs.budgets()) if has_states else []
        return [
            *(("rsa_variants", {**key, "reference": key["paradigm"], **row}, each) for row, each in variants.result()),
            *(("reliability", {**key, **row}, each) for row, each in budgets),
        ]

    def _compare_behavior(
        self, behavior: Behavior, name: str, reference: Similarity, strategy: str | None = None
    ) -> None:
        found = correlate(behavior.ppmi, reference).columns("r")
        self.work.add("behavior_rsa", **behavior.series._asdict(), reference=name, strategy=strategy, **found)

    def _analyze_layers(
        self,
        model: str,
        strategy: str,
        own: list[Behavior],
        consensus: Similarity | None,
        extras: list[Extra],
        advance: Advance,
    ) -> None:
        work, key = self.work, {"model": model, "strategy": strategy}
        self._record_missing_words(model, strategy)
        shared = self.outside | ({"consensus": consensus} if consensus else {})
        compared: dict[tuple[str, str | None], Similarity] = {behavior.series[1:]: behavior.ppmi for behavior in own}
        comparisons = Comparisons(
            work, compared | {(name, None): each for name, each in shared.items()}, self.strata, **key
        )
        centerings: list[Centering] = ["none", *self.splits]
        for_ridge = {centering: self.consensus.of(model, strategy, centering) for centering in centerings}
        counts = {series: behavior.counts for series, behavior in self.behaviors.items()}
        ridges = Ridges(work, model, self.splits, self.lexical, for_ridge, counts)
        for layer, geometry in geometries(work, model, strategy):
            states = geometry.centered()
            comparisons.compare(layer, states)
            ridges.fit(geometry, **key, layer=layer)
            self.specificity.compare(model, states, consensus)
            for table, row, behavior in extras:
                work.add(table, **row, strategy=strategy, layer=layer, **correlate(states, behavior).columns("r"))
            references.compare_with_ratings(work, self.ratings, states, **key, layer=layer)
            record_neighbors(work, states, **key, layer=layer)
            advance(1)
        comparisons.record_means()
        self.specificity.record(model, strategy, ridges.gains)

    def _record_missing_words(self, model: str, strategy: str) -> None:
        work = self.work
        work.leave_out(~work.mask(work.states[model, strategy].items), "no state", model=model, source=strategy)
        if strategy == "averaged" and len(sentences := work.store.read("sentences", study=work.study)):
            has_none = ~work.mask(sentences["word"].unique().to_pylist())
            work.leave_out(has_none, "no sentence, so the word alone stands in", model=model, source=strategy)


def _check_description(work: Workspace, states: list[tuple[str, str]]) -> None:
    """After `verify --repair` has set a study's description aside, it may not cover all the raw data."""
    seen = work.tables.sql("select distinct model, cue from trials where study = ?", [work.study]).fetchall()
    seen += [(model, word) for model, strategy in states for word in work.states[model, strategy].items]
    for model, word in seen:
        if model not in work.description["models"] or word not in work.places:
            raise SemlakeError(
                f"The lake has data of {model} that the description of {work.study!r} does not cover. "
                "Import that model's files again, or run a study file that names it."
            )


def _lexical(
    vectors: dict[str, Similarity], chosen: list[str] | None, say: Callable[[str], None]
) -> dict[str, Similarity]:
    """The ridge uses only words that every predictor has, so one sparse file would leave it few."""
    if chosen is None:
        chosen = [name for name, each in vectors.items() if each.has.mean() >= 0.5]
        for name in vectors.keys() - chosen:
            say(f"{name} has under half of the words, so the ridge goes without it. analysis.lexical can add it.")
    return {name: vectors[name] for name in chosen}
