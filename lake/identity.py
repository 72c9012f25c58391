"""Nothing mixes silently: each shard records the settings that produced it, and they must all agree."""

import json
from collections.abc import Iterable, Mapping

from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard


def recorded_identity(study: str, shards: Iterable[Shard], upgrades: Mapping[str, list[str]]) -> Document:
    """Returns every setting that the study's data depends on. `upgrades` has two digests each of the same files."""
    recorded: Document = {}
    for shard in shards:
        for setting, value in shard.identity.items():
            value = upgrades[setting][1] if setting in upgrades and value == upgrades[setting][0] else value
            if recorded.setdefault(setting, value) != value:
                raise SemlakeError(
                    f"The study {study!r} has data made with two values of {setting}. Move the shards with "
                    f"the wrong value out of the lake; one of the two is in {shard.folder}."
                )
    return recorded


def first_conflict(one: Document, other: Document) -> str | None:
    """Returns a cause before its effects: other words or texts also change what is derived from them."""
    return min(
        (setting for setting in one.keys() & other.keys() if one[setting] != other[setting]),
        key=lambda name: (name not in ("vocabulary", "texts"), name.startswith("interventions."), name),
        default=None,
    )


def refuse_changes(study: str, recorded: Document, wanted: Document) -> None:
    if setting := first_conflict(recorded, wanted):
        raise SemlakeError(
            f"{setting} has changed, and the study {study!r} has data made with the old value "
            f"({show(recorded[setting])}; now {show(wanted[setting])}). Put it back, or give the "
            f"study a new name{_other_way(setting)}."
        )


def refuse_rival(study: str, theirs: Document, ours: Document) -> None:
    if setting := first_conflict(theirs, ours):
        raise SemlakeError(
            f"Another command has meanwhile run the study {study!r} with {setting} = {show(theirs[setting])}, "
            f"and this one has {show(ours[setting])}. Give one of the two studies a new name."
        )


def show(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _other_way(setting: str) -> str:
    if setting.startswith("models."):
        return ", or add the model again under a new label"
    if setting.startswith("interventions."):
        return ", or add the intervention again under a new name"
    if setting.startswith("references."):
        return ", or add the file under a new name. To replace it, first run `semlake remove` with its --reference"
    return ", or add the new wording as a condition" if setting.endswith("prompt") else ""
