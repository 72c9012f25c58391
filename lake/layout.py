"""Where everything lies in a lake."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from semlake.lake.errors import SemlakeError

FORMAT = 3
ACTIVATIONS = "activations"
RECORD = "record.json"
MAX_NAME_BYTES = 200


def is_name(name: str) -> bool:
    return bool(name.strip()) and len(quote(name, safe="")) <= MAX_NAME_BYTES


def folder_name(name: str) -> str:
    """Returns any name as one harmless path component."""
    encoded = quote(name, safe="")
    if not is_name(name):
        raise SemlakeError(f"The name {name!r} is empty or too long. Choose a short one.")
    return "%2E" + encoded[1:] if encoded.startswith(".") else encoded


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

    def paid_answers(self, study: str) -> Path:
        return self.scratch / "answers" / folder_name(study)

    def superseded(self, study: str) -> Path:
        return self.root / "superseded" / folder_name(study)

    def report(self, study: str) -> Path:
        return self.root / "reports" / folder_name(study)

    def kind(self, kind: str) -> Path:
        return self.root / kind if kind == ACTIVATIONS else self.root / "raw" / kind

    def shard(self, kind: str, key: Mapping[str, str]) -> Path:
        """Returns a shard's folder. The first parts of a key give the folder above its shards."""
        return self.kind(kind).joinpath(*(f"{part}={folder_name(value)}" for part, value in key.items()))

    def key_of(self, folder: Path) -> dict[str, str]:
        parts = (name.partition("=") for name in folder.relative_to(self.root).parts if "=" in name)
        return {part: unquote(value) for part, _, value in parts}

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
