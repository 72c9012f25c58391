"""The job that records how surprising one model finds some texts, with their words, regions and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.report.wording import count
from semlake.extract.backends.architecture import Architecture, fills_masks, generates, max_length
from semlake.extract.backends.presentation import Presentation, start_for_surprisal
from semlake.extract.backends.protocol import ModelSpec, Progress
from semlake.extract.backends.tokenizer import added_tokens, end_of_text_token
from semlake.extract.states.encoding import Framed
from semlake.extract.surprisal import Scored, Text, Windows, lay_out, score_causal, score_masked
from semlake.flows.jobs.base import Inspected, Job, origin
from semlake.flows.jobs.items import ItemsJob, start_token_text
from semlake.flows.jobs.texts import TextItems, how_texts_were_shown
from semlake.flows.prose import by_key, code, describes, quoted
from semlake.flows.runtime import host
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.study.settings.sources import SurprisalSettings
from semlake.lake import upgrade
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import LONGEST_DEFAULT_WINDOW, RAW
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.surprisals import by_text

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

# These two decide which texts a shard holds, so they can change only with the lake's format.
TEXTS_PER_SHARD = 2000
CHARACTERS_PER_SHARD = 120_000


@dataclass(frozen=True)
class SurprisalItems(TextItems):
    """The texts as they are put to a model for their surprisal. None is ever cut."""

    part: str = "surprisal"

    unspelled = " The words, regions and totals that hold those characters get no surprisal."

    @property
    def settings(self) -> SurprisalSettings:
        assert self.texts.surprisal
        return self.texts.surprisal

    @property
    def has_target(self) -> bool:
        return True

    @property
    def spec(self) -> ModelSpec:
        spec = self.study.spec(self.model)
        is_kept = spec.dtype == "float32" or self.settings.half_precision
        return spec if is_kept else replace(spec, dtype="float32", for_surprisal=True)

    @property
    def identity(self) -> Document:
        return {
            **self.study.model_identity(self.model, "prompts"),
            **origin(self.model.label, self.part, "collected"),
            **self.study.texts_identity,
            **self.texts.identity("texts", "target"),
            **self.settings.identity("texts.surprisal"),
        }

    def check(self, model: Inspected) -> Iterator[str]:
        label, config, tokenizer = self.model.label, model.architecture.config, model.tokenizer
        if generates(config):
            self.end_token(tokenizer, config)
        elif not fills_masks(config) or tokenizer.mask_token_id is None:
            raise SemlakeError(f"{label} predicts neither the next token nor a masked one, so it has no surprisal.")
        elif self.model.adapter:
            raise SemlakeError(f"{label} is a masked model with an adapter. Merge the two to measure its surprisal.")
        self.windows(tokenizer, config)
        return super().check(model)

    def windows(self, tokenizer: Any, config: Any) -> Windows:
        label, longest = self.model.label, max_length(config, tokenizer)
        size = self.settings.window or min(longest or LONGEST_DEFAULT_WINDOW, LONGEST_DEFAULT_WINDOW)
        if longest and size > longest:
            raise SemlakeError(f"texts.surprisal.window is {size}, and {label} takes {longest} tokens.")
        if not generates(config) and size <= sum(map(len, added_tokens(tokenizer))):
            raise SemlakeError(f"texts.surprisal.window is {size}, which the special tokens of {label} fill alone.")
        if (stride := self.settings.stride or size // 2) >= size:
            raise SemlakeError(f"texts.surprisal.stride must be less than the window, which for {label} is {size}.")
        return Windows(size, stride)

    def end_token(self, tokenizer: Any, config: Any) -> int | None:
        """Returns the token that `total` includes after the text, if any."""
        if not self.settings.end or not generates(config):
            return None
        if (token := end_of_text_token(tokenizer, config.vocab_size)) is None:
            raise SemlakeError(f"texts.surprisal.end is true, and {self.model.label} has no end-of-text token.")
        return token

    def lay_out(self, tokenizer: Any, config: Any, rows: Sequence[Document]) -> list[Text]:
        shown = self._presentation(self._start(tokenizer, config, []))
        shown = shown if generates(config) else replace(shown, is_prompt=False)
        return lay_out(tokenizer, list(map(self.framed, rows)), shown, self.settings.leading_space)

    def start(self, tokenizer: Any, config: Any) -> int | None:
        if self.texts.style == "chat":
            return None
        return start_for_surprisal(self.model.label, tokenizer, config, self.settings.start)

    def _start(self, tokenizer: Any, config: Any, framed: list[Framed]) -> int | None:
        return self.start(tokenizer, config)

    def _presentation(self, start: int | None) -> Presentation:
        return replace(super()._presentation(start), is_prompt=True)

    def _limit(self, tokenizer: Any, config: Any) -> int | None:
        return None


@dataclass(frozen=True)
class SurprisalJob(ItemsJob):
    first: int
    n_rows: int
    """It has so many rows of the study's items, from `first` on."""

    kind = "surprisals"

    @classmethod
    def in_shards(cls, study: Study, model: ModelSettings) -> Iterator["SurprisalJob"]:
        assert study.items
        first = n_characters = 0
        for stop, length in enumerate(pc.utf8_length(study.items["text"]).fill_null(0).to_pylist(), start=1):
            n_characters += length
            if stop - first == TEXTS_PER_SHARD or n_characters >= CHARACTERS_PER_SHARD or stop == len(study.items):
                if (job := cls(study, model, "surprisal", first, stop - first)).size:
                    yield job
                first, n_characters = stop, 0

    @cached_property
    def items(self) -> SurprisalItems:
        return SurprisalItems(self.study, self.model)

    @property
    def key(self) -> dict[str, str]:
        return super().key | {"shard": f"texts{self.first:08}"}

    @property
    def spec(self) -> ModelSpec:
        return self.items.spec

    @property
    def size(self) -> int:
        return sum(bool((text or "").strip()) for text in self._rows["text"].to_pylist())

    @property
    def n_characters(self) -> int:
        return pc.sum(pc.utf8_length(self._rows["text"])).as_py() or 0

    @property
    def _rows(self) -> pa.Table:
        assert self.study.items
        return self.study.items.slice(self.first, self.n_rows)

    def remaining(self, held: Contents) -> list[Job]:
        return [] if held.of_block(self.kind, upgrade.whole_surprisals(self.key)) else super().remaining(held)

    def run(self, progress: Progress) -> None:
        spec, rows = self.spec, [row for row in self._rows.to_pylist() if (row["text"] or "").strip()]
        if not generates(Architecture.of(spec).config):
            spec = replace(spec, for_surprisal=True)
        with host.local_model(spec) as backend:
            scored, notes = self.score(backend, rows, lambda share: progress(share * len(rows)))
            found = [self._row(*each) for each in zip(rows, scored, strict=True)]
            notes |= backend.how_it_ran
        table = pa.Table.from_pylist(found, RAW[self.kind])
        self.study.store.write(self.kind, self.key, table, self.identity, **notes)

    def score(
        self, backend: "LocalBackend", rows: Sequence[Document], progress: Progress
    ) -> tuple[Iterator[Scored], Document]:
        """Returns the scored texts, and the shard's notes on how they were read."""
        items, known = self.items, (backend.model.tokenizer, backend.model.config)
        texts, windows, end = items.lay_out(*known, rows), items.windows(*known), items.end_token(*known)
        is_causal = backend.model.is_causal
        reading = {
            "is_masked": not is_causal,
            "dtype": self.spec.dtype,
            "window": windows.size,
            "stride": windows.stride,
            "n_long": sum((text.own.stop if is_causal else len(text.ids)) > windows.size for text in texts),
            "end_token": start_token_text(known[0], end),
        }
        notes = {"start_token": start_token_text(known[0], items.start(*known)), "reading": reading}
        if is_causal:
            return score_causal(backend, texts, windows, end, progress), notes
        return score_masked(backend, texts, windows, progress), notes

    def _row(self, row: Document, scored: Scored) -> Document:
        text, target, (total, n_tokens) = scored.text, self.study.targets.get(row["item"]), scored.total()
        of_target = scored.word(*target) if target else (None, None)
        return {
            **self.key,
            "item": row["item"],
            "total": total,
            "target": of_target[0],
            "target_plain": of_target[1],
            "n_tokens": n_tokens,
            "has_bos": scored.first == text.own.start,
            "first_token": text.ids[text.own.start],
            "words": [{"word": word, **found._asdict()} for word, found in scored.words()],
            "regions": [
                {"region": each["name"], **scored.region(each["start"], each["end"])._asdict()}
                for each in row.get("regions") or ()
            ],
        }


