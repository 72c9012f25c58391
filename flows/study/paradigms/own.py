"""A study's own paradigm: some kind of items, some kind of answer, read as text or as probabilities."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from semlake.extract.backends.protocol import Backend, Progress, Scoring
from semlake.extract.paradigms.asking import Judge, Stage
from semlake.extract.paradigms.trials import CandidateLists, Trial, sample_sets
from semlake.extract.readers.sets import read_sets
from semlake.flows.study.paradigms.base import Paradigm, Subject, Wording, Work
from semlake.flows.study.settings.sources import File, FileOptions
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document, digest
from semlake.lake.settings import ADDS, BY_CONTENT

SLOTS = {"words": ("cue",), "pairs": ("cue", "other"), "triplets": ("a", "b", "c"), "lists": ("cue", "candidates")}
ANSWERS = {"words": ("number", "words"), "pairs": ("number",), "triplets": ("choice",), "lists": ("choice",)}
SET_SIZES = {"pairs": 2, "triplets": 3}
# Any three in a row, from the first or the fourth, put each word in each place once.
ORDERS = ((0, 1, 2), (1, 2, 0), (2, 0, 1), (0, 2, 1), (2, 1, 0), (1, 0, 2))
LEAST_OFFERS = 10
DECIMAL_EXAMPLE = re.compile(r"(?m)[:=>] ?([-+−]?(?:\d+,|\d*\.)\d+)(?:</\w+>)? *$")
ONLY_FOR_TEXT = {"temperature", "top_p", "max_new_tokens", "sampled_retries", "corrective_prompt", "constrain"}
RETRY_TEMPERATURE, RETRY_TOP_P = 0.5, 0.9


class OwnWording(Wording):
    reverse: Annotated[bool, BY_CONTENT] = False
    """Whether this prompt's scale runs the other way. Its ratings are turned back, so that conditions compare."""


