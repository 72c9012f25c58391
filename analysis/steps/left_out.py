"""The words and texts that a source lacks."""

import itertools

import numpy as np

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.given import GivenMatrices
from semlake.analysis.inputs.references import Outside
from semlake.analysis.layers import States
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, WORD, text
from semlake.lake.schemas.results import result

LEFT_OUT = result(
    "A word or a text that one source lacks.",
    text("model", "Null if the source is the same for all models."),
    text("source", "A reference, a strategy, `frequency` or `supersense`."),
    CONDITION,
    WORD,
    text("item", "The text's id. Null for a word."),
    text("reason", "What it lacks, and what follows."),
)


def leave_out(step: Step, is_missing: np.ndarray, reason: str, **source: str | None) -> None:
    for word in itertools.compress(step.work.words, is_missing):
        step.add("left_out", word=word, reason=reason, **source)


class LeftOut(Step):
    reads = ("states", "items", "sentences", "vectors", Behaviors, Outside, GivenMatrices)
    tables = {"left_out": LEFT_OUT}

    def start(self) -> None:
        words = self.work.words
        for states in (each for each in self.read("states") if each.is_of_words):
            is_averaged = states.strategy == "averaged" and self.read("sentences")
            reason = "no sentence" if is_averaged else "no state"
            leave_out(self, ~words.mask(states.stored.items), reason, model=states.model, source=states.strategy)
        for states in (each for each in self.read("states") if not each.is_of_words):
            self._add_texts(states)
        for (model, paradigm, condition), each in self.read(Behaviors).every.items():
            source = {"model": model, "source": paradigm, "condition": condition}
            leave_out(self, ~each.counts.has, "no usable response", **source)
            leave_out(
                self, each.counts.has & ~each.ppmi.has, "no response above chance, so its PPMI is all 0", **source
            )
        for name, reference in self.read(Outside).by_name.items():
            if shards := [shard for shard in self.read("vectors") if shard.key["reference"] == name]:
                sought = words.mask(word for shard in shards for word in shard.notes.sought)
                leave_out(self, sought & ~reference.has, "no vector", source=name)
                leave_out(self, ~sought, "joined the study after the vectors: import them again", source=name)
            elif name in self.read(GivenMatrices).of_words:
                leave_out(self, ~reference.has, "not in the matrix", source=name)
            else:
                leave_out(self, ~reference.has, "not a cue of the norms", source=name)
        for word in (word for word in self.work.facts.words if word not in words.places):
            self.add("left_out", source="max_words", word=word, reason="not in the sample that is analysed")

    def _add_texts(self, states: States) -> None:
        stored, source = set(states.stored.items), states.shard.key["strategy"]
        lack = "no target that has a state" if states.strategy == "target" else "no state"
        for shard in self.read("items"):
            for row in shard.read().select(["item", "text"]).to_pylist():
                if row["item"] not in stored:
                    reason = lack if (row["text"] or "").strip() else "blank"
                    self.add("left_out", model=states.model, source=source, item=row["item"], reason=reason)
