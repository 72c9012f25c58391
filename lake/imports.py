"""How a file of observations is stored: as one shard, which is made of that file's rows and of nothing else.

So the same file always becomes the same shard, and a participant can be taken out without touching anyone else's rows.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake import upgrade
from semlake.lake.observations import FORMS, as_text, complete
from semlake.lake.sealed import Document, digest
from semlake.lake.shards import Shard
from semlake.lake.store import Store

KINDS = tuple(FORMS)
SHORTEST_REAL_ID = 8
_SEVERAL = "any"


def rows_of(kind: str, shard: Shard) -> pa.Table:
    """Returns a shard's rows in today's form."""
    return upgrade.observations(shard, complete(kind, shard.read()))


def participants(shard: Shard) -> set[str]:
    rows = shard.read()
    return set(rows["participant"].drop_null().to_pylist()) if "participant" in rows.schema.names else set()


def names_one_of(name: str, people: Iterable[str]) -> bool:
    """A short id, such as p12, identifies nobody, and may stand in any name by chance."""
    return any(len(each) >= SHORTEST_REAL_ID and each.casefold() in name.casefold() for each in people)


def shard_name(kind: str, rows: pa.Table) -> str:
    """The name of one participant's file has a short tag of the id, so that an import can find it without reading."""
    people = pc.unique(rows["participant"]).to_pylist()
    return (
        f"import-{_tag(people[0]) if len(people) == 1 and people[0] else _SEVERAL}-{rows_digest(complete(kind, rows))}"
    )


def rows_digest(rows: pa.Table) -> str:
    """It depends on the values alone, and not on how a version of Arrow lays them out."""
    found = hashlib.sha256()
    for column in rows.columns:
        for chunk in pc.binary_join_element_wise(as_text(column).fill_null("\x00"), "\x1d", "").chunks:
            found.update(pc.binary_join(pa.ListArray.from_arrays([0, len(chunk)], chunk), "")[0].as_buffer())
    return found.hexdigest()[:16]


def may_hold(series: Path, people: Collection[str]) -> Callable[[Path], bool]:
    """Returns a test that leaves out the other participants' files of a series, but for one that shows its settings."""
    tags, above = {_SEVERAL, *map(_tag, people)}, series.parts
    example: list[Path] = []

    def is_needed(folder: Path) -> bool:
        tag, is_tagged, _ = folder.name.removeprefix("shard=import-").partition("-")
        if not is_tagged or tag in tags or folder.parts[:-1] != above:
            return True
        if not example:
            example.append(folder)
        return folder is example[0]

    return is_needed


def write(store: Store, kind: str, key: dict[str, str], rows: pa.Table, identity: Document, /, **notes: Any) -> Shard:
    if kind == "attempts":
        words = pc.list_flatten(rows["candidates"]) if rows["cue"].null_count else rows["cue"]
        notes |= {"trials": len(rows), "words": sorted(pc.unique(words).to_pylist())}
    return store.write(kind, key, complete(kind, rows), identity, **notes)


def rewritten(store: Store, kind: str, shard: Shard, change: Callable[[pa.Table], pa.Table]) -> Shard | None:
    """Commits the shard that the changed rows make, if any are left. The caller deletes the old one."""
    if not len(rows := change(rows_of(kind, shard))):
        return None
    if not shard.notes.is_imported:
        return write(store, kind, shard.key, rows, shard.identity, **shard.notes.document())
    key = shard.key | {"shard": shard_name(kind, complete(kind, rows))}
    return write(store, kind, key, rows, shard.identity, is_imported=True, paradigm=shard.notes.paradigm)


def _tag(participant: str) -> str:
    return digest(participant)[:4]
