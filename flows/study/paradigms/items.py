"""The kinds of items that a paradigm can show. Each turns a study's words into trials.

A study makes one of these for each paradigm, which all its models, conditions and shards then share.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from semlake.extract.paradigms.trials import CANDIDATE_SLOTS, CandidateLists, Trial, sample_sets
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest

Listed = tuple[tuple[str, ...], ...]
LEAST_OFFERS = 10


@dataclass(frozen=True, eq=False)
class Items(ABC):
    name: ClassVar[str]
    slots: ClassVar[tuple[str, ...]]
    answers: ClassVar[tuple[str, ...]]
    """Only these kinds of answer suit the items."""
    settings: ClassVar[tuple[str, ...]] = ()
    """An own paradigm may give these settings only with such items."""
    sources: ClassVar[tuple[str, ...]] = ()
    """An own paradigm must say by one of these settings where its items come from."""
    varies_by_run: ClassVar[bool] = False
    """Some items are shown in another way in each run."""
    is_of_words: ClassVar[bool] = True
    cues_per_word: ClassVar[int] = 1
    """A shard takes this many cues for each of `cues_per_shard`."""

    paradigm: str
    words: tuple[str, ...]
    seed: int
    listed: Listed
    """These rows come from the paradigm's file. Any field that a kind adds is filled from the paradigm."""

    @abstractmethod
    def trials(self, cues: Sequence[Any], runs: range) -> list[Trial]: ...

    @property
    def cues(self) -> tuple[Any, ...]:
        """Returns what the trials are made of, which is dealt out to the shards."""
        return self.words

    @property
    def n_cues(self) -> int:
        """Counts the cues without drawing them, so that too many can be refused at once."""
        return len(self.cues)

    @property
    def per_run(self) -> int:
        """Returns how many trials one cue has in one run."""
        return 1

    @property
    def answer_words(self) -> tuple[str, ...]:
        """Returns the words that an answer is likely to be made of."""
        return self.words

    @cached_property
    def first_trial(self) -> Trial:
        return self.trials(self.cues[:1], range(1))[0]

    @cached_property
    def listed_digest(self) -> str | None:
        return digest(self.listed)[:16] if self.listed else None

    def warnings(self) -> Iterator[str]:
        return iter(())


class Words(Items):
    name, slots, answers = "words", ("cue",), ("number", "words")

    def trials(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return [Trial(cue, run) for cue in cues for run in runs]


@dataclass(frozen=True, eq=False)
class Lists(Items):
    name, slots, answers = "lists", ("cue", "candidates"), ("choice",)
    settings, varies_by_run = ("candidates", "picks"), True

    candidates: int
    n_asked: int

    def __post_init__(self) -> None:
        if self.shortest <= self.n_asked:
            raise SemlakeError(
                f"{self.paradigm}: lists of {self.shortest} candidates leave no choice of {self.n_asked} picks. "
                + ("Raise `candidates`." if self.candidates < len(self.words) - 1 else "Give more words.")
            )

    @property
    def shortest(self) -> int:
        return (len(self.words) - 1) // self.per_run

    @property
    def per_run(self) -> int:
        return CandidateLists(self.words, self.candidates, self.seed).per_run

    def trials(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return CandidateLists(self.words, self.candidates, self.seed, self.shortest).plan(cues, runs)


class FilledLists(Lists):
    """Where the words do not divide evenly, a list that would leave no choice borrows from another."""

    @property
    def shortest(self) -> int:
        return min(self.n_asked + 1, len(self.words) - 1)


@dataclass(frozen=True, eq=False)
class Sets(Items):
    """The items are sets of words from a file, or a sample of the vocabulary. A cue is one set with its number."""

    cues_per_word = 16

    sample: int | None

    @cached_property
    def cues(self) -> tuple[tuple[int, tuple[str, ...]], ...]:
        return tuple(enumerate(self._sets()))

    @property
    def n_cues(self) -> int:
        return self.sample or len(self.cues)

    def warnings(self) -> Iterator[str]:
        if self.listed and (n_left_out := len(self.listed) - len(self.cues)):
            yield (
                f"{self.paradigm} leaves out {n_left_out} of its {len(self.listed)} {self.name}, "
                "for words that the vocabulary lacks."
            )

    def _sets(self) -> list[tuple[str, ...]]:
        where, size, known = f"paradigms.{self.paradigm}", len(self.slots), set(self.words)
        if self.sample:
            if self.sample > (n_possible := math.comb(len(known), size)):
                raise SemlakeError(
                    f"{where}.sample is {self.sample}, and the words make only {n_possible} {self.name}."
                )
            return sample_sets(self.words, size, self.sample, self.seed)
        if not (sets := [each for each in self.listed if known.issuperset(each)]):
            raise SemlakeError(f"None of the {self.name} of {where} has all its words in the vocabulary.")
        return sets


class Pairs(Sets):
    name, slots, answers = "pairs", ("cue", *CANDIDATE_SLOTS["pairs"]), ("number",)
    settings = sources = ("sample", "file", "reference")

    def trials(self, cues: Sequence[Any], runs: range) -> list[Trial]:
        return [Trial(cue, run, number, (other,), ("other",)) for number, (cue, other) in cues for run in runs]


@dataclass(frozen=True, eq=False)
class Triplets(Sets):
    name, slots, answers, varies_by_run = "triplets", CANDIDATE_SLOTS["triplets"], ("choice",), True
    settings = sources = ("sample", "file")
    # Any three in a row, from the first or the fourth, put each word in each place once.
    orders = ((0, 1, 2), (1, 2, 0), (2, 0, 1), (0, 2, 1), (2, 1, 0), (1, 0, 2))

    read: str

    def trials(self, cues: Sequence[Any], runs: range) -> list[Trial]:
        return [
            Trial(None, run, number, tuple(words[place] for place in self.orders[run % len(self.orders)]), self.slots)
            for number, words in cues
            for run in runs
        ]

    def _sets(self) -> list[tuple[str, ...]]:
        sets = super()._sets()
        if self.read == "probabilities" and (rare := _rarely_offered(sets)):
            word, n_offers = min(rare.items(), key=lambda each: each[1])
            raise SemlakeError(
                f"paradigms.{self.paradigm} offers {word!r} in {n_offers} of its {len(sets)} triplets. A word's score "
                f"is set against its own mean, so each needs {LEAST_OFFERS}. {self._way_out(list(rare))}"
            )
        return sets

    def _way_out(self, rare: list[str]) -> str:
        if not self.sample:
            named = ", ".join(map(repr, rare[:5])) + f" and {len(rare) - 5} more" * (len(rare) > 5)
            return f'Add triplets that have {named}, or set read = "text".'
        most, size = math.comb(len(self.words), 3), max(self.sample, math.ceil(len(self.words) * LEAST_OFFERS / 3))
        while size < most:
            size = min(most, math.ceil(size * 1.1))
            if not _rarely_offered(sample_sets(self.words, 3, size, self.seed)):
                return f"Raise `sample` to {size}."
        if math.comb(len(self.words) - 1, 2) >= LEAST_OFFERS:
            return f"Raise `sample` to {most}."
        return 'Give more words, or set read = "text".'


def _rarely_offered(sets: Sequence[Sequence[str]]) -> dict[str, int]:
    return {word: n for word, n in Counter(itertools.chain.from_iterable(sets)).items() if n < LEAST_OFFERS}
