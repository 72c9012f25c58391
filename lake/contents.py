"""What a lake holds of one study. All that is derived is a function of this, and of nothing that came before."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from semlake.lake import upgrade
from semlake.lake.identity import recorded_identity
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, REFERENCE_KINDS, TEXT_STRATEGIES, TRIAL_KINDS
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.status import data_digest, shard_records
from semlake.lake.store import KINDS, Store


class Withheld(NamedTuple):
    kind: str
    shard: Shard
    reason: str


@dataclass(frozen=True)
class Contents:
    store: Store
    name: str
    data: str
    """A digest of the shards."""
    description: Document
    """Empty for a study that the lake does not have yet."""
    shards: dict[str, list[Shard]]
    """Those that results rest on, by kind."""
    withheld: list[Withheld] = field(default_factory=list)
    """Those that an earlier release made by a rule which has since been corrected."""

    @classmethod
    def load(cls, store: Store, name: str, *, must_exist: bool = True) -> "Contents":
        description = store.study(name) if must_exist else store.find_study(name) or {}
        records = shard_records(store, name)
        shards = {kind: [Shard.of(store.storage, *each) for each in own.items()] for kind, own in records.items()}
        return cls(store, name, data_digest(records), description, shards).described_as(description)

    def described_as(self, description: Document) -> "Contents":
        """Returns the same shards under this description, which says which of them are withheld."""
        stored = self.as_stored
        older = [(kind, shard) for kind, own in stored.shards.items() for shard in own if upgrade.is_older(shard)]
        if not older or not description:
            return replace(stored, description=description)
        verdict = description.get("upgrade") or {"withheld": upgrade.withheld(stored.shards, description, {}, {})}
        withheld = [
            Withheld(*each, reason) for each in older if (reason := verdict["withheld"].get(each[1].fingerprint))
        ]
        folders = {each.shard.folder for each in withheld}
        shards = {kind: [shard for shard in own if shard.folder not in folders] for kind, own in stored.shards.items()}
        return replace(self, description=description, shards=shards, withheld=withheld)

    @cached_property
    def as_stored(self) -> "Contents":
        """The study with its withheld shards among the others."""
        if not self.withheld:
            return self
        shards = {
            kind: [*own, *(w.shard for w in self.withheld if w.kind == kind)] for kind, own in self.shards.items()
        }
        return replace(self, shards={k: sorted(own, key=lambda s: s.folder) for k, own in shards.items()}, withheld=[])

    def every(self, *kinds: str) -> Iterator[Shard]:
        """The shards of these kinds, or of all."""
        return (shard for kind in kinds or KINDS for shard in self.shards[kind])

    @cached_property
    def identity(self) -> Document:
        return recorded_identity(self.name, self.as_stored.every(), self.description.get("upgrades", {}))

    @cached_property
    def imported_words(self) -> list[str]:
        return sorted({word for shard in self.every() if shard.is_imported for word in upgrade.imported_words(shard)})

    @cached_property
    def series(self) -> list[Document]:
        """The rows of the table `paradigms`."""
        found = {}
        for kind in TRIAL_KINDS:
            for shard in self.shards[kind]:
                key = {part: value for part, value in shard.key.items() if part != "shard"}
                row = shard.notes["paradigm"]
                found[tuple(key.values())] = {
                    **key,
                    **row,
                    "is_text": kind == "attempts",
                    "is_imported": "block" not in shard.notes,
                    "has_counts": row.get("items") != "triplets" and row.get("answer_kind") != "number",
                }
        return list(found.values())

    def is_of_texts(self, shard: Shard) -> bool:
        """Of a shard of states."""
        return bool(self.shards["items"]) and shard.key["strategy"].removesuffix(MASKED) in TEXT_STRATEGIES

    @cached_property
    def vocabulary(self) -> list[Document]:
        """A study file's is fixed. Without one, it is the words of the imported trials and states."""
        if self.description.get("vocabulary_source"):
            return self.description["vocabulary"]
        return [{"word": word} for word in self.imported_words]

    @cached_property
    def models(self) -> dict[str, Document]:
        """Those that have data or are planned. Models with the same weights are one family, whatever their labels."""
        rows = (*(shard.key for shard in self.as_stored.every()), *self.description.get("plan", []))
        labels, described = (
            sorted({row["model"] for row in rows if row.get("model")}),
            self.description.get("models", {}),
        )
        models = {label: {"family": label, **described.get(label, {})} for label in labels}
        holders: dict[str, str] = {}
        for label, weights in self._weights(models):
            joined = {models[label]["family"], models[holders.setdefault(weights, label)]["family"]}
            for model in models.values():
                model["family"] = min(joined) if model["family"] in joined else model["family"]
        return models

    @cached_property
    def amounts_done(self) -> Counter[tuple[str | None, str, str | None]]:
        """Trials or items, by model, part of the plan and condition."""
        done: Counter[tuple[str | None, str, str | None]] = Counter()
        scored = {(s.key["model"], s.key["condition"], s.notes["block"]) for s in self.shards["log_probabilities"]}
        offers = [s for s in self.shards["offers"] if (s.key["model"], s.key["condition"], s.notes["block"]) in scored]
        for shard in (*self.every("attempts", "option_scores"), *offers):
            part = shard.key["paradigm"] + (" retest" if shard.notes.get("is_retest") else "")
            done[shard.key["model"], part, shard.key["condition"]] += shard.notes["trials"]
        for shard in self.every(ACTIVATIONS, "surprisals"):
            done[shard.key["model"], shard.key["strategy"], None] += shard.notes.get("asked") or shard.notes["rows"]
        for shard in self.every("changed_scores", "changed_texts"):
            done[shard.key["model"], shard.key["intervention"], None] += shard.notes["cues"]
        for shard in self.every(*REFERENCE_KINDS):
            done[None, shard.key["reference"], None] = 1
        return done

    @property
    def completeness(self) -> list[Document]:
        done = self.amounts_done
        rows = [
            {**part, "done": done[part["model"], part["part"], part["condition"]]} for part in self.description["plan"]
        ]
        return [{**row, "is_complete": row["done"] >= row["planned"]} for row in rows]

    def _weights(self, models: dict) -> Iterator[tuple[str, str]]:
        """Each model's label, with each thing that its weights are known by."""
        for label, model in models.items():
            if model.get("commit") and model.get("backend") != "http":
                yield label, model["commit"]
        for shard in self.every():
            if "weights" in shard.notes and "model" in shard.key:
                yield shard.key["model"], shard.notes["weights"]
        for shard in self.shards[ACTIVATIONS]:
            yield from (
                (shard.key["model"], v) for v in shard.identity.values() if str(v).startswith("imported, sha256")
            )
