"""Jobs that take one model's hidden states under one strategy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from semlake.extract.backends.hub import max_length
from semlake.extract.backends.protocol import Progress
from semlake.extract.states.contexts import framed, in_sentences
from semlake.extract.states.encoding import EncodedText, encode_texts
from semlake.extract.stimuli.prompts import frame_ending_at_cue
from semlake.flows import host
from semlake.flows.jobs.base import Job, origin, prefixed
from semlake.flows.jobs.references import SentenceJob, items_identity
from semlake.flows.settings.models import ModelSettings
from semlake.flows.settings.paradigms import ForcedChoiceSettings, FreeAssociationSettings
from semlake.flows.settings.sources import TextSettings
from semlake.flows.study import Study
from semlake.lake.activations import write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import DEFAULT_CONDITION, MASKED, TEXT_STRATEGIES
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


@dataclass(frozen=True)
class TextStatesJob(StatesJob):
    unit = "texts"

    @property
    def texts(self) -> TextSettings:
        assert self.study.settings.texts
        return self.study.settings.texts

    @property
    def rows(self) -> list[Document]:
        """Blank texts are left out, and counted by the audit."""
        assert self.study.items
        return [row for row in self.study.items.to_pylist() if row["text"].strip()]

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def strategy(self) -> str:
        return self.part.removesuffix(MASKED)

    @property
    def vectors_per_item(self) -> int:
        return self.texts.generated_tokens if self.strategy == "generated" else 1

    @property
    def identity(self) -> Document:
        used = {"separator", "ending"}
        used |= {"placeholder"} if self.part.endswith(MASKED) else set()
        used |= {"generated_tokens"} if self.strategy == "generated" else set()
        assert self.study.items
        return {
            **super().identity,
            **items_identity(self.study.items),
            **prefixed("texts", self.texts.model_dump(include=used)),
        }

    def ending(self, row: Document) -> str:
        instruction = self.texts.placeholder if self.part.endswith(MASKED) else row["instruction"]
        return self.texts.separator + instruction + self.texts.ending if row["instruction"] else ""

    def encode(self, tokenizer: Any, config: Any) -> list[EncodedText]:
        texts, rows = self.texts, self.rows
        limit = max_length(config, tokenizer)
        if limit and self.strategy == "generated":
            limit -= texts.generated_tokens
        encoded = encode_texts(tokenizer, [row["text"] for row in rows], list(map(self.ending, rows)), limit)
        too_long = [row["item"] for row, text in zip(rows, encoded, strict=True) if text.is_cut]
        if too_long and texts.too_long == "refuse":
            raise SemlakeError(
                f"{len(too_long)} of the texts, first {too_long[0]!r}, are past the {limit} tokens that "
                f'{self.model.label} takes. Shorten them, or set too_long = "cut" under [texts].'
            )
        if unread := [row["item"] for row, text in zip(rows, encoded, strict=True) if not text.own]:
            raise SemlakeError(f"The tokenizer of {self.model.label} drops all of the text {unread[0]!r}.")
        return encoded

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.texts import text_states, window_states

        store, names = self.study.store, [row["item"] for row in self.rows]
        with host.local_model(self.study.spec(self.model)) as backend:
            model = backend.model
            layers = self.layers(model.config.num_hidden_layers)
            texts = self.encode(model.tokenizer, model.config)
            if self.strategy == "generated":
                encoding = EncodingJob(self.study, self.model, self.strategy)
                encoding.run_unless_done(lambda _: progress(0))
                answers = store.read(encoding.kind, **encoding.key)["output_ids"].to_pylist()
                blocks = window_states(model, texts, answers, self.texts.generated_tokens, layers, progress)
            else:
                blocks = text_states(model, texts, self.strategy, layers, progress)
            write_activations(store, self.key, names, layers, blocks, self.identity)


@dataclass(frozen=True)
class EncodingJob(TextStatesJob):
    """How a model reads the texts, and what it generates. Masked and unmasked states rest on these ids."""

    kind = "encodings"

    @property
    def key(self) -> dict[str, str]:
        return {**super().key, "shard": "all"}

    @property
    def title(self) -> str:
        return f"{self.model.label} {'answers' if self.part == 'generated' else 'tokens'}"

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.texts import generate_window

        window, answers, outputs = self.texts.generated_tokens, [], []
        with host.local_model(self.study.spec(self.model)) as backend:
            texts = self.encode(backend.model.tokenizer, backend.model.config)
            if self.part == "generated":
                answers = generate_window(backend, texts, window, progress)
                outputs = backend.vocabulary.decode(answers)
            else:
                progress(self.size)
        nothing = [None] * len(texts)
        table = pa.table(
            {
                "model": [self.model.label] * len(texts),
                "strategy": [self.part] * len(texts),
                "item": [row["item"] for row in self.rows],
                "n_tokens": [text.n_tokens for text in texts],
                "is_cut": [text.is_cut for text in texts],
                "output": outputs or nothing,
                "output_ids": answers or nothing,
                "is_short": [len(answer) < window for answer in answers] or [False] * len(texts),
            }
        )
        self.study.store.write(self.kind, self.key, table, self.identity)


def states_jobs(study: Study, model: ModelSettings) -> Iterator[StatesJob]:
    if model.backend == "http":
        return
    for strategy in dict.fromkeys(study.settings.states.strategies):
        if strategy not in TEXT_STRATEGIES:
            yield WordStatesJob(study, model, strategy)
            continue
        yield EncodingJob(study, model, strategy)
        yield TextStatesJob(study, model, strategy)
        if study.items and study.items["instruction"].null_count < len(study.items):
            yield TextStatesJob(study, model, strategy + MASKED)
