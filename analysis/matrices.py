"""The similarity matrices behind `rsa`, for notebooks and for SQL. They come from the steps' own inputs.

The inputs are imported where they are needed, so that reading a layer does not wait for SciPy.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semlake.analysis.facts import Facts
from semlake.analysis.items import Items
from semlake.analysis.layers import States
from semlake.analysis.stats.similarity import on_demand
from semlake.analysis.workspace import Workspace
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.shards import Shard
from semlake.lake.status import stale_notice, why_stale

Values = Callable[[slice], np.ndarray]
"""It gives some consecutive rows of a matrix, with NaN in the row and the column of a word that the source lacks."""


class Matrix(NamedTuple):
    labels: Items
    is_of_words: bool
    load: Callable[[], Values]
    """It does the work, of which none is done before."""
    layer_bytes: int = 0
    """A layer stays in memory, and computes its rows as they are read. Any other matrix waits on disk, whole."""


class Matrices:
    def __init__(self, study: Contents, warn: Callable[[str], None]) -> None:
        self._study, self._warn, scratch = study, warn, tempfile.mkdtemp(prefix="semlake-")
        self._work = Workspace(study, Facts.of(study), 0, Path(scratch), lambda *_: nullcontext(print), print)
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)

    def find(self, model: str, source: str, layer: int | None, condition: str, strategy: str | None) -> Matrix:
        study = self._study
        if model not in study.models:
            listed = ", ".join(study.models) or "none"
            raise SemlakeError(f"The study has no model {model!r} in its results. It has: {listed}.")
        work = self._work.within(next(scope for scope in self._work.dates if model in scope.models))
        states = {each.shard.key["strategy"]: each for each in work.states if each.model == model}
        counted = (row for row in study.series if row["model"] == model and row["has_counts"])
        behaviors = [(row["paradigm"], row["condition"]) for row in counted]
        references = sorted({shard.key["reference"] for shard in study.every("vectors", "norms", "matrices")})
        if source in states:
            return _of_layer(states[source], layer)
        if layer is None and (given := [each for each in study.shards["matrices"] if each.key["reference"] == source]):
            return _of_given(work, given[0])
        if (source, condition) in behaviors:
            if reason := why_stale(study.store, work.tables.parts, study.name, "tables"):
                self._warn(stale_notice(study.store, study.name, "tables", reason))
            make = partial(_of_behavior, work, model, source, condition)
        elif source in references:
            make = partial(_of_reference, work, source)
        elif source == "consensus":
            make = partial(_of_consensus, work, model, strategy)
        else:
            known = [*(f"{paradigm} ({name})" for paradigm, name in behaviors), *states, *references]
            raise SemlakeError(
                f"The study has no {source!r} for {model} under the condition {condition!r}. "
                f"It has: {', '.join(known) or 'nothing'}."
            )
        if layer is not None:
            raise SemlakeError(f"{source} is no strategy, so it has no layers. Leave the layer out, or give null.")
        return Matrix(work.words, True, partial(work.remember, (model, source, condition, strategy), make))


def _of_layer(states: States, layer: int | None) -> Matrix:
    if layer is None:
        raise SemlakeError(f"{states.strategy} is a strategy, so give the layer too. It has {states.stored.layers}.")
    states.stored.require_layer(layer)
    n_bytes = 8 * len(states.items) * (states.shard.notes.hidden_size or 1)

    def load() -> Values:
        return states.geometry(layer, is_lazy=True).centered(on_demand).values

    return Matrix(states.items, states.is_of_words, load, n_bytes)


def _of_behavior(work: Workspace, *series: str) -> Values:
    from semlake.analysis.inputs.behavior import Behavior, Series

    return Behavior(work, work.read("trials"), Series(*series)).ppmi.values


def _of_reference(work: Workspace, name: str) -> Values:
    from semlake.analysis.inputs.references import Outside

    return work.read(Outside).by_name[name].values


def _of_given(work: Workspace, shard: Shard) -> Matrix:
    """It has the file's own values, averaged over participants, and with a dissimilarity's sign turned."""
    from semlake.analysis.inputs.given import as_given

    table, facts = shard.read(), work.facts
    if of_words := as_given(table, facts.words, are_words=True):
        return Matrix(work.words, True, lambda: of_words._replace(places=of_words.places[facts.is_sampled]).values)
    ids = Items(facts.items["item"].to_pylist() if facts.items else ())
    if of_texts := as_given(table, ids, are_words=False):
        return Matrix(ids, False, lambda: of_texts.values)
    raise SemlakeError(f"The matrix {shard.key['reference']} has too few of the study's words and texts.")


def _of_consensus(work: Workspace, model: str, strategy: str | None) -> Values:
    from semlake.analysis.inputs.consensus import Members

    members, total, n_layers = work.read(Members), np.zeros(()), 0
    if strategy is None and len(strategies := {key[0] for key in members.states}) == 1:
        [strategy] = strategies
    for states in (each for key in members.others(model, strategy) for each in members.states[key]):
        for number in states.layers:
            if (cosines := states.geometry(number).centered()).has.any() and not states.is_dominated(number):
                total, n_layers = total + cosines.values(), n_layers + 1
    if not n_layers:
        raise SemlakeError("A consensus needs `strategy`, and a model of another family that has states under it.")
    rows = work.shelve(lambda block: (total[block] / n_layers).astype(np.float32), (len(total), len(total)))
    return lambda block: rows(block).astype(np.float64)
