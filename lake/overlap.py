"""How a command learns that `semlake remove` has overlapped it.

A removal announces itself in `lake.json` before it deletes anything, and says so again when it is done. A command
remembers what that file said when it opened the lake, and adds nothing to a study whose entry has changed since.
The entries hold only digests, so they name nothing that was removed.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from semlake.lake.errors import RemovedError, SemlakeError
from semlake.lake.layout import tag_of
from semlake.lake.sealed import Document, digest, serialize
from semlake.lake.storage.interface import Storage

Selection = Mapping[str, str]
"""A selection is such as {"model": "gpt2"}, and is empty for the whole study."""
History = dict[str, list[Document]]
"""A history has each study's removals in order, under the study's tag."""
UNFINISHED = (
    "A `semlake remove` of the study {!r} is under way, or was stopped. Wait for it, or repeat it to finish it."
)


def read_marker(storage: Storage) -> Document:
    """Returns nothing for a marker that cannot be read. That is damage, which `verify` reports."""
    with suppress(OSError, ValueError):
        found = json.loads(storage.read(storage.layout.marker) or b"")
        if isinstance(found, dict) and isinstance(found.get("format"), int):
            return found
    return {}


class Removals:
    """It compares the lake's removals with those that one command began with."""

    def __init__(self, storage: Storage, marker: Document) -> None:
        self._storage, self._is_upkeep = storage, False
        self._seen: History = marker.get("removals", {})

    def check(self, *studies: str) -> None:
        """Raises if a removal from one of these studies has overlapped this command."""
        now = self.now() if studies else {}
        for study in studies:
            before, after = (history.get(tag_of(study), []) for history in (self._seen, now))
            if len(after) != len(before):
                what = "the study" if any(not each["of"] for each in after[len(before) :]) else "data of the study"
                raise RemovedError(f"Another command has meanwhile removed {what} {study!r}, so this one stopped.")
            if self.is_unfinished(study) and not self._is_upkeep:
                raise RemovedError(UNFINISHED.format(study))

    def check_all(self) -> None:
        """Raises if a removal from any study has begun since this command did."""
        if any(len(own) != len(self._seen.get(tag, [])) for tag, own in self.now().items()):
            raise RemovedError("Another command has meanwhile removed data from the lake, so this one stopped.")

    @contextmanager
    def guarding(self, *studies: str) -> Iterator[None]:
        """Checks before and after the block. Whatever error a removal causes inside, it is raised as the true cause."""
        self.check(*studies)
        try:
            yield
        except Exception:
            self.check(*studies)
            raise
        self.check(*studies)

    def is_unfinished(self, study: str) -> bool:
        return any(not last["is_done"] for last in self._seen.get(tag_of(study), [])[-1:])

    def count(self, study: str, series: Selection) -> int:
        """Returns how many removals had selected this series when the command began."""
        return _count(self._seen, study, series)

    def has_taken(self, study: str, series: Selection) -> bool:
        """Says whether a removal has selected this series since. Only that of a whole study selects an empty one."""
        return _count(self.now(), study, series) > self.count(study, series)

    def changed(self) -> set[str]:
        """Returns the tags of the studies from which a removal has begun or ended since this command began."""
        return {tag for tag, own in self.now().items() if own != self._seen.get(tag)}

    def now(self) -> History:
        marker = read_marker(self._storage)
        return marker.get("removals", {}) if marker else self._seen

    @contextmanager
    def during_upkeep(self) -> Iterator[None]:
        """Lets this command write to a study whose removal is unfinished."""
        self._is_upkeep = True
        try:
            yield
        finally:
            self._is_upkeep = False

    def begin(self, study: str, selection: Selection) -> None:
        """The caller holds the lake's lock."""

        def begun(own: list[Document]) -> list[Document]:
            if selection and own and not own[-1]["is_done"] and own[-1]["of"] != _digests(selection):
                raise SemlakeError(f"Another removal must end first. {UNFINISHED.format(study)}")
            return [*own, {"of": _digests(selection), "is_done": False}]

        self._change(study, begun)

    def end(self, study: str) -> None:
        """The caller holds the lake's lock."""

        def ended(own: list[Document]) -> list[Document]:
            self.check(study)
            return [*own[:-1], own[-1] | {"is_done": True}]

        self._change(study, ended)

    def _change(self, study: str, change: Callable[[list[Document]], list[Document]]) -> None:
        path, tag, written = self._storage.layout.marker, tag_of(study), History()

        def changed(content: bytes | None) -> bytes:
            history = (marker := self._storage.parse(path, content)).get("removals", {})
            written[tag] = change(history.get(tag, []))
            return serialize(marker | {"removals": history | written})

        self._storage.update(path, changed)
        self._seen = self._seen | written


def _digests(selection: Selection) -> list[str]:
    return sorted(digest(pair)[:12] for pair in selection.items())


def _count(history: History, study: str, series: Selection) -> int:
    return sum(set(each["of"]) <= set(_digests(series)) for each in history.get(tag_of(study), []))
