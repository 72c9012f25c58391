"""Jobs that take one model's hidden states under one strategy."""

from dataclasses import dataclass

from semlake.extract.backends.protocol import Progress
from semlake.extract.states.contexts import framed, in_sentences
from semlake.extract.stimuli.prompts import frame_ending_at_cue
from semlake.flows import host
from semlake.flows.jobs.base import Job, origin
from semlake.flows.jobs.references import SentenceJob
from semlake.flows.settings.models import ModelSettings
from semlake.flows.settings.paradigms import ForcedChoiceSettings, FreeAssociationSettings
from semlake.lake.activations import write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document


@dataclass(frozen=True)
class StatesJob(Job):
    model: ModelSettings

    kind = ACTIVATIONS

    @property
    def key(self) -> dict[str, str]:
        return {"study": self.study.name, "model": self.model.label, "strategy": self.part}

    @property
    def identity(self) -> Document:
        return {
            "states.layers": sorted(set(self.study.settings.states.layers)),
            **self.study.model_identity(self.model),
            **origin(self.model.label, self.part, "collected"),
        }

    @property
    def vectors_per_item(self) -> int:
        return 1

    def layers(self, n_blocks: int) -> list[int]:
        """A shallower model keeps those of the listed layers that it has."""
        listed = self.study.settings.states.layers
        kept = [layer for layer in range(n_blocks + 1) if layer in listed or not listed]
        if not kept:
            raise SemlakeError(
                f"{self.model.label} has the layers 0 to {n_blocks}, and states.layers names none of them."
            )
        return kept


@dataclass(frozen=True)
class WordStatesJob(StatesJob):
    unit = "words"

    @property
    def size(self) -> int:
        return len(self.study.words)

    @property
    def frame(self) -> str:
        """A task's frame comes from its default prompt, whether or not the study runs the task."""
        settings = self.study.settings
        tasks = {
            "task_fc": settings.forced_choice or ForcedChoiceSettings(),
            "task_fa": settings.free_association or FreeAssociationSettings(),
        }
        if task := tasks.get(self.part):
            return frame_ending_at_cue(task.wordings[DEFAULT_CONDITION].prompt, task.n_asked)
        return settings.states.meaning_frame if self.part == "meaning" else "{word}"

    @property
    def identity(self) -> Document:
        corpus = SentenceJob(self.study, None, "sentences").identity if self.part == "averaged" else {}
        return {
            **super().identity,
            **self.study.words_identity,
            **corpus,
            f"states.{self.part}_frame": self.frame,
        }

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.words import word_states

        store, words = self.study.store, self.study.words
        if self.part == "averaged":
            if not store.shards("sentences", study=self.study.name):
                raise SemlakeError("The strategy `averaged` needs the sentences, which could not be read.")
            contexts = in_sentences(store.read("sentences", study=self.study.name), words)
        else:
            contexts = framed(self.frame, words)
        with host.local_model(self.study.spec(self.model)) as backend:
            layers = self.layers(backend.model.config.num_hidden_layers)
            blocks = word_states(backend.model, contexts, layers, progress)
            write_activations(store, self.key, words, layers, blocks, self.identity)
