"""Jobs that take one model's hidden states under one strategy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from semlake.extract.backends.architecture import narrower_layer
from semlake.extract.backends.protocol import Progress
from semlake.extract.states.contexts import Context, framed, in_sentences
from semlake.extract.stimuli.prompts import frame_ending_at_cue
from semlake.flows.jobs.base import Inspected, Job, Shapes, check_spelling, origin
from semlake.flows.jobs.references import SentenceJob
from semlake.flows.runtime import host
from semlake.flows.runtime.progress import say
from semlake.flows.study.paradigms import READY_MADE
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.activations import Activations, write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

if TYPE_CHECKING:
    from semlake.extract.states.words import ShownWords

TASKS = {"task_fc": "forced_choice", "task_fa": "free_association"}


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
            **self.study.settings.states.identity("states"),
            **self.study.model_identity(self.model),
            **origin(self.model.label, self.part, "collected"),
        }

    @property
    def vectors_per_item(self) -> int:
        return 1

    @property
    def planned(self) -> dict[tuple[str | None, str, str | None], int]:
        return {(self.model.label, self.part, None): self.size} if self.kind == ACTIVATIONS else {}

    def disk_bytes(self, shapes: Shapes) -> int:
        """Uncompressed. Those of a model whose shape is unknown count as 0."""
        if self.kind != ACTIVATIONS or self.model.label not in shapes:
            return 0
        n_blocks, width = shapes[self.model.label]
        return self.size * self.vectors_per_item * len(self.layers(n_blocks)) * width * 4

    def check(self, model: Inspected) -> Iterator[str]:
        config, last_width = model.architecture.config, model.architecture.last_width
        if self.layers(config.num_hidden_layers)[-1] == config.num_hidden_layers and last_width != config.hidden_size:
            raise narrower_layer(config.num_hidden_layers, last_width, config.hidden_size)
        return iter(())

    def shortened(self, size: int) -> Job:
        items = self.study.items and self.study.items[:size]
        return replace(self, study=replace(self.study, vocabulary=self.study.vocabulary[:size], items=items))

    def say_left_out(self, shard: Shard, items: Sequence[str]) -> None:
        stored = set(Activations(shard).items)
        if lacking := [item for item in items if item not in stored]:
            why = "no sentence" if self.part == "averaged" else "only tokens whose states are outliers"
            say(
                f"{self.title} leaves out {len(lacking):,} of the {len(items):,} {self.unit}, which have {why}: "
                f"{', '.join(lacking[:10])}{' and more' * (len(lacking) > 10)}."
            )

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
        if name := TASKS.get(self.part):
            task = settings.paradigms.get(name) or READY_MADE[name].model_validate({})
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

    def samples(self) -> dict[str, str]:
        return {} if self.part == "averaged" else {self.part: framed(self.frame, self.study.words[:1])[0][0].text}

    def check(self, model: Inspected) -> Iterator[str]:
        yield from super().check(model)
        words, before = self.study.words, self.frame.rpartition("{word}")[0]
        yield from check_spelling(self.model.label, model.tokenizer, words)
        self._shown(model.tokenizer, model.architecture.config, framed(self.frame, words))
        if before and not before.endswith(" "):
            bare, spaced = (
                map(len, model.tokenizer([before[-1] + lead + word for word in words])["input_ids"])
                for lead in ("", " ")
            )
            if (n_split := sum(a > b for a, b in zip(bare, spaced, strict=True))) > len(words) / 5:
                yield (
                    f"The text of {self.part} has no space before the word, so {self.model.label} splits {n_split} of "
                    f"the {len(words)} words into more pieces than usual. Those states partly measure that split."
                )

    def run(self, progress: Progress) -> None:
        store, words = self.study.store, self.study.words
        if self.part == "averaged":
            if not store.shards("sentences", study=self.study.name):
                raise SemlakeError("The strategy `averaged` needs the sentences, which could not be read.")
            contexts = in_sentences(store.read("sentences", study=self.study.name), words)
        else:
            contexts = framed(self.frame, words)
        with host.local_model(self.study.spec(self.model)) as backend:
            model = backend.model
            shown, layers = (
                self._shown(model.tokenizer, model.config, contexts),
                self.layers(model.config.num_hidden_layers),
            )
            progress(len(words) - len(shown.spans))

            def notes(kept: list[int]) -> Document:
                sizes = {"asked": len(words), "n_tokens": np.array(shown.n_tokens)[kept].tolist()}
                return backend.how_it_ran | sizes | start_note(model.tokenizer, shown.start)

            found, blocks = [words[number] for number in shown.spans], shown.states(model, layers, progress)
            self.say_left_out(write_activations(store, self.key, found, layers, blocks, self.identity, notes), words)

    def _shown(self, tokenizer: Any, config: Any, contexts: list[list[Context]]) -> "ShownWords":
        from semlake.extract.states.words import ShownWords

        start = self.study.settings.states.start
        shown = ShownWords.of(self.model.label, tokenizer, config, contexts, start, is_corpus=self.part == "averaged")
        lost = [word for number, word in enumerate(self.study.words) if number not in shown.spans]
        if lost and (self.part != "averaged" or not shown.spans):
            raise SemlakeError(f"{self.model.label} cannot spell {lost[0]!r} in the texts of the strategy {self.part}.")
        return shown


def start_note(tokenizer: Any, start: int | None) -> Document:
    return {"start_token": None if start is None else tokenizer.decode([start])}
