"""Nothing mixes silently: each shard records the settings that produced it, and they must all agree."""

import json
from collections.abc import Mapping, Sequence

from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard


def recorded_identity(study: str, shards: Mapping[str, Sequence[Shard]]) -> Document:
    """Every setting that the study's data depends on."""
    recorded: Document = {}
    for shard in (shard for found in shards.values() for shard in found):
        for setting, value in shard.identity.items():
            if recorded.setdefault(setting, value) != value:
                raise SemlakeError(
                    f"The study {study!r} has data made with two values of {setting}, by workers that ran "
                    f"different study files at once. Move the shards with the wrong value out of the lake; "
                    f"one of the two is in {shard.folder}."
                )
    return recorded


def refuse_changes(study: str, recorded: Document, wanted: Document) -> None:
    for setting in sorted(recorded.keys() & wanted.keys()):
        if recorded[setting] != wanted[setting]:
            raise SemlakeError(
                f"{setting} has changed, and the study {study!r} has data made with the old value "
                f"({_show(recorded[setting])}; now {_show(wanted[setting])}). Put it back, or give the "
                f"study a new name{_other_way(setting)}."
            )


def _show(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _other_way(setting: str) -> str:
    if setting.startswith("models."):
        return ", or add the model again under a new label"
    if setting.startswith("references."):
        return ", or add the file under a new name"
    return ", or add the new wording as a condition" if setting.endswith("prompt") else ""