class OwnParadigm(FileOptions, Paradigm):
    runs_setting, runs_per_shard, bytes_per_trial = "runs", 32, 150

    prompt: Annotated[str, BY_CONTENT]
    """The question, with the slots of its items. `{n}` is the number of picks."""
    conditions: Annotated[dict[str, OwnWording], ADDS] = {}  # type: ignore[assignment]
    """Variations of the paradigm by name: another prompt, an intervention or both. Each runs beside `default`."""
    items: Literal["words", "pairs", "triplets", "lists"]
    """What a trial shows. The slots are `{cue}` for words, `{cue}` and `{other}` for pairs, `{a}`, `{b}` and `{c}`
    for triplets, and `{cue}` and `{candidates}` for lists."""
    answer: Literal["number", "choice", "words"]
    """What the model gives: a `number` that rates a word or pair, a `choice` from a triplet or list, or the `words` and
    phrases that a word brings to mind."""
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
    def slots(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"{{{name}}}" for name in SLOTS[self.items])

    @property
    def built_in_prompt(self) -> str:
        return self.prompt

    @property
    def n_asked(self) -> int:
        return self.picks or (5 if self.answer == "words" else 1)

    @property
    def is_chat(self) -> bool:
        return self.style == "chat"

    @property
    def asks_again(self) -> bool:
        return len(self._stage_names()) > 1

    @property
    def cues_per_word(self) -> int:
        return 16 if self.items in SET_SIZES else 1

    def row(self, condition: str) -> Document:
        kind = {"words": "phrases", "choice": "pick" if self.n_asked == 1 else "choice"}.get(self.answer, self.answer)
        low, high = self.scale or (None, None)
        is_reversed = condition in self.conditions and self.conditions[condition].reverse
        return {
            "items": self.items,
            "answer_kind": kind,
            "scale_low": low,
            "scale_high": high,
            "is_reversed": is_reversed,
        }

    def listed(self, references: Callable[[str], pa.Table]) -> tuple[tuple[str, ...], ...]:
        if not self.file and not self.reference:
            return ()
        size = SET_SIZES[self.items]
        table = read_sets(self.input_file(self.file), size) if self.file else references(self.reference or "")
        columns = (table[f"word{place + 1}"].to_pylist() for place in range(size))
        return tuple(dict.fromkeys(zip(*columns, strict=True)))

    def subject_identity(self, subject: Subject) -> Document:
        name, condition = subject.series.paradigm, subject.series.condition
        found = super().subject_identity(subject) | {
            f"{name}.listed": (subject.listed and digest(subject.listed)[:16]) or None
        }
        return found | {f"{name}.conditions.{condition}.reverse": self.row(condition)["is_reversed"]}

    def templates(self, condition: str) -> dict[str, str]:
        wording = self.wordings[condition]
        again = wording.corrective_prompt or self.corrective_prompt or wording.prompt
        return {"prompt": wording.prompt} | ({"corrective_prompt": again} if self.asks_again else {})

    def stages(self, subject: Subject) -> list[Stage]:
        templates, limit = self.templates(subject.series.condition), self.max_new_tokens or 12 * self.n_asked
        first, model = self._decoding(subject, limit, self.temperature, self.top_p), subject.model
        again = self._decoding(
            subject,
            limit,
            model.retry_temperature or max(self.temperature, RETRY_TEMPERATURE),
            model.retry_top_p or RETRY_TOP_P,
        )
        return [
            Stage(name, templates["corrective_prompt"], again, self.constrain == "always")
            if name == "sampled"
            else Stage(name, templates["prompt"], first, self.constrain == "always" or name == "constrained")
            for name in self._stage_names()
        ]

    def work(self, subject: Subject) -> Iterator[Work]:
        cues = tuple(enumerate(self._sets(subject))) if self.items in SET_SIZES else subject.words
        return (Work("attempts" if self.read == "text" else "option_scores", cues, runs) for runs in self._run_ranges())

    def trials_per_run(self, subject: Subject) -> int:
        return CandidateLists(subject.words, self.candidates, subject.seed).per_run if self.items == "lists" else 1

    def trials(self, subject: Subject, cues: Sequence[Any], runs: range) -> list[Trial]:
        if self.items == "words":
            return [Trial(cue, run) for cue in cues for run in runs]
        if self.items == "pairs":
            return [Trial(cue, run, number, (other,), ("other",)) for number, (cue, other) in cues for run in runs]
        if self.items == "triplets":
            return [
                Trial(None, run, number, tuple(words[place] for place in ORDERS[run % len(ORDERS)]), SLOTS["triplets"])
                for number, words in cues
                for run in runs
            ]
        trials = CandidateLists(subject.words, self.candidates, subject.seed).plan(cues, runs)
        # Where the words do not divide evenly, a list that would leave no choice borrows from the one before.
        return [
            trial
            if len(trial.candidates or ()) > self.n_asked
            else trial._replace(candidates=(*(trial.candidates or ()), *(before.candidates or ()))[: self.n_asked + 1])
            for before, trial in itertools.pairwise([trials[0], *trials])
        ]

    def collect(
        self, subject: Subject, work: Work, backend: Callable[[], Backend], judge: Judge, progress: Progress
    ) -> pa.Table:
        trials = self.trials(subject, work.cues, work.runs)
        if self.read == "text":
            return self.ask(subject, trials, backend(), judge, progress)
        options, how = (
            [self._points or trial.candidates or () for trial in trials],
            Scoring(self.is_chat, bool(self.scale)),
        )
        scores = self._score(subject, trials, options, how, backend(), progress)
        return (
            subject.series.table(trials, self.n_asked)
            .append_column("options", [options])
            .append_column("log_probabilities", [scores])
        )

    def tokens_needed(self, subject: Subject, count_tokens: Callable[[list[str]], list[int]]) -> int:
        return 0 if self.scale else super().tokens_needed(subject, count_tokens)

    def check(self, subject: Subject, tokenizer: Any) -> Iterator[str]:
        name = subject.series.paradigm
        if self.read == "probabilities":
            self._check_options(subject, tokenizer, self._points or subject.words, numbers=bool(self.scale))
        if n_left_out := subject.listed and len(subject.listed) - len(self._sets(subject)):
            yield (
                f"{name} leaves out {n_left_out} of its {len(subject.listed)} {self.items}, "
                "for words that the vocabulary lacks."
            )
        if self.runs > 1 and self.read == "text" and not self.temperature and self.items in ("words", "pairs"):
            yield f"{name} asks {self.runs} times at temperature 0, which gives the same answer each time."

    @property
    def _points(self) -> list[str]:
        return [str(point) for point in range(self.scale[0], self.scale[1] + 1)] if self.scale else []

    def _stage_names(self) -> list[str]:
        names = ["initial", *["sampled"] * self.sampled_retries, *["constrained"] * (self.constrain == "last")]
        return names if self.read == "text" else []

    def _sets(self, subject: Subject) -> list[tuple[str, ...]]:
        name, size, known = subject.series.paradigm, SET_SIZES[self.items], set(subject.words)
        if self.sample and self.sample > (n_possible := math.comb(len(known), size)):
            raise SemlakeError(
                f"paradigms.{name}.sample is {self.sample}, and the words make only {n_possible} {self.items}."
            )
        sets = (
            sample_sets(subject.words, size, self.sample, subject.seed)
            if self.sample
            else [each for each in subject.listed if known.issuperset(each)]
        )
        if not sets:
            raise SemlakeError(f"None of the {self.items} of paradigms.{name} has all its words in the vocabulary.")
        word, n_offers = Counter(itertools.chain(*sets)).most_common()[-1]
        if self.read == "probabilities" and self.items == "triplets" and n_offers < LEAST_OFFERS:
            raise SemlakeError(
                f"paradigms.{name} offers {word!r} in {n_offers} triplets. A word's score is set against its own mean, "
                f"so each needs {LEAST_OFFERS}. Give more triplets: about "
                f"{math.ceil(len(known) * (LEAST_OFFERS + 1) / 3)} for these words."
            )
        return sets

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        given, is_scored = self.model_fields_set, self.read == "probabilities"
        faults = {
            f"{self.items} take the answer {' or '.join(ANSWERS[self.items])}": self.answer not in ANSWERS[self.items],
            "give a `scale` such as [1, 7] if the answer is a number, and only then": (self.answer == "number")
            != bool(self.scale),
            "the scale must rise, by at most 100": self.scale and not 0 < self.scale[1] - self.scale[0] <= 100,
            "only a scale can be reversed": not self.scale and any(each.reverse for each in self.conditions.values()),
            "open answers have no fixed options, so they are read as text": is_scored and self.answer == "words",
            "pairs and triplets, and nothing else, need one of sample, file and reference": len(
                given & {"sample", "file", "reference"}
            )
            != (self.items in SET_SIZES),
            "a reference has pairs, not triplets": self.reference and self.items != "pairs",
            "only lists have `candidates`": "candidates" in given and self.items != "lists",
            "a rating or a triplet has one answer, and no `picks`": self.picks
            and self.answer != "words"
            and self.items != "lists",
            "`candidates` must be more than `picks`": self.items == "lists" and self.candidates <= self.n_asked,
            "only a choice can be constrained": self.constrain != "never" and self.answer != "choice",
            f"{min(given & ONLY_FOR_TEXT, default='')} is for answers that are read as text": is_scored
            and given & ONLY_FOR_TEXT,
            "probabilities are the same in every run": is_scored and self.scale and self.runs > 1,
        }
        if fault := next((fault for fault, holds in faults.items() if holds), None):
            raise ValueError(fault)
        return self

    @model_validator(mode="after")
    def _check_slots(self) -> Self:
        filled = {*SLOTS[self.items], "n"}
        for condition in self.wordings:
            for role, template in self.templates(condition).items():
                if missing := [slot for slot in self.slots if slot not in template]:
                    raise ValueError(f"{role} lacks the slot {missing[0]}")
                if (
                    unknown := set(re.findall(r"\{(\w+)\}", template))
                    - filled
                    - ({"answer"} if role != "prompt" else set())
                ):
                    raise ValueError(
                        f"{self.items} do not fill the slot {{{min(unknown)}}}. "
                        f"Theirs are {', '.join(self.slots)} and {{n}}"
                    )
                if self.scale and self.read == "probabilities" and (example := DECIMAL_EXAMPLE.search(template)):
                    raise ValueError(
                        f"the prompt shows the decimal {example[1]}, and only whole numbers are read as probabilities. "
                        'Write the examples as whole numbers on a scale such as [0, 100], or set read = "text"'
                    )
        return self
