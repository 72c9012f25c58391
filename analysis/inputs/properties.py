"""What is known of each word: from the vocabulary, from files, and from models' own ratings."""

from typing import Any

from semlake.analysis.inputs.behavior import Series
from semlake.analysis.step import Input
from semlake.lake.schemas.raw import rating_name

_RATINGS = """select model, paradigm, condition, list(cue), list(rating), list(strict_rating)
    from judgments where other is null and item is null group by all order by all"""


class Properties(Input):
    """Each has a value for each word: a number, a class, or None."""

    reads = ("vocabulary", "properties", "trials")

    def start(self) -> None:
        self.shared, rows = self.work.facts.properties, self.read("trials").sql(_RATINGS).fetchall()
        by_word = self.work.facts.by_word
        self.rated = {Series(*key): by_word(cues, ratings) for *key, cues, ratings, _ in rows}
        self.strictly_rated = {Series(*key): by_word(cues, ratings) for *key, cues, _, ratings in rows}

    def of(self, model: str) -> dict[str, list[Any]]:
        """A name that a file and a paradigm both have means the file's. `NAME/default` then means the model's own."""
        own = {series[1:]: values for series, values in self.rated.items() if series.model == model}
        return (
            {rating_name(*key): each for key, each in own.items()}
            | {"/".join(key).lower(): each for key, each in own.items()}
            | self.shared
        )
