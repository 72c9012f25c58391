"""People's reading times beside the baseline that surprisal has to add to."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.facts import Facts, by_reference
from semlake.analysis.step import Input
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import N_SPLITS
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

BUILT_IN = ("length", "frequency", "position")
_LISTED_AS = {"no": "nb", "hr": "sh", "sr": "sh", "bs": "sh", "tl": "fil"}


def factors_of(term: str) -> list[str]:
    return [name.strip() for name in term.split(":")]


def named_columns(settings: Document) -> list[str]:
    """Returns the file's columns that these settings use."""
    factors = [name for term in settings["baseline"] for name in factors_of(term) if name not in BUILT_IN]
    return [*map(str.lower, settings["measures"]), *factors]


@dataclass(frozen=True)
class Reading:
    """A reading is one file. Its arrays have a place for each word of the texts that were read, in their order."""

    means: pa.Table
    items: pa.Table
    settings: Document
    language: str

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        read = self.items.filter(pc.is_in(self.items["item"], self.means["item"]))
        return {row["item"]: row["text"].split() for row in read.select(["item", "text"]).to_pylist()}

    @cached_property
    def words(self) -> list[str]:
        return [word for words in self.texts.values() for word in words]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(words) for words in self.texts.values()])

    @cached_property
    def positions(self) -> np.ndarray:
        return np.concatenate([np.arange(1, n + 1) for n in self.lengths])

    @cached_property
    def text_numbers(self) -> np.ndarray:
        """Copies of one text are one text, or it would be predicted from itself."""
        return np.unique(np.array([*map(" ".join, self.texts.values())], object), return_inverse=True)[1].repeat(
            self.lengths
        )

    @cached_property
    def is_skipped(self) -> np.ndarray:
        if not (pattern := self.settings["skip"]):
            return np.zeros(len(self.words), bool)
        return np.asarray(pc.match_substring_regex(pa.array(self.words), pattern))

    @cached_property
    def baseline(self) -> np.ndarray:
        """Returns [word, predictor]. Products and the position are of the word alone, and the rest spill over."""
        columns = [np.ones(len(self.words))]
        for factors in map(factors_of, self.settings["baseline"]):
            values = math.prod(map(self._predictor, factors), start=columns[0])
            columns += [values] if factors[1:] or factors == ["position"] else [*self.with_spillover(values).T]
        return np.column_stack(columns)

    def with_spillover(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([self.before(values, lag) for lag in range(self.settings["spillover"] + 1)])

    def before(self, values: np.ndarray, lag: int) -> np.ndarray:
        """Returns the value of the word that stands `lag` places earlier, or NaN if its text has none there."""
        is_inside = (lag < self.positions) & (self.positions - lag <= self.lengths.repeat(self.lengths))
        return np.where(is_inside, np.roll(values, lag), np.nan)

    def by_word(self, rows: pa.Table, column: str) -> np.ndarray:
        """Takes rows with an `item` and a `position`. A word that has no row gets NaN."""
        rows = rows.filter(pc.is_in(rows["item"], pa.array(list(self.texts))))
        values = np.full(len(self.words), np.nan)
        values[self._places(rows)] = rows[column].to_numpy()
        return values

    def column(self, name: str) -> np.ndarray:
        return self.by_word(self._rows(name), "mean")

    def halves(self, name: str) -> np.ndarray | None:
        """Returns [word, split, half], or None if the file had no participants."""
        if (rows := self._rows(name))["halves"].null_count:
            return None
        values = np.full((len(self.words), N_SPLITS, 2), np.nan)
        values[self._places(rows)] = pc.list_flatten(rows["halves"]).to_numpy().reshape(-1, N_SPLITS, 2)
        return values

    def _rows(self, name: str) -> pa.Table:
        return self.means.filter(pc.field("measure") == name.lower())

    def _places(self, rows: pa.Table) -> np.ndarray:
        numbers = np.asarray(pc.index_in(rows["item"], pa.array(list(self.texts))))
        return (self.lengths.cumsum() - self.lengths)[numbers] + rows["position"].to_numpy() - 1

    def _predictor(self, name: str) -> np.ndarray:
        if name == "length":
            return np.asarray(pc.utf8_length(pc.utf8_normalize(pa.array(self.words), "NFC")), float)
        if name == "frequency":
            return log_frequencies(self.words, self.language)
        return self.positions if name == "position" else self.column(name)


def log_frequencies(words: Sequence[str], language: str) -> np.ndarray:
    """Returns log10 of each word's uses in a billion words, or 0 for a word that is not listed."""
    import wordfreq

    code = re.split("[-_]", language.strip())[0].lower()
    advice = "put a column of log frequencies in the file, and name it in `baseline` in place of `frequency`"
    # Given a language that it lacks, wordfreq would take another.
    if (code := _LISTED_AS.get(code, code)) not in wordfreq.available_languages():
        raise SemlakeError(f"wordfreq has no frequencies for the language {language!r}. For [[readings]], {advice}.")
    try:
        known = {word: wordfreq.zipf_frequency(word, code) for word in set(words)}
    except ImportError:
        raise SemlakeError(f"Frequencies in {language!r} need `pip install 'wordfreq[cjk]'`. Or {advice}.") from None
    return np.array([known[word] for word in words])


class Readings(Input):
    reads = ("readings", "reading_settings", "items", "language")

    @classmethod
    def check(cls, settings: Section, facts: Facts) -> None:
        for name, (own, means) in facts.readings.items():
            known = pc.unique(means["measure"]).to_pylist()
            if unknown := [column for column in named_columns(own) if column not in known]:
                raise SemlakeError(
                    f"The readings {name!r} have no column {unknown[0]!r} of numbers that differ from word to word. "
                    f"They have: {', '.join(known) or 'none'}. A column is not among them if any of its cells "
                    "has text, or if it never varies within a participant."
                )
            reading = Reading(means, facts.items, own, facts.language)
            if any("frequency" in factors_of(term) for term in own["baseline"]):
                log_frequencies(reading.words[:1], facts.language)
            escape = re.search(r"(?<!\\)(\\\\)*(\\[wWbB])", own["skip"] or "")
            if escape and (other := next((w for w in reading.words if re.search(r"(?![\x00-\x7f])\w", w)), None)):
                raise SemlakeError(
                    f"In `skip` of the readings {name!r}, {escape[2]} knows only the letters a to z, and the texts "
                    f"have words such as {other!r}. Write \\pL for any letter, and \\PL for any other character."
                )

    def start(self) -> None:
        settings = self.read("reading_settings") or {}
        self.by_name = {
            name: Reading(means, self.read("items")[0].read(), settings[name], self.read("language"))
            for name, means in by_reference(self.read("readings")).items()
            if name in settings
        }
