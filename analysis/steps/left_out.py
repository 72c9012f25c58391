"""The words that a source lacks."""

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.references import Outside, Vectors
from semlake.analysis.layers import States
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, WORD, text
from semlake.lake.schemas.results import result

LEFT_OUT = result(
    "A word that one source lacks.",
    text("model", "Null if the source is the same for all models."),
    text("source", "A reference, a strategy, `frequency` or `supersense`."),
    CONDITION,
    WORD,
    text("reason", "What it lacks, and what follows."),
)


class LeftOut(Step):
    reads = ("word states", "sentences", Behaviors, Vectors, Outside)
    tables = {"left_out": LEFT_OUT}

    def start(self) -> None:
        work = self.work
        for states in self.read("word states"):
            source = {"model": states.model, "source": states.strategy}
            is_averaged = states.strategy == "averaged" and self.read("sentences")
            self.leave_out(~work.mask(states.stored.items), "no sentence" if is_averaged else "no state", **source)
        for each in (self, self.read(Behaviors), self.read(Vectors), self.read(Outside)):
            for row in each.left_out:
                self.add("left_out", **row)
        for word in (word for word in work.facts.words if word not in work.places):
            self.add("left_out", source="max_words", word=word, reason="not in the sample that is analysed")

    def wants(self, states: States) -> bool:
        return False
