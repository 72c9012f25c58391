"""A trial, and the id, seeds and candidate lists that follow from its key."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

CANDIDATE_SLOTS = {"pairs": ("other",), "triplets": ("a", "b", "c")}
"""For these kinds of items, a prompt has a slot for each of a trial's candidates."""


class Trial(NamedTuple):
    cue: str | None
    run: int
    candidate_group: int = 0
    candidates: tuple[str, ...] | None = None
    slots: tuple[str, ...] = ()
    """A prompt can have its own name for each candidate, such as `other`."""
    item: str | None = None
    """It is the id of the text that the trial asks about."""
    option_names: tuple[str, ...] | None = None
    """Each candidate is a spelling of one of these options."""
    values: Mapping[str, str] | None = None
    """They are the text's columns that its prompts show."""


@dataclass(frozen=True)
class Series:
    """A series is the part of a key that a shard's trials have in common."""

    study: str
    model: str
    paradigm: str
    condition: str

    def trial_ids(self, trials: Sequence[Trial]) -> list[str]:
        start = json.dumps([self.study, self.model, self.paradigm, self.condition])
        return [_hash(f"{start}{each.run},{each.candidate_group},{each.item or each.cue}").hex() for each in trials]

    def constant_columns(self, n_rows: int) -> dict[str, pa.Array]:
        return {name: pa.repeat(value, n_rows) for name, value in vars(self).items()}

    def table(self, trials: Sequence[Trial], n_asked: int) -> pa.Table:
        cues, runs, groups, candidates, _, items, option_names, _ = zip(*trials, strict=True)
        return pa.table(
            {
                **self.constant_columns(len(trials)),
                "trial_id": self.trial_ids(trials),
                "run": runs,
                "candidate_group": groups,
                "cue": pa.array(cues, pa.string()),
                "candidates": pa.array(candidates, pa.list_(pa.string())),
                "n_asked": pa.repeat(n_asked, len(trials)),
                "item": pa.array(items, pa.string()),
                "option_names": pa.array(option_names, pa.list_(pa.string())),
            }
        )


def attempt_seed(study_seed: int, trial_id: str, attempt: int) -> int:
    return int.from_bytes(_hash(f"{study_seed},{trial_id},{attempt}")) >> 1


def shuffled(n: int, *key: object) -> np.ndarray:
    """Returns a permutation of range(n). NumPy keeps a generator's raw bits stable, but not its shuffles."""
    bits = np.random.PCG64(int.from_bytes(_hash(json.dumps(key))))
    return np.argsort(bits.random_raw(n), kind="stable")


@dataclass(frozen=True)
class CandidateLists:
    """Offers each cue every other word once a run, in the same lists for every model."""

    words: tuple[str, ...]
    most_candidates: int
    seed: int
    fewest_candidates: int = 1
    """A shorter list is filled up with words of the list before it."""

    @property
    def per_run(self) -> int:
        return -(-(len(self.words) - 1) // self.most_candidates)

    def plan(self, cues: Sequence[str], runs: range) -> list[Trial]:
        return [
            Trial(cue, run, number, candidates)
            for cue in cues
            for run in runs
            for number, candidates in enumerate(self._filled(cue, run))
        ]

    @cached_property
    def _array(self) -> np.ndarray:
        return np.array(self.words, dtype=object)

    def _dealt(self, cue: str, run: int) -> list[tuple[str, ...]]:
        others = self._array[self._array != cue]
        return list(map(tuple, np.array_split(others[shuffled(len(others), self.seed, cue, run)], self.per_run)))

    def _filled(self, cue: str, run: int) -> Iterator[tuple[str, ...]]:
        lists = self._dealt(cue, run)
        for number, own in enumerate(lists):
            if len(own) >= self.fewest_candidates:
                yield own
                continue
            before = lists[number - 1] if number else self._dealt(*self._run_before(cue, run))[-1]
            # A list of another run can hold the cue, or too many of this list's own words.
            usable = [word for word in dict.fromkeys((*own, *before, *lists[-1])) if word != cue]
            yield tuple(usable[: self.fewest_candidates])

    def _run_before(self, cue: str, run: int) -> tuple[str, int]:
        """The answer must not depend on the shard, or a study would get other lists when it is given more runs."""
        return (cue, run - 1) if run else (self.words[self.words.index(cue) - 1], 0)


def sample_sets(words: Sequence[str], size: int, n: int, seed: int) -> list[tuple[str, ...]]:
    """Returns `n` different sets. They are cut from whole shuffles, so all words come about equally often."""
    found: dict[frozenset[int], tuple[str, ...]] = {}
    for number in itertools.count():
        order = shuffled(len(words), seed, "sets", size, number).tolist()
        for start in range(0, len(order) - size + 1, size):
            found.setdefault(
                frozenset(order[start : start + size]), tuple(words[each] for each in order[start : start + size])
            )
            if len(found) == n:
                return list(found.values())
    raise AssertionError


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()
