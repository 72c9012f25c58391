"""What a default export leaves out: participants' ids, their other columns, and the folders of the user's machine."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake import imports
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.observations import about_people
from semlake.lake.runs import read_runs
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

FILE_SETTINGS = ("file", "files", "design", "test_words", "wordnet", "dbt_project")
COLUMNS_WITH_PATHS = {"models": ("id", "adapter"), "runs": ("study_file",), "studies": ("reason",)}
_ROOTED = re.compile(r"(?:~[^/\s]*|\.\.?|/[^/\n]+)/[^\n]*")
_FOLDERS = re.compile(r"(?<![\w:/.~-])(?:~[\w.-]*|\.\.?)?/(?:[^\s/\"']+/)+")
_PERSONAL = re.compile(r"participant|prolific|worker_?id|e-?mail|ip_?address", re.IGNORECASE)
_COUNTERS = re.compile(r"(?:[\w.]+=)?\d{1,4}(?:,[\w.]+=\d{0,4})*")


@dataclass(frozen=True)
class Anonymity:
    pseudonyms: Mapping[str, str]
    """They sort as the ids do, since that order decides which half of the data a participant is in."""
    trial_ids: Mapping[str, str]
    """It is empty if the participants' trial ids are all small numbers."""
    personal_properties: Mapping[str, Collection[str]]
    """These columns of each reference describe the participants, and not the words."""
    paths: tuple[str, ...]
    """These are the paths that the study names, the longest first."""

    @classmethod
    def of(cls, study: Contents) -> "Anonymity":
        columns = (name for shard in study.stored["items"] for name in dict(shard.read()["labels"][0].as_py()))
        for name in filter(_PERSONAL.search, columns):
            raise SemlakeError(
                f"The study's texts have the column {name!r}. It may identify people, and an export cannot replace it, "
                "because results can depend on it. If it is safe to share, give --identified."
            )
        ids = sorted(participants(study))
        names = {name for shard in study.every_stored() for part, name in shard.key.items() if part != "shard"}
        for name in (name for name in sorted(names) if imports.names_one_of(name, ids)):
            raise SemlakeError(
                f"The name {name!r} has a participant's id in it, and an export cannot replace a name. Remove that "
                "data and import it under another name, or give --identified."
            )
        pseudonyms = {each: f"anon{number:0{len(str(len(ids)))}}" for number, each in enumerate(ids, start=1)}
        properties = defaultdict(list)
        for shard in study.stored["properties"]:
            properties[shard.key["reference"]].append(imports.rows_of("properties", shard))
        personal = {name: sorted(about_people(pa.concat_tables(tables))) for name, tables in properties.items()}
        paths = sorted(_paths_named(study), key=lambda path: (-len(path), path))
        return cls(pseudonyms, _trial_numbers(study), personal, tuple(paths))

    def document(self, value: Any) -> Any:
        """Returns JSON's values with the study's paths cut to their last names."""
        if isinstance(value, dict):
            return {name: self.document(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self.document, value))
        for path in self.paths if isinstance(value, str) else ():
            value = value.replace(path, PurePath(path).name)
        return value

    def prose(self, text: str | None) -> str | None:
        """A comment or an error can name any folder, so all that look like one go."""
        return text and _FOLDERS.sub("", self.document(text))

    def description(self, described: Document) -> Document:
        file = described.get("file")
        # The name of an import's shard has a short digest of its participant's id.
        described = described | {"lost": [each | {"shard": f"lost-{n}"} for n, each in enumerate(described["lost"])]}
        return self.document(described) | ({"file": file | {"text": self.prose(file["text"])}} if file else {})

    def raw_rows(self, kind: str, shard: Shard, rows: pa.Table) -> pa.Table:
        """Only the shards have participants' own trial ids, and such numbers as their ages."""
        if kind == "properties":
            personal = pa.array(self.personal_properties[shard.key["reference"]], pa.string())
            rows = rows.filter(~pc.field("property").isin(personal))
        if self.trial_ids:
            pairs = zip(rows["participant"].to_pylist(), rows["trial_id"].to_pylist(), strict=True)
            ids = [self.trial_ids.get(trial) if person else trial for person, trial in pairs]
            rows = _with_column(rows, "trial_id", pa.array(ids, pa.string()))
        return self.rows(kind, rows)

    def changes(self, table: str, columns: Collection[str]) -> bool:
        return table in COLUMNS_WITH_PATHS or (bool(self.pseudonyms) and "participant" in columns)

    def rows(self, table: str, rows: pa.Table) -> pa.Table:
        for name in set(COLUMNS_WITH_PATHS.get(table, ())) & set(rows.column_names):
            rows = _with_column(rows, name, pa.array(map(self.prose, rows[name].to_pylist()), pa.string()))
        if "participant" not in rows.column_names or table == "items":
            return rows
        if "details" in rows.column_names:
            no_details = pa.scalar(None, rows["details"].type)
            rows = _with_column(rows, "details", pc.if_else(rows["participant"].is_null(), rows["details"], no_details))
        ids, pseudonyms = (pa.array(each, pa.string()) for each in (self.pseudonyms, self.pseudonyms.values()))
        return _with_column(rows, "participant", pseudonyms.take(pc.index_in(rows["participant"], ids)))


def participants(study: Contents) -> set[str]:
    return {each for shard in study.every_stored(*imports.KINDS) for each in imports.participants(shard)}


def _trial_numbers(study: Contents) -> dict[str, str]:
    """A trial's id may be a time, or have the participant's id in it. Its number keeps its place and its columns."""
    tables = (
        imports.rows_of(kind, shard)
        for kind in imports.KINDS
        for shard in study.stored[kind]
        if imports.participants(shard)
    )
    ids = {
        each for rows in tables for each in rows["trial_id"].filter(rows["participant"].is_valid()).to_pylist() if each
    }
    if all(map(_COUNTERS.fullmatch, ids)):
        return {}
    width, in_order = len(str(len(ids))), sorted(ids, key=lambda each: (len(each), each))
    return {
        each: ",".join(f"{name}={number:0{width}}" for name in re.findall(r"(?:^|,)(\w+)=", each) or ["trial_id"])
        for number, each in enumerate(in_order)
    }


def _with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), rows.field(name), values)


def _paths_named(study: Contents) -> set[str]:
    described = study.description.document()
    recorded = [described.get(name) for name in ("vocabulary_source", "models", "revisions", "analysis", "identity")]
    texts = {run.get("study_file") for run in read_runs(study.store, study.name)}
    texts.add((study.description.file or {}).get("text"))
    values = list(_settings([recorded, [tomllib.loads(text) for text in texts if text]]))
    rooted = {value for _, value in values if _ROOTED.fullmatch(value)}
    # A model's folder may be written like an id of the hub, but it is recorded in full.
    return rooted | {
        value
        for name, value in values
        if "/" in value and (name in FILE_SETTINGS or any(path.endswith("/" + value.rstrip("/")) for path in rooted))
    }


def _settings(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yields each text in nested tables and lists, with the name of its setting."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for inner_name, inner in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from _settings(inner, inner_name)
