"""What the analysis will meet in a study. It is known before any model runs, so that is when it is checked."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.analysis.items import Items, matches
from semlake.analysis.stats.sampling import first_by_chance
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.records import PlanPart
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES, rating_name
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

MIN_WORDS = 10
USUAL_WIDTH = 4096


@dataclass(frozen=True)
class Facts:
    settings: Document
    """This is the `[analysis]` table."""
    vocabulary: list[Document]
    n_words: int
    """So many of the words are analysed."""
    items: pa.Table | None
    models: set[str]
    vectors: set[str]
    most_trials: int
    """No model has more in one paradigm and condition."""
    width: int
    """No states are wider. It is 0 if there are none."""
    strategies: set[str]
    """These strategies have states. `surprisal` is among them if it is measured."""
    property_files: dict[str, pa.Table]
    ratings: set[str]
    """The models' own ratings of words are properties too, but their values are not known yet."""
    parts: set[PlanPart]
    """These parts have data, or are planned."""
    options: dict[str, tuple[str, ...]]
    """Each paradigm that chooses for a text has the names of its options, and one that rates a text has none."""
    awaited: set[str]
    """These paradigms are planned, and nothing more is known of them."""
    readings: dict[str, tuple[Document, pa.Table]]
    """Each file of reading times has its changeable settings, and its rows."""
    language: str

    @classmethod
    def of(
        cls,
        held: Contents,
        planned: Iterable[tuple[str, dict[str, str]]] = (),
        items: pa.Table | None = None,
        ratings: Iterable[str] = (),
        property_files: Mapping[str, pa.Table] | None = None,
        asked: Iterable[Document] = (),
        readings: Mapping[str, pa.Table] | None = None,
    ) -> "Facts":
        """Takes what the lake has, and the `planned` shards, each a kind and a key.

        `asked` has the planned paradigms as rows of the table `paradigms`, each with its `options`.
        """
        keys = [*planned, *((kind, shard.key) for kind, shards in held.shards.items() for shard in shards)]
        widths = {label: model.hidden_size for label, model in held.models.items()}
        widths |= {shard.key["model"]: shard.notes.hidden_size for shard in held.shards[ACTIVATIONS]}
        rated = (row for row in held.series if (row.get("items"), row.get("answer_kind")) == ("words", "number"))
        names = {*ratings, *(rating_name(row["paradigm"], row["condition"]) for row in rated)}
        parts = {*held.plan, *(PlanPart.of(key) for _, key in keys)}
        recorded = [
            row | {"options": [name for name, _ in held.identity.get(f"{row['paradigm']}.options", ())]}
            for row in held.series
        ]
        paradigms = {row["paradigm"]: row for row in (*recorded, *asked)}
        read = by_reference(held.shards["readings"]) | dict(readings or {})
        of_readings = held.description.reading_settings or {}
        return cls(
            held.description.analysis,
            held.vocabulary,
            min(len(held.vocabulary), held.description.analysis.get("max_words") or len(held.vocabulary)),
            items or next((shard.read() for shard in held.shards["items"]), None),
            {*held.models, *(key["model"] for _, key in keys if "model" in key)},
            {key["reference"] for kind, key in keys if kind == "vectors"},
            max((n for part, n in {**held.amounts_done, **held.plan}.items() if part.condition), default=0),
            max((widths.get(key["model"]) or USUAL_WIDTH for kind, key in keys if kind == ACTIVATIONS), default=0),
            {key["strategy"].removesuffix(MASKED) for _, key in keys if "strategy" in key},
            held.references("properties") | dict(property_files or {}),
            names | {f"{name}/default" for name in names if "/" not in name},
            parts,
            {
                name: tuple(row["options"])
                for name, row in paradigms.items()
                if row.get("items") == "texts" and (row["options"] or row["answer_kind"] == "number")
            },
            {each.part for each in parts if each.condition} - paradigms.keys(),
            {name: (own, read[name]) for name, own in of_readings.items() if name in read},
            held.description.language,
        )

    @cached_property
    def words(self) -> list[str]:
        return [row["word"] for row in self.vocabulary]

    @cached_property
    def is_sampled(self) -> np.ndarray:
        return first_by_chance(len(self.words), self.n_words, seed=len(self.words))

    @cached_property
    def sample(self) -> Items:
        """These words are analysed."""
        return Items(itertools.compress(self.words, self.is_sampled))

    @cached_property
    def properties(self) -> dict[str, list[Any]]:
        """Each has a value for each word of the sample: a number, a class, or None.

        Where a file shares a column with another or with the vocabulary, its property is named `FILE/COLUMN`.
        """
        words = list(itertools.compress(self.vocabulary, self.is_sampled))
        found = {name: values for name in ("frequency", "category") if any(values := [w.get(name) for w in words])}
        found |= self._by_property(
            {"word": word["word"], **each} for word in words for each in word.get("properties", ())
        )
        files = {file: self._by_property(table.to_pylist()) for file, table in self.property_files.items()}
        n_sources = Counter(name for own in (found, *files.values()) for name in own)
        return found | {
            name if n_sources[name] == 1 else f"{file}/{name}".lower(): values
            for file, own in files.items()
            for name, values in own.items()
        }

    def _by_property(self, rows: Iterable[Document]) -> dict[str, list[Any]]:
        known = defaultdict(list)
        for row in rows:
            known[row["property"]].append((row["word"], row["value"] if row["number"] is None else row["number"]))
        return {name: self.by_word(*zip(*known[name], strict=True)) for name in sorted(known)}

    def by_word(self, words: Sequence[str], values: Sequence[Any]) -> list[Any]:
        return [None if place < 0 else values[place] for place in matches(self.sample, words)]

    @property
    def standardize(self) -> bool:
        return bool(self.settings.get("standardize"))

    @property
    def texts_with_states(self) -> pa.Table | None:
        return self.items if self.strategies & {*TEXT_STRATEGIES} else None

    @property
    def has_word_states(self) -> bool:
        return bool(self.strategies - {"surprisal", *(TEXT_STRATEGIES if self.items else ())})

    @property
    def matrix_bytes(self) -> int:
        return 4 * self.n_words**2

    @property
    def layer_bytes(self) -> int:
        """A layer of words has its Gram matrix and its cosines, beside two copies of its states."""
        return self.width and 2 * self.matrix_bytes + 8 * len(self.words) * self.width


def by_reference(shards: Sequence[Shard]) -> dict[str, pa.Table]:
    names = sorted({shard.key["reference"] for shard in shards})
    return {name: pa.concat_tables(each.read() for each in shards if each.key["reference"] == name) for name in names}


def check_known(setting: str, names: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        listed = f" They are: {', '.join(sorted(known)) or 'none'}." if len(known) <= 20 else ""
        raise SemlakeError(f"analysis.{setting} names {unknown[0]!r}, which is not one of the {what}.{listed}")
