"""Behaviour against the references. It serves a model that has no states, such as a hosted one."""

from typing import Any

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.consensus import Consensus
from semlake.analysis.inputs.references import Outside
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, MODEL, PARADIGM, text
from semlake.lake.schemas.results import REFERENCE, RSA, result, strict


class BehaviorRsa(Step):
    reads = (Behaviors, Outside, Consensus)
    tables = {
        "behavior_rsa": result(
            "A model's behaviour against a reference. It needs no states of that model.",
            MODEL,
            PARADIGM,
            CONDITION,
            REFERENCE,
            text("strategy", "The strategy behind the consensus. Null for other references."),
            *RSA,
            strict("r"),
        ),
    }

    def start(self) -> None:
        consensus = self.read(Consensus)
        for behavior in (each for each in self.read(Behaviors).every.values() if self.covers(each.series.model)):
            references: list[Any] = [(name, None, each) for name, each in self.read(Outside).by_name.items()]
            references += [
                ("consensus", each, consensus.of(behavior.series.model, each)) for each in consensus.strategies
            ]
            for name, strategy, reference in references:
                if reference:
                    found = correlate(behavior.ppmi, reference).columns("r")
                    found["strict_r"] = correlate(behavior.strict_ppmi, reference, is_bare=True).value
                    self.add("behavior_rsa", **behavior.key, reference=name, strategy=strategy, **found)
