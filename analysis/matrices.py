"""The similarity matrices behind `rsa`, whole and labelled, for notebooks. They come from the steps' own inputs."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.behavior import Behavior, Series
from semlake.analysis.inputs.consensus import Members
from semlake.analysis.inputs.references import Outside
from semlake.analysis.layers import Layer
from semlake.analysis.workspace import Workspace
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError


def similarity(
    study: Contents, asked: Series, layer: int | None, strategy: str | None, on_tables: Callable[[], None]
) -> pd.DataFrame:
    """`asked` has any source in the place of its paradigm. `on_tables` is called if the answer rests on the tables."""
    model, source, condition = asked
    if model not in study.models:
        listed = ", ".join(study.models) or "none"
        raise SemlakeError(f"The study has no model {model!r} in its results. It has: {listed}.")
    with TemporaryDirectory() as scratch:
        work = Workspace(study, Facts.of(study), 0, Path(scratch), lambda *_: nullcontext(print), print)
        work = work.within(next(scope for scope in work.dates if model in scope.models))
        states = {each.shard.key["strategy"]: each for each in work.states if each.model == model}
        behaviors = [Series.of(row) for row in study.series if row["model"] == model and row["has_counts"]]
        references = sorted({shard.key["reference"] for shard in study.every("vectors", "norms")})
        labels = pd.Index(work.words, name="word")
        if source in states:
            if layer is None:
                raise SemlakeError(f"{source} is a strategy, so give the layer too, as in layer=1.")
            values = Layer(states[source], layer).cosines.values()
            labels = labels if states[source].is_of_words else pd.Index(states[source].items, name="item")
        elif layer is not None:
            raise SemlakeError(f"{model} has no states under {source!r}, so there is no layer to take.")
        elif asked in behaviors:
            on_tables()
            values = Behavior(work, work.read("trials"), asked).ppmi.values()
        elif source in references:
            values = work.read(Outside).by_name[source].values()
        elif source == "consensus":
            values = _consensus(work.read(Members), model, strategy)
        else:
            known = [*(f"{each.paradigm} ({each.condition})" for each in behaviors), *states, *references]
            raise SemlakeError(
                f"The study has no {source!r} for {model} under the condition {condition!r}. "
                f"It has: {', '.join(known) or 'nothing'}."
            )
        return pd.DataFrame(values, labels, labels)


def _consensus(members: Members, model: str, strategy: str | None) -> np.ndarray:
    total, n_layers = np.zeros(()), 0
    for states in (each for key in members.others(model, strategy) for each in members.states[key]):
        for number in states.layers:
            if (cosines := Layer(states, number).cosines).has.any():
                total, n_layers = total + cosines.values(), n_layers + 1
    if not n_layers:
        raise SemlakeError("A consensus needs `strategy`, and a model of another family that has states under it.")
    return total / n_layers
