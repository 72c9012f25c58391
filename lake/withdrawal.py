"""The removals that pick among imports: a participant's withdrawal, and giving up on files that were set aside."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake import imports
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import recorded_identity
from semlake.lake.overlap import Selection
from semlake.lake.records import Description
from semlake.lake.removal import Removal
from semlake.lake.shards import Shard
from semlake.lake.sql import near


def _may_have_people(key: Mapping[str, str]) -> bool:
    return "reference" in key or key.get("shard", "").startswith("import-")


@dataclass(frozen=True)
class Withdrawal(Removal):
    """A withdrawal replaces the shards that hold one person by shards that do not. The id is written nowhere."""

    participant: str = field(repr=False)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from self._what_stays()

    def _what_stays(self) -> Iterator[str]:
        """Yields a sentence on each place where the person's data stays, or from which it can come back."""
        held = Contents(self.store, self.study, "", self.store.study(self.study), {})
        has_damaged_copies = any(self._set_aside())
        if has_damaged_copies or any(held.is_import(self._shards[folder]) for folder in self.folders):
            yield "Your own files are not changed. Delete the person there too, since importing them again undoes this."
        if has_damaged_copies:
            yield (
                "The study's imports in damaged/ go too, since they cannot be searched. If one was this person's "
                f"alone, do without it by `semlake remove{self.store.option} --set-aside {shlex.quote(self.study)}`."
            )
        for study, parts in sorted(self._elsewhere.items()):
            where = "this study" if study == self.study else f"the study {study}"
            yield f"The same id stays in {where}, in {', '.join(sorted(parts))}."
        for shard in (shard for folder in self.folders if not held.is_import(shard := self._shards[folder])):
            name = shard.key["reference"]
            back = (
                "The next run will read that file again, and bring them back."
                if self._people[shard.folder] == {self.participant}
                else "The next run brings nothing back, but one that has to read the file again would."
            )
            yield (
                f"The study file names the file of {name!r}, which still has this person. {back} Delete them from the "
                f"file, then run {self._command(name)} and the study again."
            )
        for name in self._summaries:
            yield (
                f"The lake has {name!r} only as sums or means, or without ids, and so cannot search it. If this person "
                f"is in its file, delete them there, run {self._command(name)}, and bring the file in again."
            )
        if any(self.participant in dict(labels).values() for labels in self._labels):
            yield "Some of the study's texts have this id in a column. They stay until you remove the whole study."

    @property
    def _announced(self) -> Selection:
        return {**self.selection, "participant": ""}

    def _fits(self, key: Mapping[str, str]) -> bool:
        """A damaged copy cannot be searched, so each one that could hold people goes."""
        return super()._fits(key) and _may_have_people(key)

    @cached_property
    def _shards(self) -> dict[Path, Shard]:
        return {
            folder: Shard.of(self.store.storage, folder, record)
            for kind in imports.KINDS
            for folder, record in self._records[kind].items()
            if self._fits(self.store.layout.key_of(folder))
        }

    @cached_property
    def _people(self) -> dict[Path, set[str]]:
        return {folder: imports.participants(shard) for folder, shard in self._shards.items()}

    @cached_property
    def _elsewhere(self) -> dict[str, set[str]]:
        """Returns the series and references beyond this withdrawal that have the id, by study."""
        found, storage = defaultdict(set), self.store.storage
        for records in storage.records(imports.KINDS, {}).values():
            for folder in records.keys() - self._shards.keys():
                key = self.store.layout.key_of(folder)
                # Trouble in another study must not stop a withdrawal.
                with suppress(SemlakeError, OSError):
                    shard = _may_have_people(key) and Shard.of(storage, folder, records[folder])
                    if shard and self.participant in imports.participants(shard):
                        found[key["study"]].add(key.get("reference") or f"{key['model']} {key['paradigm']}")
        return found

    @property
    def _summaries(self) -> list[str]:
        folders = (folder for kind in ("norms", "properties") for folder in self._records[kind])
        shards = (self._shards[folder] for folder in folders if folder in self._shards)
        keys = [shard.key for shard in shards if not shard.notes.is_imported]
        keys += [
            self.store.layout.key_of(folder) for kind in ("readings", "matrices") for folder in self._records[kind]
        ]
        return sorted({key["reference"] for key in keys if self._fits(key)})

    @property
    def _labels(self) -> list[list[tuple[str, str]]]:
        return self.store.read("items", study=self.study)["labels"].to_pylist()

    def _command(self, reference: str) -> str:
        return f"`semlake remove{self.store.option} --reference={shlex.quote(reference)} {shlex.quote(self.study)}`"

    def _takes(self, kind: str, folder: Path) -> bool:
        return self.participant in self._people.get(folder, ())

    def _refuse_if_idle(self) -> None:
        self.store.study(self.study)
        if not any(self._set_aside()):
            close = near(self.participant, set().union(*self._people.values()))
            where = " in that data" * bool(self.selection)
            missing = f"The study {self.study!r} has no participant {self.participant!r}{where}.{close}"
            raise SemlakeError(" ".join([missing, *self._what_stays()]))

    def _delete_shards(self) -> None:
        """The new shards come first, so a kill loses nothing. Repeating makes the same ones."""

        def others(rows: pa.Table) -> pa.Table:
            return rows.filter(pc.not_equal(rows["participant"], self.participant).fill_null(True))

        upgrades = (self.store.find_study(self.study) or Description(self.study)).upgrades
        for folder, kind in self.folders.items():
            old = self._shards[folder]
            # An import's name follows its rows. Any other shard needs a new one, to stand beside the old for a moment.
            key = old.key | {"shard": f"all-{old.fingerprint[:16]}"}
            identity = recorded_identity(self.study, [old], upgrades)
            imports.rewritten(self.store, kind, replace(old, key=key, identity=identity), others)
        super()._delete_shards()

    def _without(self, before: Description) -> Description:
        return before


@dataclass(frozen=True)
class GivingUp(Removal):
    """It removes the imports that `verify --repair` set aside, so that the study counts as complete without them."""

    @property
    def _announced(self) -> Selection:
        return {**self.selection, "set_aside": ""}

    @cached_property
    def _lost(self) -> list[dict[str, str]]:
        keys = ({part: each[part] for part in each if part != "kind"} for each in self.store.study(self.study).lost)
        return [key for key in keys if Removal._fits(self, key)]

    def _fits(self, key: Mapping[str, str]) -> bool:
        return any(lost.items() <= {"study": self.study, **key}.items() for lost in self._lost)

    def _takes(self, kind: str, folder: Path) -> bool:
        return False

    def _refuse_if_idle(self) -> None:
        if not self._lost:
            raise SemlakeError(f"The study {self.study!r} lacks no such import.")

    def _without(self, before: Description) -> Description:
        return replace(before, lost=[each for each in before.lost if not self._fits(each)])
