"""What the analysis will meet in a study. It is known before any model runs, so that is when it is checked."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pyarrow as pa

from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES, rating_name
from semlake.lake.sealed import Document

MIN_WORDS = 10
USUAL_WIDTH = 4096


@dataclass(frozen=True)
class Facts:
    settings: Document
    """The `[analysis]` table."""
    words: list[str]
    n_words: int
    """How many of them are analysed."""
    items: pa.Table | None
    models: set[str]
    vectors: set[str]
    most_trials: int
    """Of one model in one paradigm and condition."""
    width: int
    """Of the widest states. 0 if there are none."""
    strategies: set[str]
    """Of the states, and `surprisal`."""
    properties: set[str]
    """What is known of the words, by name."""

    @classmethod
    def of(
        cls,
        held: Contents,
        description: Document,
        planned: Iterable[tuple[str, dict[str, str]]] = (),
        items: pa.Table | None = None,
        properties: Iterable[str] = (),
    ) -> "Facts":
        """Of what the lake has, under `description`, and of the `planned` shards, each a kind and a key."""
        keys = [*planned, *((kind, shard.key) for kind, shards in held.shards.items() for shard in shards)]
        words = [
            row["word"]
            for row in (description["vocabulary"] if description.get("vocabulary_source") else held.vocabulary)
        ]
        amounts = {
            **held.amounts_done,
            **{(r["model"], r["part"], r["condition"]): r["planned"] for r in description["plan"]},
        }
        known = {label: model.get("hidden_size") for label, model in description["models"].items()}
        known |= {shard.key["model"]: shard.notes["hidden_size"] for shard in held.shards[ACTIVATIONS]}
        rated = (row for row in held.series if (row.get("items"), row.get("answer_kind")) == ("words", "number"))
        named = {*properties, *(rating_name(row["paradigm"], row["condition"]) for row in rated)}
        named |= {f"{name}/default" for name in named if "/" not in name}
        named |= {name for shard in held.shards["properties"] for name in shard.read()["property"].unique().to_pylist()}
        for word in description["vocabulary"] if description.get("vocabulary_source") else ():
            named |= {name for name in ("frequency", "category") if word.get(name) is not None}
            named |= {each["property"] for each in word.get("properties", ())}
        return cls(
            description["analysis"],
            words,
            min(len(words), description["analysis"].get("max_words") or len(words)),
            items or next((shard.read() for shard in held.shards["items"]), None),
            {*held.models, *(key["model"] for _, key in keys if "model" in key)},
            {key["reference"] for kind, key in keys if kind == "vectors"},
            max((n for (_, _, condition), n in amounts.items() if condition), default=0),
            max((known.get(key["model"]) or USUAL_WIDTH for kind, key in keys if kind == ACTIVATIONS), default=0),
            {key["strategy"].removesuffix(MASKED) for _, key in keys if "strategy" in key},
            named,
        )

    @property
    def has_text_states(self) -> bool:
        return bool(self.items and self.strategies & {*TEXT_STRATEGIES})

    @property
    def has_word_states(self) -> bool:
        return bool(self.strategies - {"surprisal", *(TEXT_STRATEGIES if self.items else ())})

    @property
    def matrix_bytes(self) -> int:
        """Of one word-by-word matrix."""
        return 4 * self.n_words**2


def check_known(setting: str, names: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        listed = f" They are: {', '.join(sorted(known)) or 'none'}." if len(known) <= 20 else ""
        raise SemlakeError(f"analysis.{setting} names {unknown[0]!r}, which is not one of the {what}.{listed}")
