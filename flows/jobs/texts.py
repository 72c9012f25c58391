"""The study's labelled texts as items, and the job that records how a model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from semlake.extract.backends.architecture import generates, max_length
from semlake.extract.backends.chat import check_chat_template
from semlake.extract.backends.presentation import NONE, Presentation, start_for_states
from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.extract.backends.tokenizer import unreadable_tokens, unspellable
from semlake.extract.states.encoding import EncodedText, Framed, encode_texts
from semlake.extract.stimuli.templates import fill
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.items import Items, ItemsJob
from semlake.flows.prose import by_key, code, describes, quoted, settings_of
from semlake.flows.runtime import host
from semlake.flows.study.settings.sources import TextSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import MASKED
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

if TYPE_CHECKING:
    from semlake.extract.states.shown import Shown


@dataclass(frozen=True)
class TextItems(Items):
    unit, why_unseen = "texts", "no target that the model sees"
    unspelled: ClassVar[str] = ""
    """This says what follows for a text with characters that the model cannot spell."""

    @property
    def texts(self) -> TextSettings:
        assert self.study.settings.texts
        return self.study.settings.texts

    @cached_property
    def rows(self) -> list[Document]:
        """Blank texts are left out, and counted by the audit."""
        assert self.study.items
        return [row for row in self.study.items.to_pylist() if (row["text"] or "").strip()]

    @property
    def names(self) -> Sequence[str]:
        return [row["item"] for row in self.rows]

    @property
    def strategy(self) -> str:
        return self.part.removesuffix(MASKED)

    @property
    def window(self) -> int:
        return self.texts.generated_tokens if self.strategy == "generated" else 0

    @property
    def identity(self) -> Document:
        work = [self.strategy, *["target"] * self.has_target, *["masked"] * self.part.endswith(MASKED), "prompts"]
        return {
            **super().identity,
            **self.study.model_identity(self.model, *work),
            **self.study.texts_identity,
            **self.texts.identity("texts", *work),
        }

    @property
    def has_target(self) -> bool:
        return self.strategy == "target"

    def framed(self, row: Document) -> Framed:
        texts = self.texts
        instruction = row["instruction"] and (texts.placeholder if self.part.endswith(MASKED) else row["instruction"])
        target = self.study.targets.get(row["item"]) if self.has_target else None
        if texts.frame is None:
            return Framed("", row["text"], texts.separator + instruction + texts.ending if instruction else "", target)
        before, after = (fill(part, instruction=instruction or "") for part in texts.frame.split("{text}"))
        return Framed(before, row["text"], after, target)

    @property
    def sample(self) -> str:
        return "".join(self.framed(self.rows[0])[:3])

    def check(self, model: Inspected) -> Iterator[str]:
        label, config, frame = self.model.label, model.architecture.config, self.texts.frame
        if frame and ("{instruction}" in frame) != any(row["instruction"] for row in self.rows):
            raise SemlakeError("texts.frame needs the slot {instruction} exactly if there are instructions.")
        if self.strategy == "generated" and not generates(config):
            raise SemlakeError(f"{label} cannot generate text, and the study asks it to.")
        if self.strategy == "cls" and generates(config):
            raise SemlakeError(f"The first token of {label} sees nothing of a text. Use `last` or `mean`, not `cls`.")
        if self.texts.style == "chat":
            check_chat_template(
                label, model.tokenizer, self.model.system_prompt, False, 'Set style = "plain" under [texts].'
            )
        unreadable = unreadable_tokens(model.tokenizer)
        texts = zip(self.names, self.encode(model.tokenizer, config)[0], strict=True)
        gaps = [name for name, text in texts if not unreadable.isdisjoint(text.ids[text.own.start : text.own.stop])]
        if gaps and not self.part.endswith(MASKED):
            yield (
                f"{len(gaps)} of the texts, first {gaps[0]!r}, have characters that {label} cannot spell."
                f"{self.unspelled}"
            )

    def _start(self, tokenizer: Any, config: Any, framed: list[Framed]) -> int | None:
        if self.texts.style == "chat":
            return None
        bare = encode_texts(tokenizer, framed, None, self._presentation(None))
        pools_first = any(0 in text.pooled(self.strategy) for text in bare)
        return start_for_states(self.model.label, tokenizer, config, self.study.settings.states.start, pools_first)

    def _presentation(self, start: int | None) -> Presentation:
        is_prompt = self.strategy == "generated"
        return Presentation(self.texts.style == "chat", self.model.system_prompt, start=start, is_prompt=is_prompt)

    def _limit(self, tokenizer: Any, config: Any) -> int | None:
        return (limit := max_length(config, tokenizer)) and limit - self.window

    def encode(self, tokenizer: Any, config: Any) -> tuple[list[EncodedText], int | None]:
        """Returns the texts, and the token that was put before each beyond what the tokenizer or template does."""
        rows, framed = self.rows, list(map(self.framed, self.rows))
        limit, start = self._limit(tokenizer, config), self._start(tokenizer, config, framed)
        encoded = encode_texts(tokenizer, framed, limit, self._presentation(start))
        too_long = [row["item"] for row, text in zip(rows, encoded, strict=True) if text.is_cut]
        if too_long and self.texts.too_long == "refuse":
            raise SemlakeError(
                f"{len(too_long)} of the texts, first {too_long[0]!r}, are past the {limit} tokens that "
                f'{self.model.label} takes. Shorten them, or set too_long = "cut" under [texts].'
            )
        unreadable = unreadable_tokens(tokenizer)
        for row, text in zip(rows, encoded, strict=True):
            if not tokenizer.decode([text.ids[p] for p in text.own if text.ids[p] not in unreadable]).strip():
                raise SemlakeError(f"The tokenizer of {self.model.label} can spell none of the text {row['item']!r}.")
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
        if self.has_target and self.texts.target and not any(text.target for text in encoded):
            raise SemlakeError(
                f"{self.model.label} would see the target of none of the texts, since all of them are cut off."
            )
        return encoded, start

    def shown(self, tokenizer: Any, config: Any) -> "Shown":
        from semlake.extract.states.texts import shown_answers, shown_texts

        texts, start = self.encode(tokenizer, config)
        if not self.window:
            return shown_texts(texts, self.strategy, start, keeps_outliers=self.study.settings.states.start == NONE)
        (job := EncodingJob(self.study, self.model, self.strategy)).run_unless_done(ignore_progress)
        answers = self.study.store.read(job.kind, **job.key)["output_ids"].to_pylist()
        return shown_answers(texts, answers, self.window, start)


@dataclass(frozen=True)
class EncodingJob(ItemsJob):
    """It records how a model reads the texts, and what it generates. Masked and unmasked states rest on these ids."""

    kind = "encodings"

    @cached_property
    def items(self) -> TextItems:
        return TextItems(self.study, self.model, self.part)

    @property
    def title(self) -> str:
        return f"{self.model.label} {'answers' if self.items.window else 'tokens'}"

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.texts import generate_window

        window, answers, outputs = self.items.window, [], []
        with host.local_model(self.study.spec(self.model)) as backend:
            texts, _ = self.items.encode(backend.model.tokenizer, backend.model.config)
            if window:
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
                "item": self.items.names,
                "n_tokens": [text.n_tokens for text in texts],
                "is_cut": [text.is_cut for text in texts],
                "output": outputs or nothing,
                "output_ids": answers or nothing,
                "is_short": [len(answer) < window for answer in answers] or [False] * len(texts),
            }
        )
        self.study.store.write(self.kind, self.key, table, self.identity, **notes)


def how_texts_were_shown(study: Contents) -> str:
    """Returns the methods' sentences on what stood around each text, which are none for a bare one."""
    own, said = settings_of(study, "texts"), []
    if own.get("frame"):
        said.append(f"Each text stood in the frame {quoted(own['frame'])}.")
    elif any(each.read()["instruction"].null_count < each.notes.rows for each in study.shards["items"]):
        said.append(f"After a text came {quoted(own['separator'])}, its instruction, and {quoted(own['ending'])}.")
    if own.get("style") == "chat":
        said.append("Each text was the user's turn in the chat template.")
    return " ".join(said)


@describes("Hidden states", "encodings", place=1)
def describe_cuts(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for model, own in by_key(shards, "model").items():
        if n_cut := max(each.read()["is_cut"].to_pylist().count(True) for each in own):
            yield f"The ends of {n_cut:,} of the texts were cut off, to fit the length of {code(model)}."
