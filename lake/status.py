"""Whether what was derived from a study is current.

A stage that ends leaves a stamp in the manifest: digests of the study's data, its settings and
semlake's code. Comparing those needs none of the stages' own code, so every query can afford it.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from semlake.lake import upgrade
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import show
from semlake.lake.manifest import Key, Part, outdated
from semlake.lake.manifest import is_project as is_project
from semlake.lake.records import Description
from semlake.lake.sealed import Document, digest, remembered_checksum
from semlake.lake.storage.interface import Keep, Records, keep_all
from semlake.lake.store import KINDS, Store

PACKAGE = Path(__file__).parents[1]
DBT_PARTS = ("dbt_project", "models", "macros", "tests")
"""What dbt itself writes beside these is no code."""
STAGES = {
    "tables": ("semlake.flows.tables.build", *(f"semlake.dbt.{part}" for part in DBT_PARTS)),
    "results": ("semlake.analysis.loop", "semlake.analysis.steps"),
    "report": ("semlake.flows.results", "semlake.analysis.report"),
}
"""A stage's code is the module that runs it, the folders whose files it finds, and all that those import."""
NOT_FOLLOWED = ("semlake.lake.storage", "semlake.flows.runtime", "semlake.flows.study")
"""These only move checked bytes, show progress, or turn a study file into the description, which is itself digested."""
REASONS = {
    "data": "its data has changed",
    "settings": "its settings have changed",
    "code": "another version of semlake made them",
}
FAILED = "a step of the analysis failed"
_IMPORT = re.compile(r"^ *(?:from (semlake[\w.]*) )?import (\([^)]*\)|.*)", re.MULTILINE)


def stamp(
    study: str, stage: str, description: Description, data: str, watched: Sequence[Path] = (), **notes: Any
) -> Part:
    """`watched` are outside files that the stage read, or would have read if they had been there."""
    notes |= _digests(stage, description, data) | {"watched": {str(path): _version(path) for path in watched}}
    return Part(("stamp", study, stage), digest(notes), notes=notes)


def why_stale(store: Store, parts: Mapping[Key, Document], study: str, stage: str) -> str | None:
    """Returns None if the stage's output equals a fresh lake's."""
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
    if stage == "report" and notes["failed"] != failed:
        return "its results have changed"
    return f"{FAILED} ({', '.join(failed)})" if failed and stage == "results" else None


def stale_notice(store: Store, study: str, stage: str, reason: str) -> str:
    command = f"analyze {shlex.quote(study)}" if stage == "results" and store.find_study(study) else "build"
    return f"The {stage} of the study {study!r} are out of date: {reason}. Run `semlake {command}`."


def failed_steps(parts: Mapping[Key, Document], study: str) -> dict[str, str]:
    """Returns the steps that failed in the study's latest analysis, each with its cause."""
    return parts.get(("stamp", study, "results"), {}).get("notes", {}).get("failed", {})


def unless_overtaken(
    store: Store, stage: str, begun_with: Sequence[Description], relied_on: Mapping[Key, str]
) -> Callable[[Mapping[Key, Document]], None]:
    """Returns the condition for publishing a stage: that its settings, and the parts that it builds on, still stand."""

    def check(published: Mapping[Key, Document]) -> None:
        for description in begun_with:
            refuse_replaced(description, store.find_study(description.name), stage)
        if replaced := outdated(published, relied_on):
            raise SemlakeError(
                f"Another command has meanwhile replaced tables that this one builds on ({' / '.join(min(replaced))}), "
                "so this one published nothing. Repeat it."
            )

    return check


def refuse_replaced(ours: Description, now: Description | None, stage: str) -> None:
    if now is None:
        raise SemlakeError(f"Another command has meanwhile removed the study {ours.name!r}.")
    for setting, before, after in _differences(ours.read_up_to(stage), now.read_up_to(stage)):
        raise SemlakeError(
            f"Another command has meanwhile changed {setting} of the study {ours.name!r} from {show(before)} to "
            f"{show(after)}, so this one stopped. Repeat the command whose settings you want."
        )


def sources_digest(parts: Mapping[Key, Document]) -> str:
    """It covers all the tables that such a project may read."""
    return digest([part["files"] for key, part in parts.items() if part["files"] and not is_project(key)])


def shard_records(store: Store, study: str, keep: Keep = keep_all) -> Records:
    return store.storage.records(KINDS, {"study": study}, keep)


def data_digest(records: Records) -> str:
    """A record holds its files' checksums, so the records stand for all of the data."""
    return hashlib.sha256(b"".join(record or b"" for own in records.values() for record in own.values())).hexdigest()


@cache
def code_digest(*names: str) -> str:
    return digest({path.relative_to(PACKAGE).as_posix(): _read(path)[0] for path in code_files(names)})


def code_files(names: Iterable[str]) -> set[Path]:
    """Returns these modules, all files of these folders, and the modules that they import, however indirectly."""
    pending = [
        path
        for stem in map(_path, names)
        for path in (stem.with_suffix(".py"), stem.with_suffix(".yml"), *stem.rglob("[!.]*.*"))
    ]
    pending, found = [path for path in pending if path.is_file() and path.parent.name != "__pycache__"], set()
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _read(path)[1]
    return found


@cache
def _read(path: Path) -> tuple[str, set[Path]]:
    """Returns a file's checksum, and the files that it imports. Parsing it would take longer than a query does."""
    content, imported = path.read_bytes(), set()
    for package, listed in _IMPORT.findall(content.decode() if path.suffix == ".py" else ""):
        for name in re.findall(r"[\w.]+", re.sub(r" as \w+|#.*", "", listed)):
            # What is imported is a module of that package, or else a name in it.
            imported.add(_module(f"{package}.{name}".lstrip(".")) or _module(package))
    return hashlib.sha256(content).hexdigest(), set(filter(None, imported))


@cache
def _module(name: str) -> Path | None:
    if not name.startswith("semlake.") or name.startswith(NOT_FOLLOWED):
        return None
    return next(
        (path for path in (_path(name).with_suffix(".py"), _path(name) / "__init__.py") if path.is_file()), None
    )


def _path(name: str) -> Path:
    return PACKAGE.joinpath(*name.removeprefix("semlake.").split("."))


def _digests(stage: str, description: Description, data: str) -> dict[str, str]:
    """Each stage also rests on what the stages before it read."""
    code = [code_digest(*STAGES[each]) for each in list(STAGES)[: list(STAGES).index(stage) + 1]]
    # The code is compared before the settings, which another version may have digested in another form.
    return {"data": data, "code": digest(code), "settings": digest(description.read_up_to(stage))}


def _differences(one: Any, other: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _differences(one.get(key), other.get(key), f"{name}.{key}".lstrip("."))
    elif digest(one) != digest(other):
        yield name, one, other


def _why_unstamped(store: Store, parts: Mapping[Key, Document], study: str, stage: str) -> str:
    if (inputs := upgrade.unstamped_inputs(parts, study, stage)) is None:
        return "they are not all made yet"
    shards = {store.layout.relative(folder) for own in shard_records(store, study).values() for folder in own}
    return REASONS["code" if inputs == shards else "data"]


def _version(path: Path) -> str | None:
    return remembered_checksum(path) if os.access(path, os.R_OK) else None
