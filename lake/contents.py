"""What a lake holds of one study. All that is derived is a function of this, and of nothing that came before."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from semlake.lake import upgrade
from semlake.lake.identity import recorded_identity
from semlake.lake.imports import rows_of
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.observations import Known, exact_cues, merged, merged_reference, spellings
from semlake.lake.records import RETEST, Description, Model, PlanPart
from semlake.lake.schemas.raw import MASKED, REFERENCE_KINDS, TEXT_STRATEGIES, TRIAL_KINDS
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.spelling import one_spelling
from semlake.lake.status import data_digest, shard_records
from semlake.lake.storage.interface import Keep, keep_all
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
    """A digest of the stored shards."""
    description: Description
    """It is blank for a study that the lake does not have yet."""
    stored: dict[str, list[Shard]]
    """All of the study's shards by kind, with those that enter no result."""

    @classmethod
    def load(cls, store: Store, name: str, *, must_exist: bool = True, keep: Keep = keep_all) -> "Contents":
        """`keep` sees each shard's folder, and may leave it out unread."""
        description = store.study(name) if must_exist else store.find_study(name) or Description(name)
        records = shard_records(store, name, keep)
        shards = {kind: [Shard.of(store.storage, *each) for each in own.items()] for kind, own in records.items()}
        return cls(store, name, data_digest(records), description, shards)

    def described_as(self, description: Description) -> "Contents":
        return replace(self, description=description)

    @cached_property
    def shards(self) -> dict[str, list[Shard]]:
        """Results rest on these: the imports, and the sound data that the study file names."""
        return {
            kind: [shard for shard in own if self.is_named(shard) and not self.why_withheld(shard)]
            for kind, own in self.stored.items()
        }

    def every(self, *kinds: str) -> Iterator[Shard]:
        """Yields the shards of these kinds, or of all, that results rest on."""
        return (shard for kind in kinds or KINDS for shard in self.shards[kind])

    def every_stored(self, *kinds: str) -> Iterator[Shard]:
        return (shard for kind in kinds or KINDS for shard in self.stored[kind])

    def is_named(self, shard: Shard) -> bool:
        return self.is_import(shard) or self.description.names(shard.part)

    def is_import(self, shard: Shard) -> bool:
        return shard.notes.is_imported or upgrade.is_older_import(shard, self.description)

    def why_withheld(self, shard: Shard) -> str | None:
        """Returns the reason if an earlier release made the shard by a rule that has since been corrected."""
        return self._reasons.get(shard.fingerprint) if upgrade.is_older(shard) else None

    @cached_property
    def withheld(self) -> list[Withheld]:
        named = ((kind, shard) for kind, own in self.stored.items() for shard in own if self.is_named(shard))
        return [Withheld(*each, reason) for each in named if (reason := self.why_withheld(each[1]))]

    def of_block(self, kind: str, key: Mapping[str, str]) -> list[Shard]:
        """Returns the shards that stand in this key's place, whatever runs they have, and are not to be made again."""
        return self._blocks.get(_block(kind, key), [])

    @cached_property
    def identity(self) -> Document:
        return recorded_identity(self.name, self.every_stored(), self.description.upgrades)

    @cached_property
    def used_identity(self) -> Document:
        """Only these of the identity's settings are behind the results."""
        return recorded_identity(self.name, self.every(), self.description.upgrades)

    @cached_property
    def prompts(self) -> list[Document]:
        """An imported series was asked with no prompt of the study's."""
        parts = (*self.plan, *(shard.part for shard in self.every() if not shard.notes.is_imported))
        asked = {part[1:] for part in parts}
        return [row for row in self.description.prompts if (row["paradigm"], row["condition"]) in asked]

    @cached_property
    def imported_words(self) -> list[str]:
        """These are the words of the imported states and trials. Those of trials have one spelling each."""
        states, trials = (
            {word for shard in self.shards[kind] if shard.notes.is_imported for word in upgrade.imported_words(shard)}
            for kind in (ACTIVATIONS, "attempts")
        )
        known = states | set(self.words if self.description.vocabulary_source else ())
        if self.description.keep_case or not one_spelling(Counter(trials), known):
            return sorted(states | trials)
        counts: Counter[str] = Counter()
        for shards in self.imported_series.values():
            rows = pa.concat_tables(rows_of("attempts", shard) for shard in shards)
            known |= exact_cues(rows)
            counts += spellings(rows, ["candidates" if rows["cue"].null_count else "cue"])
        changes = one_spelling(counts, known)
        return sorted(states | {changes.get(word, word) for word in trials})

    @cached_property
    def imported_series(self) -> dict[PlanPart, list[Shard]]:
        found = defaultdict(list)
        for shard in self.shards["attempts"]:
            if shard.notes.is_imported:
                found[shard.part].append(shard)
        return dict(found)

    @cached_property
    def words(self) -> list[str]:
        return [row["word"] for row in self.vocabulary]

    @property
    def spellings(self) -> Known:
        return None if self.description.keep_case else self.words

    def references(self, kind: str) -> dict[str, pa.Table]:
        """Returns the ratings, properties or norms by name, each merged from all of its files."""
        files = defaultdict(list)
        for shard in self.shards[kind]:
            files[shard.key["reference"]].append(rows_of(kind, shard))
        return {name: merged_reference(kind, files[name], self.spellings) for name in sorted(files)}

    def n_trials(self, part: PlanPart) -> int:
        if len(shards := self.imported_series.get(part, [])) < 2:
            return self.amounts_done[part]
        return len(merged("attempts", [rows_of("attempts", shard) for shard in shards], self.spellings).rows)

    @cached_property
    def series(self) -> list[Document]:
        """These are the rows of the table `paradigms`."""
        last = {shard.part: (kind, shard.notes) for kind in TRIAL_KINDS for shard in self.shards[kind]}
        return [
            {
                "study": self.name,
                **dict(zip(("model", "paradigm", "condition"), part, strict=True)),
                **notes.paradigm,
                "is_text": kind == "attempts",
                "is_imported": notes.is_imported,
                "has_counts": has_counts(notes.paradigm),
            }
            for part, (kind, notes) in last.items()
        ]

    def is_of_texts(self, states: Shard) -> bool:
        return bool(self.stored["items"]) and states.key["strategy"].removesuffix(MASKED) in TEXT_STRATEGIES

    @cached_property
    def vocabulary(self) -> list[Document]:
        """A study file's vocabulary is fixed. Without one, it is the words of the imported trials and states."""
        if self.description.vocabulary_source:
            return self.description.vocabulary
        return [{"word": word} for word in self.imported_words]

    @cached_property
    def models(self) -> dict[str, Model]:
        """These models have data or are planned. Those with the same weights are one family, whatever their labels."""
        parts = {*(shard.part for shard in self.every()), *(each.shard.part for each in self.withheld), *self.plan}
        labels = sorted({part.model for part in parts if part.model})
        models = {label: self.description.models.get(label) or Model(label) for label in labels}
        weights = [(label, model.commit) for label, model in models.items() if not model.is_served]
        weights += dict.fromkeys((shard.part.model or "", shard.notes.weights) for shard in self.every())
        families, holders = {label: model.family for label, model in models.items()}, dict[str, str]()
        for label, known_by in weights:
            if known_by and len(joined := {families[label], families[holders.setdefault(known_by, label)]}) > 1:
                families = {each: min(joined) if family in joined else family for each, family in families.items()}
        return {label: replace(model, family=families[label]) for label, model in models.items()}

    @cached_property
    def plan(self) -> dict[PlanPart, int]:
        return {part: size for part, size in self.description.plan.items() if self.description.names(part)}

    @cached_property
    def amounts_done(self) -> Counter[PlanPart]:
        """It counts the trials, items or cues of each part. Where imported files overlap, see `n_trials`."""
        done: Counter[PlanPart] = Counter()
        scored = {(shard.part, shard.notes.block) for shard in self.shards["log_probabilities"]}
        offers = [shard for shard in self.shards["offers"] if (shard.part, shard.notes.block) in scored]
        for shard in (*self.every("attempts", "option_scores"), *offers):
            done[shard.part._replace(part=shard.part.part + RETEST * shard.notes.is_retest)] += shard.notes.trials
        for shard in self.every(ACTIVATIONS, "surprisals", "changed_scores", "changed_texts", "patched_scores"):
            done[shard.part] += shard.notes.cues or shard.notes.asked or shard.notes.rows
        for shard in self.every(*REFERENCE_KINDS):
            done[shard.part] = 1
        return done

    @property
    def completeness(self) -> list[Document]:
        """These are the rows of the table `completeness`."""
        amounts = {part: (size, self.amounts_done[part]) for part, size in self.plan.items()}
        # The size of an import that was set aside may be lost with it, so its part counts files.
        for part, n_lost in Counter(map(PlanPart.of, self.description.lost)).items():
            n_files = sum(shard.part == part for shard in self.every()) if part.part else 0
            amounts[part] = n_files + n_lost, n_files
        return [
            {**part._asdict(), "planned": size, "done": done, "is_complete": done >= size}
            for part, (size, done) in amounts.items()
        ]

    @cached_property
    def _reasons(self) -> dict[str, str]:
        verdict = self.description.upgrade
        return verdict.withheld if verdict else upgrade.withheld(self.stored, self.description, {}, {})

    @cached_property
    def _blocks(self) -> dict[tuple[str, ...], list[Shard]]:
        found = defaultdict(list)
        for kind, own in self.stored.items():
            for shard in own:
                if shard.notes.is_served or not self.why_withheld(shard):
                    found[_block(kind, shard.key)].append(shard)
        return found


def has_counts(paradigm: Document) -> bool:
    """Says whether the paradigm gives responses to words, of which a matrix of their similarities can be made."""
    return paradigm.get("items") not in ("triplets", "texts") and paradigm.get("answer_kind") != "number"


def _block(kind: str, key: Mapping[str, str]) -> tuple[str, ...]:
    return kind, *(value.partition("-")[0] if part == "shard" else value for part, value in key.items())
