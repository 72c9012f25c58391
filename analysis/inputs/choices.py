"""Single choices from lists and triplets, as the choice model takes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import PositiveInt

from semlake.analysis.inputs.behavior import OF_SERIES, Series
from semlake.analysis.items import matches
from semlake.analysis.stats.choices import N_FOLDS, Choices
from semlake.analysis.stats.sampling import first_by_chance, random_order
from semlake.analysis.stats.strings import numbered
from semlake.analysis.step import Input
from semlake.lake.settings import Section

# The sample goes by what a trial is, not by its id, so that every model and study name gets the same one.
_LISTS = f"""
    with sampled as (
        select trial_id, cue, candidates from attempts
        where {OF_SERIES} and is_final and not is_retest and trial_id in (
            select trial_id from trials where {OF_SERIES} and not is_retest
            order by md5_number(concat_ws(',', cue, run, candidate_group)), trial_id limit $n_trials
        )
    )
    select cue, candidates, list(candidate_position - 1 order by position)
    from (select * exclude (cue) from responses where {OF_SERIES}) join sampled using (trial_id)
    where reading = $reading and is_usable and candidate_position is not null
    group by trial_id, cue, candidates order by all"""
_TRIPLETS = f"""select [word1, word2, word3], list_position([word1, word2, word3], odd) - 1
    from triplet_choices where {OF_SERIES} and odd is not null order by all"""


class SingleChoices(Input):
    reads = ("trials", "series", "count_with")

    class Settings(Section):
        choice_trials: PositiveInt = 5000
        """The most trials of one paradigm, a fixed random sample, on which a layer is tested as a predictor of single
        choices."""

    settings: Settings

    def start(self) -> None:
        rows = sorted(self.read("series"), key=Series.of)
        self.items = {
            Series.of(row): row["items"]
            for row in rows
            if row.get("items") == "triplets" or (row.get("items") == "lists" and row["is_text"])
        }
        """Each series has `lists` or `triplets`."""

    def of(self, series: Series, has: np.ndarray) -> Choices | None:
        """Keeps the words in the mask `has`. A logit's odds between the remaining options stay as they were."""
        made = self._from_lists(series, has) if self.items[series] == "lists" else self._from_triplets(series, has)
        if made is None:
            return None
        kept = (made.options[np.arange(len(made.picked)), made.picked] >= 0) & ((made.options >= 0).sum(axis=1) > 1)
        kept &= (made.about >= 0).all(axis=1)
        if len(np.unique(made.folds[kept])) < N_FOLDS:
            return None
        return Choices(*(each[:, kept].clip(min=0) if each is made.pairs else each[kept] for each in made))

    def _places(self, words: list[Any], has: np.ndarray) -> np.ndarray:
        distinct, numbers = numbered([word or "" for word in words])
        places = matches(distinct, self.work.words)[numbers]
        return np.where(has[places], places, -1)

    def _from_lists(self, series: Series, has: np.ndarray) -> Choices | None:
        values = series._asdict() | {"n_trials": self.settings.choice_trials, "reading": self.read("count_with")}
        if not (trials := self.read("trials").sql(_LISTS, values).fetchall()):
            return None
        width = max(len(candidates) for _, candidates, _ in trials)
        cues, lists, picked, previous = zip(*_picks(trials, width), strict=True)
        options = self._places([word for each in lists for word in each], has).reshape(-1, width)
        about = self._places(list(cues), has)[:, None]
        pairs = np.stack(np.broadcast_arrays(about, options))
        return Choices(options, pairs, np.array(picked), np.array(previous), about, _folds(about))

    def _from_triplets(self, series: Series, has: np.ndarray) -> Choices | None:
        if not (rows := self.read("trials").sql(_TRIPLETS, series._asdict()).fetchall()):
            return None
        kept = first_by_chance(len(rows), self.settings.choice_trials)
        words = self._places([word for triplet, _ in rows for word in triplet], has).reshape(-1, 3)[kept]
        picked = np.array([odd for _, odd in rows])[kept]
        # A word is the odd one out to the degree that the other two are alike.
        pairs = np.stack([words[:, [1, 0, 0]], words[:, [2, 2, 1]]])
        return Choices(words, pairs, picked, np.full(len(words), -1), words, _folds(np.sort(words)))


def _picks(trials: list[Any], width: int) -> Iterator[tuple[str, list[str | None], int, int]]:
    """A trial's later pick is a choice among the candidates that are left."""
    for cue, candidates, picks in trials:
        left, previous = candidates + [None] * (width - len(candidates)), -1
        for pick in picks:
            yield cue, left.copy(), pick, previous
            left[pick], previous = None, pick


def _folds(about: np.ndarray) -> np.ndarray:
    distinct, numbers = np.unique(about, axis=0, return_inverse=True)
    return (random_order(len(distinct)) % N_FOLDS)[numbers.ravel()]
