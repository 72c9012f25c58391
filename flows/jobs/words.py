"""The study's words as items, each in a frame or in its sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from semlake.extract.states.contexts import Context, framed, in_sentences
from semlake.extract.stimuli.prompts import frame_ending_at_cue
from semlake.flows.jobs.base import Inspected, check_spelling
from semlake.flows.jobs.items import Items
from semlake.flows.jobs.references import SentenceJob
from semlake.flows.prose import codes, describes, origin
from semlake.flows.study.paradigms import READY_MADE
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

if TYPE_CHECKING:
    from semlake.extract.states.shown import Shown

TASKS = {"task_fc": "forced_choice", "task_fa": "free_association"}


@dataclass(frozen=True)
class WordItems(Items):
    unit, why_unseen = "words", "no sentence"

    @property
    def names(self) -> Sequence[str]:
        return self.study.words

    @property
    def is_corpus(self) -> bool:
        return self.part == "averaged"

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
        corpus = SentenceJob(self.study, None, "sentences").identity if self.is_corpus else {}
        return {**super().identity, **self.study.words_identity, **corpus, f"states.{self.part}_frame": self.frame}

    @property
    def sample(self) -> str | None:
        return None if self.is_corpus else framed(self.frame, self.names[:1])[0][0].text

    def check(self, model: Inspected) -> Iterator[str]:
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

    def shown(self, tokenizer: Any, config: Any) -> "Shown":
        if not self.is_corpus:
            return self._shown(tokenizer, config, framed(self.frame, self.names))
        if not len(sentences := self.study.store.read("sentences", study=self.study.name)):
            raise SemlakeError("The strategy `averaged` needs the sentences, which could not be read.")
        return self._shown(tokenizer, config, in_sentences(sentences, self.names))

    def _shown(self, tokenizer: Any, config: Any, contexts: list[list[Context]]) -> "Shown":
        from semlake.extract.states.words import shown_words

        start = self.study.settings.states.start
        shown = shown_words(self.model.label, tokenizer, config, contexts, start, is_corpus=self.is_corpus)
        lost = [word for number, word in enumerate(self.names) if number not in shown.spans]
        if lost and not (self.is_corpus and shown.spans):
            raise SemlakeError(f"{self.model.label} cannot spell {lost[0]!r} in the texts of the strategy {self.part}.")
        return shown


@describes("Materials", imported=None, place=-1)
def describe_vocabulary(study: Contents, shards: list[Shard]) -> Iterator[str]:
    if study.words:
        size = f"{len(study.words):,} words{origin(study, 'vocabulary')}"
        yield f"The vocabulary had {size}. Among them were {codes(study.words[:5])}."
