"""Jobs that take one model's answers to labelled texts, and its states of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from semlake.extract.backends.architecture import generates, max_length
from semlake.extract.backends.chat import check_chat_template
from semlake.extract.backends.presentation import NONE, Presentation, start_for_states
from semlake.extract.backends.protocol import Progress
from semlake.extract.backends.tokenizer import added_tokens, start_token, unreadable_tokens, unspellable
from semlake.extract.readers.prose import find_target
from semlake.extract.states.encoding import EncodedText, Framed, encode_texts
from semlake.extract.stimuli.prompts import fill
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.references import items_identity
from semlake.flows.jobs.states import StatesJob, start_note
from semlake.flows.runtime import host
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.study.settings.sources import TextSettings
from semlake.lake.activations import write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import MASKED
from semlake.lake.sealed import Document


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
        work = [
            self.strategy,
            *["target"] * self.has_target,
            *["masked"] * self.part.endswith(MASKED),
            "prompts",
        ]
        assert self.study.items
        return {
            **super().identity,
            **self.study.model_identity(self.model, *work),
            **items_identity(self.study.items),
            **self.texts.identity("texts", *work),
        }

    @property
    def has_target(self) -> bool:
        return self.strategy in ("target", "surprisal")

    def target(self, row: Document) -> tuple[int, int] | None:
        texts, labels = self.texts, dict(row["labels"])
        if not self.has_target or not texts.target:
            return None
        if unknown := {texts.target, texts.target_offset} - {None, *labels}:
            raise SemlakeError(
                f"[texts] names the column {unknown.pop()!r}, and the texts have: {', '.join(labels) or 'none'}."
            )
        try:
            if not labels[texts.target]:
                raise ValueError(f"has nothing in the column {texts.target!r}")
            return find_target(row["text"], labels[texts.target], labels.get(texts.target_offset))
        except ValueError as error:
            raise SemlakeError(f"The text {row['item']!r} {error}.") from None

    def framed(self, row: Document) -> Framed:
        texts = self.texts
        instruction = row["instruction"] and (texts.placeholder if self.part.endswith(MASKED) else row["instruction"])
        if texts.frame is None:
            return Framed(
                "", row["text"], texts.separator + instruction + texts.ending if instruction else "", self.target(row)
            )
        before, after = (fill(part, instruction=instruction or "") for part in texts.frame.split("{text}"))
        return Framed(before, row["text"], after, self.target(row))

    def samples(self) -> dict[str, str]:
        return {self.part: "".join(self.framed(self.rows[0])[:3])}

    def check(self, model: Inspected) -> Iterator[str]:
        yield from super().check(model)
        label, config, frame = self.model.label, model.architecture.config, self.texts.frame
        if frame and ("{instruction}" in frame) != any(row["instruction"] for row in self.rows):
            raise SemlakeError("texts.frame needs the slot {instruction} exactly if there are instructions.")
        if self.strategy in ("generated", "surprisal") and not generates(config):
            raise SemlakeError(f"{label} cannot generate text, and the study asks it to.")
        if self.strategy == "cls" and generates(config):
            raise SemlakeError(f"The first token of {label} sees nothing of a text. Use `last` or `mean`, not `cls`.")
        if self.texts.style == "chat":
            check_chat_template(
                label, model.tokenizer, self.model.system_prompt, False, 'Set style = "plain" under [texts].'
            )
        unreadable = unreadable_tokens(model.tokenizer)
        texts = zip(self.rows, self.encode(model.tokenizer, config), strict=True)
        gaps = [
            row["item"] for row, text in texts if not unreadable.isdisjoint(text.ids[text.own.start : text.own.stop])
        ]
        if gaps and not self.part.endswith(MASKED):
            yield f"{len(gaps)} of the texts, first {gaps[0]!r}, have characters that {label} cannot spell."

    def start(self, tokenizer: Any, config: Any) -> int | None:
        """Returns the token to put before every text, beyond what the tokenizer or the chat template does."""
        if self.texts.style == "chat":
            return None
        if self.strategy == "surprisal":
            return None if added_tokens(tokenizer)[0] else start_token(tokenizer, config)
        bare = encode_texts(tokenizer, list(map(self.framed, self.rows)), None, self._presentation(None))
        pools_first = any(0 in text.pooled(self.strategy) for text in bare)
        return start_for_states(self.model.label, tokenizer, config, self.study.settings.states.start, pools_first)

    def _presentation(self, start: int | None) -> Presentation:
        is_prompt = self.strategy in ("generated", "surprisal")
        return Presentation(self.texts.style == "chat", self.model.system_prompt, start=start, is_prompt=is_prompt)

    def encode(self, tokenizer: Any, config: Any) -> list[EncodedText]:
        texts, rows, framed = self.texts, self.rows, list(map(self.framed, self.rows))
        limit = max_length(config, tokenizer)
        if limit and self.strategy == "generated":
            limit -= texts.generated_tokens
        encoded = encode_texts(tokenizer, framed, limit, self._presentation(self.start(tokenizer, config)))
        too_long = [row["item"] for row, text in zip(rows, encoded, strict=True) if text.is_cut]
        if too_long and texts.too_long == "refuse":
            raise SemlakeError(
                f"{len(too_long)} of the texts, first {too_long[0]!r}, are past the {limit} tokens that "
                f'{self.model.label} takes. Shorten them, or set too_long = "cut" under [texts].'
            )
        unreadable = unreadable_tokens(tokenizer)
        for row, text in zip(rows, encoded, strict=True):
            if (
                not text.own
                or not tokenizer.decode([text.ids[p] for p in text.own if text.ids[p] not in unreadable]).strip()
            ):
                raise SemlakeError(f"The tokenizer of {self.model.label} can spell none of the text {row['item']!r}.")
        if lost := [row["item"] for row, text in zip(rows, encoded, strict=True) if text.target == range(0)]:
            raise SemlakeError(
                f"{self.model.label} would not see the target of the text {lost[0]!r}: it is dropped or cut off."
            )
        targets = {
            each.text[slice(*each.target)]: text for each, text in zip(framed, encoded, strict=True) if each.target
        }
        unspelled = [
            word for word, text in targets.items() if any(text.ids[p] in unreadable for p in text.target or ())
        ]
        if unspelled := unspelled or unspellable(tokenizer, list(targets)):
            raise SemlakeError(
                f"The tokenizer of {self.model.label} cannot spell {len(unspelled)} of the targets, so the model would "
                f"never see them: {', '.join(unspelled[:10])}. Take their texts out, or use a model of their language."
            )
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
                keeps = self.study.settings.states.start == NONE
                blocks = text_states(model, texts, self.strategy, layers, progress, keeps_outliers=keeps)
            notes = start_note(model.tokenizer, self.start(model.tokenizer, model.config))
            shard = write_activations(
                store, self.key, names, layers, blocks, self.identity, lambda _: backend.how_it_ran | notes
            )
            self.say_left_out(shard, names)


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

    @property
    def row_in_plan(self) -> tuple[str, str]:
        return self.part, "answers"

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
            notes = backend.how_it_ran if answers else {}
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
        self.study.store.write(self.kind, self.key, table, self.identity, notes)


@dataclass(frozen=True)
class SurprisalJob(TextStatesJob):
    kind = "surprisals"

    @property
    def key(self) -> dict[str, str]:
        return {**super().key, "shard": "all"}

    @property
    def planned(self) -> dict[tuple[str | None, str, str | None], int]:
        return {(self.model.label, self.part, None): self.size}

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.texts import surprisals

        with host.local_model(self.study.spec(self.model)) as backend:
            tokenizer, config = backend.model.tokenizer, backend.model.config
            found = surprisals(backend, self.encode(tokenizer, config), progress)
            rows = [
                {"model": self.model.label, "item": row["item"], **each}
                for row, each in zip(self.rows, found, strict=True)
            ]
            notes = backend.how_it_ran | start_note(tokenizer, self.start(tokenizer, config))
            self.study.store.write(self.kind, self.key, pa.Table.from_pylist(rows), self.identity, notes)


def text_jobs(study: Study, model: ModelSettings, strategy: str) -> Iterator[TextStatesJob]:
    yield EncodingJob(study, model, strategy)
    yield TextStatesJob(study, model, strategy)
    if study.items and study.items["instruction"].null_count < len(study.items):
        yield TextStatesJob(study, model, strategy + MASKED)
