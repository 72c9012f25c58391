"""Takes a study, part of one, or one participant out of a lake, with every copy that the lake has."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from semlake.lake.errors import DamagedFileError, SemlakeError
from semlake.lake.layout import table_owner, tag_of
from semlake.lake.manifest import erase, is_project, published_parts
from semlake.lake.overlap import Selection
from semlake.lake.records import Description, PlanPart
from semlake.lake.schemas.raw import DEFAULT_CONDITION, MASKED
from semlake.lake.sealed import Document, prune
from semlake.lake.shards import Shard
from semlake.lake.status import shard_records
from semlake.lake.storage import scratch
from semlake.lake.storage.interface import Records
from semlake.lake.store import KINDS, Store


def series_of(key: Mapping[str, str]) -> dict[str, str]:
    """Returns what a user would call a shard: its model, paradigm and condition, or strategy, or reference."""
    return {
        part: value.removesuffix(MASKED) if part == "strategy" else value
        for part, value in key.items()
        if part not in ("study", "shard")
    }


@dataclass(frozen=True)
class Removal:
    """A removal deletes the shards that fit its selection, and all that was made from them."""

    store: Store
    study: str
    selection: Selection

    @classmethod
    def plan(cls, store: Store, study: str, selection: Selection) -> "Removal":
        return cls(store, study, selection).checked()

    def checked(self) -> "Removal":
        """Raises if there is nothing to remove, and no stopped removal to finish."""
        if not (self.folders or self.store.removals.is_unfinished(self.study)):
            self._refuse_if_idle()
        return self

    @cached_property
    def folders(self) -> dict[Path, str]:
        """These shards go, each with its kind. They are told by their folders' names, so damaged ones go too."""
        return {folder: kind for kind, own in self._records.items() for folder in own if self._takes(kind, folder)}

    @property
    def n_bytes(self) -> int:
        return self.store.storage.shard_bytes(self.folders)

    def notes(self) -> Iterator[str]:
        """Yields a sentence on each thing beside the study's own data that the user must see to."""
        parts = published_parts(self.store).values()
        if names := sorted(part["notes"]["name"] for part in parts if is_project(part["key"]) and not part["key"][1:]):
            yield (
                f"The tables of your dbt project {' and '.join(names)} go as well. Its own lake.duckdb still has their "
                "rows until you run `semlake dbt build` again."
            )
        if not self.store.storage.is_folder:
            yield "Other machines' caches keep their copies, and so does a bucket that keeps old versions."

    def carry_out(self, rebuild: Callable[[], object] = lambda: None) -> None:
        """From its announcement to its end, no other command adds to the study. If it is stopped, repeat it."""
        store = self.store
        with store.removals.during_upkeep():
            with store.locked():
                store.removals.begin(self.study, self._announced)
            replace(self)._delete()  # anew, since other commands may have added shards after the plan was made
            try:
                rebuild()
            except Exception:
                self._end()  # tables that cannot be built must not bar the commands that would mend them
                raise
            self._end()

    def _delete(self) -> None:
        tables = erase(self.store, self.study, self._is_derived)
        self._delete_shards()
        self._delete_copies()
        self._describe()
        self.store.storage.forget(self.study, tables)
        for folder in self._own_folders:
            prune(folder)

    def _end(self) -> None:
        with self.store.locked():
            self.store.removals.end(self.study)

    @property
    def _announced(self) -> Selection:
        return self.selection

    @cached_property
    def _records(self) -> Records:
        return shard_records(self.store.require(), self.study)

    def _fits(self, key: Mapping[str, str]) -> bool:
        return self.selection.items() <= series_of(key).items()

    def _takes(self, kind: str, folder: Path) -> bool:
        if kind == "sentences" and self.selection == {"strategy": "averaged"}:
            return True  # they serve this strategy alone, and would bar another corpus
        return self.selection.items() <= self._series(kind, folder).items()

    def _series(self, kind: str, folder: Path) -> dict[str, str]:
        series = series_of(self.store.layout.key_of(folder))
        if "intervention" in self.selection:  # answers that were given under one go with it
            with suppress(DamagedFileError):
                row = Shard.of(self.store.storage, folder, self._records[kind][folder]).notes.paradigm
                series.setdefault("intervention", row.get("intervention") or "")
        if "paradigm" in self.selection and kind == "patched_scores":  # a patch goes with the prompt that it changed
            with suppress(DamagedFileError):
                identity = Shard.of(self.store.storage, folder, self._records[kind][folder]).identity
                if f"{self.selection['paradigm']}.prompt" in identity:
                    series |= {"paradigm": self.selection["paradigm"], "condition": DEFAULT_CONDITION}
        return series

    def _refuse_if_idle(self) -> None:
        if not self.selection:
            if not any(key[1:2] == (self.study,) for key in published_parts(self.store)):
                self.store.study(self.study)
            return
        described = self.store.study(self.study)
        if self._without(described) != replace(described, identity={}) or any(self._set_aside()):
            return
        every = [self._series(kind, folder) for kind, own in self._records.items() for folder in own]
        known = (
            f"{part}: {', '.join(sorted({each[part] for each in every if each.get(part)})) or 'none'}"
            for part in self.selection
        )
        raise SemlakeError(f"The study {self.study!r} has no such data. What it has, by {'; by '.join(known)}.")

    @cached_property
    def _staying(self) -> set[str]:
        every = (folder for own in self._records.values() for folder in own)
        return {self.store.layout.relative(folder) for folder in every if folder not in self.folders}

    def _is_derived(self, part: Document) -> bool:
        kind, *study = part["key"][:2]
        if study != [self.study]:
            return not study and is_project(part["key"])
        is_whole = not self._announced or kind in ("stamp", "results") or is_project(part["key"])
        return is_whole or not self._staying.issuperset(part["inputs"])

    def _delete_shards(self) -> None:
        self.store.storage.delete(self.folders)

    def _delete_copies(self) -> None:
        store, layout = self.store, self.store.layout
        *figures, page = store.report_files(self.study)
        store.storage.delete([*figures, *self._set_aside(), *self._damaged_tables(), *self._paid_answers()])
        store.storage.delete([page, layout.checkpoints(self.study)])  # the page told which figures were ours
        store.storage.delete_uncommitted(self.study)
        scratch.delete_holding(layout.scratch, tag_of(self.study))

    def _set_aside(self) -> Iterator[Path]:
        """Yields the files under `superseded/` and `damaged/` that may have what is removed."""
        storage, layout = self.store.storage, self.store.layout
        for folder in (layout.superseded(self.study).parent, layout.quarantine):
            for path in storage.find(folder):
                top, second, *_ = *path.relative_to(folder).parts[1:], "", ""
                key = layout.key_of(path)
                if key.get("study", unquote(second)) == self.study and top != "tables" and self._fits(key):
                    yield path

    def _damaged_tables(self) -> Iterator[Path]:
        found = self.store.storage.find(self.store.layout.quarantine, "*/tables/*/*")
        return (path for path in found if table_owner(path) in ("", tag_of(self.study)))

    def _paid_answers(self) -> list[Path]:
        """They lie on the machine that asked for them, also if the lake is a bucket."""
        folder = self.store.layout.paid_answers(self.study)
        return [path for path in folder.rglob("*") if path.is_file() and self._fits(self.store.layout.key_of(path))]

    def _describe(self) -> None:
        storage, layout = self.store.storage, self.store.layout
        if self._announced:
            self.store.update_study(self.study, lambda before: self._without(before or Description(self.study)))
        else:
            storage.delete(storage.find(layout.runs(self.study), "*.json"))
            storage.delete([layout.study_file(self.study)])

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
            kept_token_limits=[each for each in before.kept_token_limits if not self._fits(each)],
            lost=[each for each in before.lost if not self._fits(each)],
            identity={},
        )

    @property
    def _own_folders(self) -> list[Path]:
        layout, study = self.store.layout, self.study
        return [
            *(layout.shard(kind, {"study": study}) for kind in KINDS),
            *(layout.study_file(study).parent, layout.report(study), layout.paid_answers(study)),
            *(layout.superseded(study), layout.quarantine),
        ]


def is_selected(planned: PlanPart, selection: Selection) -> bool:
    model, part, condition = planned.as_named
    kinds = ("paradigm",) if condition else ("strategy", "intervention") if model else ("reference",)
    return selection.items() <= {"model": model, "condition": condition, **dict.fromkeys(kinds, part)}.items()
