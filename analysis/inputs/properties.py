"""What is known of each word: from the vocabulary, from files, and from models' own ratings."""

import itertools
from collections.abc import Sequence
from typing import Any

from semlake.analysis.inputs.references import by_reference, matches
from semlake.analysis.step import Input
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import rating_name


class Properties(Input):
    """Each has a value for each word: a number, a class, or None."""

    reads = ("vocabulary", "properties", "trials")

    def start(self) -> None:
        words = list(itertools.compress(self.read("vocabulary"), self.work.is_sampled))
        rows = [{"word": word["word"], **each} for word in words for each in word.get("properties", ())]
        self.shared = {
            name: values for name in ("frequency", "category") if any(values := [w.get(name) for w in words])
        }
        self._add(rows)
        for table in by_reference(self.read("properties")).values():
            self._add(table.to_pylist())
        query = (
            "select model, paradigm, condition, list(cue), list(rating) from judgments "
            "where study = ? and other is null group by all order by all"
        )
        self.rated = {
            (model, paradigm, condition): self._by_word(cues, ratings)
            for model, paradigm, condition, cues, ratings in self.read("trials").sql(query, [self.work.name]).fetchall()
        }

    def of(self, model: str) -> dict[str, list[Any]]:
        """A name that a file and a paradigm both have means the file's. `NAME/default` then means the model's own."""
        own = {key[1:]: values for key, values in self.rated.items() if key[0] == model}
        return (
            {rating_name(*key): each for key, each in own.items()}
            | {"/".join(key).lower(): each for key, each in own.items()}
            | self.shared
        )

    def _add(self, rows: list[dict[str, Any]]) -> None:
        for name, group in itertools.groupby(
            sorted(rows, key=lambda row: row["property"]), lambda row: row["property"]
        ):
            if name in self.shared:
                raise SemlakeError(
                    f"Two of the study's files have the property {name!r}. "
                    "Rename one of the columns, or remove its file."
                )
            known = [(row["word"], row["value"] if row["number"] is None else row["number"]) for row in group]
            self.shared[name] = self._by_word(*zip(*known, strict=True))

    def _by_word(self, words: Sequence[str], values: Sequence[Any]) -> list[Any]:
        return [None if place < 0 else values[place] for place in matches(self.work.words, words)]
