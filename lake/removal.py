"""Takes a study, or part of one, out of a lake."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from semlake.lake.errors import DamagedFileError, SemlakeError
from semlake.lake.manifest import publish, published_parts
from semlake.lake.records import Description, PlanPart
from semlake.lake.schemas.raw import MASKED
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.status import is_project, shard_records
from semlake.lake.store import KINDS, Store

Selection = Mapping[str, str]
"""Such as {"model": "gpt2"}. Empty for the whole study."""


def series_of(key: Mapping[str, str]) -> dict[str, str]:
    """Returns what a user would call a shard: its model, paradigm and condition, or strategy, or reference."""
    return {
        part: value.removesuffix(MASKED) if part == "strategy" else value
        for part, value in key.items()
        if part not in ("study", "shard")
    }


@dataclass(frozen=True)
class Removal:
    store: Store
    study: str
    selection: Selection
    folders: dict[Path, str]
    """The shards that go, with their kinds. They are told by their folders' names, so that damaged ones go too."""

    @classmethod
    def plan(cls, store: Store, study: str, selection: Selection) -> "Removal":
        layout = store.require().layout
        records = shard_records(store, study)
        every = {folder: kind for kind in KINDS for folder in records[kind]}
        series = {folder: series_of(layout.key_of(folder)) for folder in every}
        # Answers that were given under an intervention go with it.
        for folder, kind in every.items() if "intervention" in selection else ():
            with suppress(DamagedFileError):
                row = Shard.of(store.storage, folder, records[kind][folder]).notes.paradigm
                series[folder].setdefault("intervention", row.get("intervention") or "")
        going = {folder: kind for folder, kind in every.items() if selection.items() <= series[folder].items()}
        # The sentences serve this strategy alone, and would bar another corpus.
        if selection == {"strategy": "averaged"}:
            going |= {folder: kind for folder, kind in every.items() if kind == "sentences"}
        is_left = not selection and any(key[1:2] == (study,) for key in published_parts(store))
        planned = {} if going or is_left else store.study(study).plan
        if selection and not going and not any(is_selected(part, selection) for part in planned):
            known = (
                f"{part}: {', '.join(sorted({each[part] for each in series.values() if each.get(part)})) or 'none'}"
                for part in selection
            )
            raise SemlakeError(f"The study {study!r} has no such data. What it has, by {'; by '.join(known)}.")
        return cls(store, study, selection, going)

    @property
    def n_bytes(self) -> int:
        return self.store.storage.shard_bytes(self.folders)

    def carry_out(self) -> None:
        """What was derived goes first. So if this is stopped, the rest is flagged and can be rebuilt."""
        layout, gone = self.store.layout, {self.store.layout.relative(folder) for folder in self.folders}

        def is_derived(part: Document) -> bool:
            is_whole = not self.selection or part["key"][0] in ("stamp", "results")
            return is_project(part["key"]) or (
                part["key"][1:2] == [self.study] and (is_whole or not gone.isdisjoint(part["inputs"]))
            )

        publish(self.store, [], withdraw=is_derived)
        self.store.storage.delete([layout.report(self.study), layout.checkpoints(self.study), *self.folders])
        if self.selection:
            aside = self.store.storage.find(layout.superseded(self.study))
            self.store.storage.delete(
                path for path in aside if self.selection.items() <= series_of(layout.key_of(path)).items()
            )
            self.store.update_study(self.study, lambda before: self._without(before or Description(self.study)))
        else:
            self.store.storage.delete(layout.shard(kind, {"study": self.study}) for kind in KINDS)
            self.store.storage.delete([layout.study_file(self.study).parent, layout.paid_answers(self.study)])
            self.store.storage.delete([layout.superseded(self.study)])

    def _without(self, before: Description) -> Description:
        """What is removed is no longer planned, so the rest does not count as incomplete."""
        gone = {PlanPart.of(self.store.layout.key_of(folder)).as_named for folder in self.folders}
        label = self.selection["model"] if self.selection.keys() == {"model"} else None
        return replace(
            before,
            plan={
                part: size
                for part, size in before.plan.items()
                if part.as_named not in gone and not is_selected(part, self.selection)
            },
            models={name: model for name, model in before.models.items() if name != label},
            revisions={name: each for name, each in before.revisions.items() if name != f"models.{label}"},
            kept_token_limits=[each for each in before.kept_token_limits if not self.selection.items() <= each.items()],
            identity={},
        )


def is_selected(planned: PlanPart, selection: Selection) -> bool:
    model, part, condition = planned.as_named
    kinds = ("paradigm",) if condition else ("strategy", "intervention") if model else ("reference",)
    return selection.items() <= {"model": model, "condition": condition, **dict.fromkeys(kinds, part)}.items()
