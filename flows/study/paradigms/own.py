"""A study's own paradigm: some kind of items, some kind of answer, read as text or as probabilities."""

import itertools
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from semlake.extract.readers.sets import WORDS, read_sets
from semlake.extract.stimuli.templates import slots_of
from semlake.flows.study.paradigms.answers import Answer, Choice, Named, Number
from semlake.flows.study.paradigms.base import Paradigm, Wording
from semlake.flows.study.paradigms.items import FilledLists, Items, Listed, Pairs, Triplets, Words
from semlake.flows.study.paradigms.reading import AsProbabilities, AsText, Reader, Subject
from semlake.flows.study.paradigms.texts import Texts, list_texts
from semlake.flows.study.settings.sources import File, FileOptions
from semlake.lake.sealed import Document
from semlake.lake.settings import ADDS, BY_CONTENT, as_list

ITEMS: dict[str, type[Items]] = {kind.name: kind for kind in (Words, Pairs, Triplets, FilledLists, Texts)}
ANSWERS: dict[str, Callable[["OwnParadigm"], Answer]] = {
    "number": lambda own: Number("number", 1, *(own.scale or (0, 0))),
    "choice": lambda own: Choice(own.picks or 1, bool(own.options)),
    "words": lambda own: Named("phrases", own.picks or 5),
}
FOR_SOME_KINDS = {name for kind in ITEMS.values() for name in kind.settings}
FOR_SOME_KINDS |= {*Number.settings, *Choice.settings, *Named.settings}
DECIMAL_EXAMPLE = re.compile(r"(?m)[:=>] ?([-+−]?(?:\d+,|\d*\.)\d+)(?:</\w+>)? *$")
ONLY_FOR_TEXT = {"temperature", "top_p", "max_new_tokens", "sampled_retries", "corrective_prompt", "constrain"}
RETRY_TEMPERATURE, RETRY_TOP_P = 0.5, 0.9
TOKENS_PER_ANSWER = 12


class OwnWording(Wording):
    reverse: Annotated[bool, BY_CONTENT] = False
    """Whether this prompt's scale runs the other way. Its ratings are turned back, so that conditions compare."""