_WORKS = (
    'Kauf and Ivanova (2023). "A Better Way to Do Masked Language Model Scoring". ACL.',
    'Oh and Schuler (2024). "Leading Whitespaces of Language Models’ Subword Vocabulary Pose a Confound for '
    'Calculating Word Probabilities". EMNLP.',
    'Pimentel and Meister (2024). "How to Compute the Probability of a Word". EMNLP.',
)


@describes("Surprisal", "surprisals", cites=_WORKS)
def describe_surprisal(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for model, own in by_key(shards, "model").items():
        yield f"The surprisals of {code(model)} are in nats. {' '.join(_how_texts_were_read(own))}".strip()
    if not (readings := [shard.notes.reading for shard in shards if shard.notes.reading]):
        return
    yield (
        f"{how_texts_were_shown(study)} Each text was tokenised as a whole. A token belonged to the word or region in "
        "which its last character lay, and one of only white space to the next. A text's total was the sum over its "
        "tokens, with those of any frame or instruction."
    ).strip()
    if not all(each["is_masked"] for each in readings):
        yield (
            "In a model that predicts the next token, the surprisal of a word, region or target was the sum over its "
            "tokens, corrected for the probability that a word ends before it and after it (Pimentel and Meister, "
            "2024; Oh and Schuler, 2024). Totals were not corrected."
            if study.description.boundary
            else "The analyses took the plain sum over a word's, region's or target's tokens, with no term for its end."
        )


def _how_texts_were_read(shards: list[Shard]) -> Iterator[str]:
    texts, first, reading = by_text(shards), shards[0], shards[0].notes.reading or {}
    has_opening = any(value for name, value in first.identity.items() if name.endswith(".system_prompt"))
    if reading:
        yield f"They were computed in {reading['dtype']}, for {count(len(texts), 'text')}."
    if reading.get("is_masked"):
        yield "They are negative pseudo-log-likelihoods, for which each token was masked with the rest of its word"
        yield "(Kauf and Ivanova, 2023)."
    elif False in texts["has_bos"].to_pylist():
        yield "Nothing came before a text, so its first token had no probability and entered no sum."
    elif first.notes.start_token:
        yield f"The token {quoted(first.notes.start_token)} came before every text."
    elif not has_opening and first.identity.get("texts.style") != "chat":
        yield "A start token came before every text."
    if first.identity.get("texts.surprisal.leading_space"):
        yield "The first word came after a space."
    if end := reading.get("end_token"):
        yield f"A total included the token {quoted(end)} after the text."
    if n_long := sum((shard.notes.reading or {}).get("n_long", 0) for shard in shards):
        window, n_before = reading["window"], reading["window"] - reading["stride"]
        yield (
            f"Of the texts, {n_long:,} had more than {window:,} tokens and were read in windows of that size, in "
            f"which each token was scored once, after at least {n_before:,} others or all that there were."
        )
    if n_null := texts["total"].null_count:
        yield f"Of the texts, {n_null:,} had no total, for a character that the model cannot spell or a lone token."
