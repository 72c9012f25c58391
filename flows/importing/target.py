"""What every import does: it checks that the study can take the data, describes it, and records the run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from semlake.extract.readers.sheet import Tally
from semlake.flows.jobs.references import warn_of_no_words
from semlake.flows.planning.description import blank_description
from semlake.flows.planning.plan import find_upgrades
from semlake.flows.runtime.progress import say
from semlake.flows.study.settings.file import RESERVED_NAMES
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import first_conflict, recorded_identity
from semlake.lake.records import Description, Model
from semlake.lake.runs import recorded_run
from semlake.lake.sealed import Document

NEVER_REPLACED = (
    "Raw data is never replaced: import under another name, or first take the old data out with `semlake remove`."
)


class Imported(NamedTuple):
    what: str
    """What the study has gained, such as "20 texts"."""
    read: str
    """Sentences on how much the file had, and on all of it that does not count."""


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def what_was_read(source: object, tally: Tally, words: Sequence[str] = (), n_covered: int = 0) -> str:
    """`words` are those that the study had before."""
    if words and not n_covered:
        warn_of_no_words(source, words)
    files = f"{tally.files:,} files in " * (tally.files > 1)
    cover = f", covering {n_covered:,} of the study's {len(words):,} words" * bool(words)
    lacking = {"item": tally.without_item, "response": tally.without_answer}
    skipped = " and ".join(f"{counted(n, 'row')} with no {what}" for what, n in lacking.items() if n)
    return (
        f"Read {counted(tally.rows, 'row')} of {files}{source}{cover}."
        + f" Skipped {skipped}." * bool(skipped)
        + f" Did not read the folder's other entries: {tally.other_files}." * bool(tally.other_files)
        + f" Left out the text in {tally.text_columns}, which cannot be averaged." * bool(tally.text_columns)
    )


def refuse_taken_name(held: Contents, name: str) -> None:
    if name in RESERVED_NAMES or any(row["paradigm"] == name for row in held.series):
        raise SemlakeError(f"The name {name!r} is taken. Choose another --name.")


class Target:
    """A target is where in a study a file is to go. `conflict` says what the study has, if that bars it."""

    def __init__(self, held: Contents, kind: str, key: Mapping[str, str], identity: Document, conflict: str) -> None:
        self._held, self._model, self._identity = held, key.get("model"), identity
        # The shard of some vectors is named after the study's words, which may have grown since it was lost.
        self._place = {"kind": kind} | {part: value for part, value in key.items() if part != "shard"}
        self._upgrades = find_upgrades(held, identity)
        self.standing = [shard for shard in held.stored[kind] if key.items() <= shard.key.items()]
        if first_conflict(recorded_identity(held.name, held.every_stored(), self._upgrades), identity):
            raise SemlakeError(f"The study {held.name!r} already {conflict}. {NEVER_REPLACED}")

    @property
    def is_filled(self) -> bool:
        return any(map(self._held.is_named, self.standing))

    def fill(
        self,
        what: str,
        write: Callable[[], object] | None,
        words: Collection[str] = (),
        facts: Document | None = None,
        names: Collection[str] = (),
    ) -> None:
        """`write` is None if the study has the data already. `names` are what its shards are or once were called."""
        store, name = self._held.store, self._held.name
        before = store.find_study(name)
        if before and before.vocabulary_source and (unknown := set(words) - {row["word"] for row in before.vocabulary}):
            raise SemlakeError(
                f"{len(unknown)} words of the file, such as {min(unknown)!r}, are not in the vocabulary of {name!r}."
            )
        found = [each for each in self._held.description.lost if self._is_among(each, names)]
        if self._described(before, facts) == before and not write and not found:
            return
        if not before:
            others = store.study_names()
            say(f"Making a new study, {name!r}." + f" The lake's other studies: {', '.join(others)}." * bool(others))
        store.update_study(name, lambda description: self._described(description, facts))
        with recorded_run(store, name, f"import {what}"):
            if write:
                # A study file may have brought the same file once. As an import, it comes back to stay.
                if left_over := [shard.folder for shard in self.standing if not self._held.is_named(shard)]:
                    store.storage.delete(left_over)
                write()
            if found:
                store.update_study(name, lambda now: self._without(self._described(now, facts), found))

    def _is_among(self, lost: Document, names: Collection[str]) -> bool:
        return self._place.items() <= lost.items() and (not names or lost["shard"] in names)

    @staticmethod
    def _without(description: Description, found: list[Document]) -> Description:
        return replace(description, lost=[each for each in description.lost if each not in found])

    def fill_once(
        self, what: str, write: Callable[[], object], words: Collection[str] = (), facts: Document | None = None
    ) -> None:
        self.fill(what, None if self.is_filled else write, words, facts)

    def _described(self, before: Description | None, facts: Document | None) -> Description:
        after = replace(before or blank_description(self._held.name), upgrades=self._upgrades)
        if first_conflict(after.identity, self._identity):  # with what a study file only planned
            after = replace(after, identity=after.identity | self._identity)
        if (model := self._model) is None:
            return after
        labels = {*self._held.models, *(shard.key.get("model", "") for shard in self._held.every_stored())}
        if clash := [label for label in labels if label != model and label.casefold() == model.casefold()]:
            raise SemlakeError(
                f"The study has the model {clash[0]!r}. Spell --model the same way, or choose another label."
            )
        known = (model in labels and after.models.get(model)) or Model(model)
        given = {name: value for name, value in (facts or {}).items() if value is not None}
        return replace(after, models=after.models | {model: replace(known, **given)})
