"""Behaviour from part of the trials: split halves, and smaller budgets."""

from typing import Annotated

from pydantic import Field

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.runs import RELIABILITY, Runs, reliability
from semlake.analysis.layers import Layer, States, Subject, remembered
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Step
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class Reliability(Step):
    reads = ("states", Behaviors)
    tables = {"reliability": RELIABILITY}

    class Settings(Section):
        budgets: list[Annotated[float, Field(gt=0, lt=1)]] = [0.0625, 0.125, 0.25, 0.5]
        """The shares of a paradigm's runs with which its match to the states is computed again, to show how many trials
        are needed."""

    settings: Settings

    def prepare(self, states: States) -> None:
        self._budgets(states.subject)

    def on_layer(self, layer: Layer) -> None:
        for key, behavior in self._budgets(layer.states.subject):
            self.add("reliability", **key | layer.key, **correlate(layer.cosines, behavior, is_bare=True).bare("r"))

    def end(self) -> None:
        for behavior in self.read(Behaviors).every.values():
            if self.covers(behavior.series.model):
                self.add("reliability", **behavior.key, **reliability(behavior))

    @remembered
    def _budgets(self, subject: Subject) -> list[tuple[Document, Similarity]]:
        found = []
        for behavior in self.read(Behaviors).of(subject.model):
            reliability(behavior, runs := Runs(behavior))
            found += [(behavior.key | key, each) for key, each in runs.budgets(self.settings.budgets)]
        return found
