"""Whether what was derived from a study is current.

A stage that ends leaves a stamp in the manifest: digests of the study's data, its settings and
semlake's code. Comparing those needs none of the stages' own code, so every query can afford it.
"""

import ast
import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from semlake.lake import upgrade
from semlake.lake.manifest import Key, Part
from semlake.lake.sealed import Document, checksum, digest, remembered_checksum
from semlake.lake.storage.interface import Records
from semlake.lake.store import KINDS, Store

PACKAGE = Path(__file__).parents[1]
# Each stage also rests on what the stages before it read.
STAGES: dict[str, dict[str, tuple[str, ...]]] = {
    "tables": {
        "settings": (
            *("vocabulary", "vocabulary_source", "models", "prompts", "plan"),
            *("count_with", "language", "keep_case", "non_answers"),
        ),
        "code": ("dbt/m*/**/*.sql", "flows/tables/*.py", "lake/contents.py", "lake/upgrade.py", "lake/schemas/*.py"),
    },
    "results": {"settings": ("analysis",), "code": ("analysis/*.py", "analysis/[!r]*/**/*.py", "lake/spelling.py")},
    "report": {"settings": ("compare_with", "named"), "code": ("analysis/report/**/*.*[!c]", "flows/methods.py")},
}
REASONS = {
    "data": "its data has changed",
    "settings": "its settings have changed",
    "code": "another version of semlake made them",
}
FAILED = "a step of the analysis failed"


def stamp(
    study: str, stage: str, description: Document, data: str, watched: Sequence[Path] = (), **notes: object
) -> Part:
    """`watched` are outside files that the stage read, or would have read if they had been there."""
    digests = _digests(stage, description, data)
    outside = {str(path): _version(path) for path in watched}
    return Part(("stamp", study, stage), digest(digests), notes={**digests, "watched": outside, **notes})


def why_stale(store: Store, parts: Mapping[Key, Document], study: str, stage: str) -> str | None:
    """None if the stage's output equals a fresh lake's."""
    description = store.find_study(study)
    if description is None:
        return REASONS["data"]
    if ("stamp", study, stage) not in parts:
        return _why_unstamped(store, parts, study, stage)
    notes = parts["stamp", study, stage]["notes"]
    for name, value in _digests(stage, description, data_digest(shard_records(store, study))).items():
        if notes[name] != value:
            return REASONS[name]
    # A file that this machine lacks is no reason: without it, the results could only have less.
    for path, version in notes["watched"].items():
        if _version(Path(path)) not in (version, None):
            return f"{path} is new or has changed"
    failed = failed_steps(parts, study)
    if stage == "report":
        return None if notes.get("failed", {}) == failed else "its results have changed"
    return f"{FAILED}: {', '.join(failed)}" if failed and stage == "results" else None


def failed_steps(parts: Mapping[Key, Document], study: str) -> dict[str, str]:
    """Returns the steps that failed in the study's latest analysis, each with its cause."""
    return parts.get(("stamp", study, "results"), {}).get("notes", {}).get("failed", {})


def is_project(key: Sequence[str]) -> bool:
    """Whether the part is a user's own dbt project, which belongs to no one study."""
    return key[0].startswith("project ")


def sources_digest(parts: Mapping[Key, Document]) -> str:
    """Of all the tables that such a project may read."""
    return digest([part["files"] for key, part in parts.items() if part["files"] and not is_project(key)])


def shard_records(store: Store, study: str) -> Records:
    return store.storage.records(KINDS, {"study": study})


def data_digest(records: Records) -> str:
    """A record holds its files' checksums, so the records stand for all of the data."""
    return hashlib.sha256(b"".join(record or b"" for own in records.values() for record in own.values())).hexdigest()


@cache
def code_digest(*patterns: str) -> str:
    return digest([checksum(path) for pattern in patterns for path in sorted(PACKAGE.glob(pattern))])


def imported_code_digest(*modules: str) -> str:
    """Of these modules and all that they import, however indirectly, of the analysis and of the rules of spelling."""
    found, pending = {}, list(modules)
    while pending:
        if (module := pending.pop()) not in found:
            found[module], imported = _read_module(module)
            pending += imported
    return digest(found)


@cache
def _read_module(module: str) -> tuple[str | None, list[str]]:
    path = PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    if not module.startswith(("semlake.analysis.", "semlake.lake.spelling")) or not path.is_file():
        return None, []
    imports = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
    return checksum(path), [
        f"{node.module}{end}" for node in imports for end in ("", *(f".{n.name}" for n in node.names))
    ]


def _digests(stage: str, description: Document, data: str) -> dict[str, str]:
    stages = [STAGES[name] for name in list(STAGES)[: list(STAGES).index(stage) + 1]]
    withheld = description.get("upgrade", {}).get("withheld")
    return {
        "data": digest([data, withheld]) if withheld else data,
        "settings": digest([description.get(name) for each in stages for name in each["settings"]]),
        "code": code_digest(*(pattern for each in stages for pattern in each["code"])),
    }


def _why_unstamped(store: Store, parts: Mapping[Key, Document], study: str, stage: str) -> str:
    if (inputs := upgrade.unstamped_inputs(parts, study, stage)) is None:
        return "they are not all made yet"
    shards = {store.layout.relative(folder) for own in shard_records(store, study).values() for folder in own}
    return REASONS["code" if inputs == shards else "data"]


def _version(path: Path) -> str | None:
    return remembered_checksum(path) if os.access(path, os.R_OK) else None