class OwnParadigm(FileOptions, Paradigm):
    runs_setting, runs_per_shard, bytes_per_trial = "runs", 32, 150

    prompt: Annotated[str, BY_CONTENT]
    """The question, with the slots of its items. `{n}` is the number of picks."""
    conditions: Annotated[dict[str, OwnWording], ADDS] = {}  # type: ignore[assignment]
    """Variations of the paradigm by name: another prompt, an intervention or both. Each runs beside `default`."""
    items: Literal["words", "pairs", "triplets", "lists", "texts"]
    """What a trial shows. The slots are `{cue}` for words, `{cue}` and `{other}` for pairs, `{a}`, `{b}` and `{c}`
    for triplets, `{cue}` and `{candidates}` for lists, and any column of `[texts]` for texts."""
    answer: Literal["number", "choice", "words"]
    """What the model gives: a `number` that rates a word, pair or text, a `choice` from a triplet, a list or a text's
    `options`, or the `words` and phrases that a word or text brings to mind."""
    options: Annotated[list[str] | dict[str, Annotated[list[str], BeforeValidator(as_list)]], BY_CONTENT] = []
    """What a text's choice is between: words, as in `["yes", "no"]`; or columns, as in `["{right}", "{wrong}"]`, which
    are then named `right` and `wrong`; or each option's spellings, as in
    `{ yes = ["yes", "Yes"], no = ["no", "No"] }`."""
    read: Literal["text", "probabilities"] = "text"
    """With `text`, the model writes its answer. With `probabilities`, semlake reads how probable the model finds each
    possible answer."""
    style: Literal["chat", "few_shot"] = "few_shot"
    """`chat` is one user turn in the model's template. `few_shot` is plain text, whose answer ends at a line break."""
    scale: tuple[int, int] | None = None
    """The lowest and the highest rating, as in `[1, 7]`."""
    sample: PositiveInt | None = None
    """How many pairs or triplets to draw from the vocabulary. Every model gets the same ones."""
    file: Annotated[File | None, BY_CONTENT] = None
    """A table of the pairs or triplets, with the columns `word1`, `word2` and `word3`."""
    reference: Annotated[str | None, BY_CONTENT] = None
    """The name of some ratings of the study, whose pairs are then the items."""
    candidates: int = Field(2, ge=2)
    """The most words that one list offers to choose from."""
    picks: PositiveInt | None = None
    """How many to choose from a list, by default 1, or how many words or phrases to name, by default 5."""
    runs: Annotated[PositiveInt, ADDS] = 1
    """How often each item is asked. A triplet comes in another order each time, and lists are shuffled anew."""
    temperature: float = Field(0, ge=0)
    """The sampling temperature. At 0 the model always gives its likeliest token, and higher values give more varied
    answers."""
    top_p: float = Field(1, gt=0, le=1)
    """Sampling keeps only the likeliest tokens that together have this share of the probability. 1 keeps them all."""
    max_new_tokens: PositiveInt | None = None
    """The most tokens that the model may write in one answer. By default 12 for each word, phrase or number asked for,
    or more where the study's longest words need it."""
    sampled_retries: NonNegativeInt = 2
    """How often an answer that cannot be used is asked for again, with sampling."""
    corrective_prompt: Annotated[str | None, BY_CONTENT] = None
    """The prompt for asking again, in which `{answer}` is the latest answer. By default, the same prompt."""
    constrain: Literal["never", "last", "always"] = "never"
    """When to force the model to answer with words from the list. `last` adds one such attempt after the retries have
    failed."""

    @property
    def item_kind(self) -> type[Items]:  # type: ignore[override]
        return ITEMS[self.items]

    @property
    def built_in_prompt(self) -> str:
        return self.prompt

    @property
    def spellings(self) -> dict[str, list[str]]:
        """Returns each option's templates by its name."""
        if isinstance(self.options, dict):
            return self.options
        return {re.sub(r"^\{([^{}]+)\}$", r"\1", each.strip()): [each] for each in self.options}

    @property
    def prompt_slots(self) -> tuple[str, ...]:
        """Returns the columns that its prompts show. In a corrective prompt, `{answer}` is the latest answer."""
        if self.item_kind is not Texts:
            return ()
        again = [self.corrective_prompt or "", *(each.corrective_prompt or "" for each in self.wordings.values())]
        first = slots_of(*(each.prompt for each in self.wordings.values()))
        return (*first, *(slot for slot in slots_of(*again) if slot not in (*first, "answer")))

    @property
    def text_slots(self) -> tuple[str, ...]:
        """Returns the columns that its prompts and options need, in an order that new conditions do not change."""
        return tuple(sorted({*self.prompt_slots, *slots_of(*itertools.chain(*self.spellings.values()))}))

    @cached_property
    def reader(self) -> Reader:
        answer, is_chat = ANSWERS[self.answer](self), self.style == "chat"
        if self.read == "probabilities":
            return AsProbabilities(answer, is_chat)
        return AsText(
            answer,
            is_chat,
            self.max_new_tokens or TOKENS_PER_ANSWER * answer.n_asked,
            self.has_own_token_limit,
            sampling=(self.temperature, self.top_p),
            sampled_retries=self.sampled_retries,
            retry_sampling=(max(self.temperature, RETRY_TEMPERATURE), RETRY_TOP_P),
            constrain=self.constrain,
        )

    @property
    def asks_again(self) -> bool:
        return self.read == "text" and (self.sampled_retries > 0 or self.constrain == "last")

    def row(self, condition: str) -> Document:
        low, high = self.scale or (None, None)
        is_reversed = condition in self.conditions and self.conditions[condition].reverse
        return self.kind | {"scale_low": low, "scale_high": high, "is_reversed": is_reversed}

    def listed(self, references: Callable[[str], pa.Table], texts: pa.Table | None) -> Listed:
        if self.item_kind is Texts:
            return list_texts(texts, self.text_slots, self.n_asked)
        if not self.file and not self.reference:
            return ()
        size = len(self.item_kind.slots)
        table = read_sets(self.input_file(self.file), size) if self.file else references(self.reference or "")
        return tuple(dict.fromkeys(zip(*(table[name].to_pylist() for name in WORDS[:size]), strict=True)))

    def subject_identity(self, subject: Subject) -> Document:
        name, condition = subject.series.paradigm, subject.series.condition
        # The identity of texts is the study's, since a new condition may show more of their columns.
        listed = {f"{name}.listed": subject.items.listed_digest} if self.item_kind.is_of_words else {}
        return super().subject_identity(subject) | {
            **(listed or {f"{name}.options": [[*each] for each in self.spellings.items()]}),
            f"{name}.conditions.{condition}.reverse": self.row(condition)["is_reversed"],
        }

    def templates(self, condition: str) -> dict[str, str]:
        wording = self.wordings[condition]
        again = wording.corrective_prompt or self.corrective_prompt or wording.prompt
        return {"prompt": wording.prompt} | ({"corrective_prompt": again} if self.asks_again else {})

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        yield from super().check(subject, tokenizer)
        name = subject.series.paradigm
        if self.runs > 1 and self.read == "text" and not self.temperature and not self.item_kind.varies_by_run:
            yield f"{name} asks {self.runs} times at temperature 0, which gives the same answer each time."

    @model_validator(mode="after")
    def _check_kinds_fit(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        items, answer, is_scored = self.item_kind, self.reader.answer, self.read == "probabilities"
        given = {
            name for name in self.model_fields_set if getattr(self, name) != OwnParadigm.model_fields[name].default
        }
        given |= {"reverse" for each in self.conditions.values() if each.reverse}
        if self.answer not in items.answers:
            yield f"{self.items} take the answer {' or '.join(items.answers)}"
        if misplaced := given & FOR_SOME_KINDS - {*items.settings, *answer.settings}:
            yield f'`{min(misplaced)}` does not go with items = "{self.items}" and answer = "{self.answer}"'
        if items.sources and len(given & {*items.sources}) != 1:
            yield f"{self.items} need exactly one of {', '.join(items.sources)}"
        if answer.is_number and not (self.scale and 0 < self.scale[1] - self.scale[0] <= 100):
            yield "give a `scale` that rises by at most 100, such as [1, 7]"
        if items is Texts:
            yield from self._faults_of_texts()
        if "candidates" in items.settings and self.candidates <= self.n_asked:
            yield "`candidates` must be more than `picks`"
        if is_scored and answer.is_open:
            yield "open answers have no fixed options, so they are read as text"
        if is_scored and (for_text := self.model_fields_set & ONLY_FOR_TEXT):
            yield f"{min(for_text)} is for answers that are read as text"
        if is_scored and self.runs > 1 and not items.varies_by_run:
            yield "probabilities are the same in every run"
        for condition in self.wordings:
            for role, template in self.templates(condition).items():
                filled = {*items.slots, "n", *["answer"] * (role != "prompt")}
                if items.is_of_words and (unknown := set(re.findall(r"\{(\w+)\}", template)) - filled):
                    slots = ", ".join(f"{{{slot}}}" for slot in items.slots)
                    yield f"{self.items} do not fill the slot {{{min(unknown)}}}. Theirs are {slots} and {{n}}"
                if answer.is_number and is_scored and (example := DECIMAL_EXAMPLE.search(template)):
                    yield (
                        f"the prompt shows the decimal {example[1]}, and only whole numbers are read as probabilities. "
                        'Write the examples as whole numbers on a scale such as [0, 100], or set read = "text"'
                    )

    def _faults_of_texts(self) -> Iterator[str]:
        if self.answer != "choice" and self.options:
            yield '`options` go with answer = "choice"'
        if self.answer == "choice" and len(self.spellings) < 2:
            yield 'a choice needs two or more `options`, such as ["yes", "no"]'
        if len(self.spellings) < len(self.options):
            yield "two of the `options` are the same"
        for condition, wording in self.wordings.items():
            if not {*slots_of(wording.prompt, *itertools.chain(*self.spellings.values()))} - {"n"}:
                yield f"the prompt of the condition {condition!r} has no slot, such as {{text}}, so all items are alike"
