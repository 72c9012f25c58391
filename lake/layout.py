"""Where everything lies in a lake."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest

FORMAT = 3
ACTIVATIONS = "activations"
RECORD = "record.json"
PAGE = "report.html"
MAX_NAME_BYTES = 200


def is_name(name: str) -> bool:
    return bool(name.strip()) and len(_encoded(name).encode()) <= MAX_NAME_BYTES


def folder_name(name: str) -> str:
    """Returns any name as one harmless path component."""
    if not is_name(name):
        raise SemlakeError(
            f"The name {name!r} is empty or too long. It may have {MAX_NAME_BYTES} Latin letters, about "
            f"{MAX_NAME_BYTES // 2} Cyrillic ones or {MAX_NAME_BYTES // 3} Chinese characters, and a space counts as 3."
        )
    encoded = _encoded(name)
    return "%2E" + encoded[1:] if encoded.startswith(".") else encoded


def _encoded(name: str) -> str:
    """Percent-encoding triples the bytes of other scripts, so a name that it makes too long keeps its letters."""
    if len(encoded := quote(name, safe="")) <= MAX_NAME_BYTES:
        return encoded
    return "".join(char if char.isprintable() and not char.isascii() else quote(char, safe="") for char in name)


def tag_of(study: str) -> str:
    """Returns what marks a file as this study's, without naming the study."""
    return digest(study)[:12]


def table_owner(path: Path) -> str | None:
    """Returns the tag in a table file's name. It is empty if any study's rows may be in the file.

    A file that semlake did not write gives None.
    """
    found = re.fullmatch(r"(?:([0-9a-f]{12})-)?[0-9a-f]{32}\.parquet", path.name)
    return found and (found[1] or "")


def stays_inside(name: str) -> bool:
    """Someone else's lake names files that are then written on this machine."""
    return not name.startswith("/") and ".." not in name.split("/")


def last_part(kind: str) -> str:
    return "strategy" if kind == ACTIVATIONS else "shard"


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def marker(self) -> Path:
        return self.root / "lake.json"

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    @property
    def lock(self) -> Path:
        return self.root / "tmp" / "publish.lease"

    @property
    def scratch(self) -> Path:
        return self.root / "tmp"

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def quarantine(self) -> Path:
        return self.root / "damaged"

    @property
    def studies(self) -> Path:
        return self.root / "studies"

    def study_file(self, study: str) -> Path:
        return self.studies / folder_name(study) / "study.json"

    def runs(self, study: str) -> Path:
        return self.study_file(study).with_name("runs")

    def checkpoints(self, study: str) -> Path:
        return self.scratch / "analysis" / folder_name(study)

    def paid_answers(self, study: str, series: Mapping[str, str] | None = None) -> Path:
        return self.scratch.joinpath("answers", folder_name(study), *_named(series or {}))

    def superseded(self, study: str) -> Path:
        return self.root / "superseded" / folder_name(study)

    def report(self, study: str) -> Path:
        return self.root / "reports" / folder_name(study)

    def kind(self, kind: str) -> Path:
        return self.root / kind if kind == ACTIVATIONS else self.root / "raw" / kind

    def shard(self, kind: str, key: Mapping[str, str]) -> Path:
        """Returns a shard's folder. The first parts of a key give the folder above its shards."""
        return self.kind(kind).joinpath(*_named(key))

    def table_file(self, table: str, owner: str | None, sha256: str) -> Path:
        """`owner` is None if any study's rows may be in the file."""
        return self.tables / table / f"{'' if owner is None else tag_of(owner) + '-'}{sha256[:32]}.parquet"

    def key_of(self, folder: Path) -> dict[str, str]:
        parts = (name.partition("=") for name in folder.relative_to(self.root).parts if "=" in name)
        return {part: unquote(value) for part, _, value in parts}

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _named(key: Mapping[str, str]) -> list[str]:
    return [f"{part}={folder_name(value)}" for part, value in key.items()]
