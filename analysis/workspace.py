"""What the steps of one analysis share: the study as their scope sees it, and the inputs made so far."""

import copy
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any

from semlake.analysis.checkpoints import Checkpoints
from semlake.analysis.facts import Facts
from semlake.analysis.layers import Memo, States, Subject
from semlake.analysis.scopes import Scope, by_date
from semlake.analysis.shelf import shelve
from semlake.lake.contents import Contents
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.manifest import Key
from semlake.lake.memory import machine_memory
from semlake.lake.schemas.raw import RAW
from semlake.lake.sealed import digest, remembered_checksum
from semlake.lake.sql import Snapshot
from semlake.lake.status import code_digest

MERGED = ("ratings", "norms", "properties")
Bar = Callable[[str, int, str], AbstractContextManager[Callable[[float], None]]]


class Workspace(Memo):
    """It sees all of the study's models, until `within` narrows it."""

    def __init__(
        self, study: Contents, facts: Facts, spare_matrices: int, scratch: Path, bar: Bar, say: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._study, self.facts, self.words, self.spare_matrices = study, facts, facts.sample, spare_matrices
        self._scratch, self.shelve, self.bar, self.say = scratch, partial(shelve, scratch), bar, cache(say)
        self.tables = Snapshot.of_study(
            study.store, study.name, memory_limit="1GB", temp_directory=str(scratch / "spill")
        )
        self.checkpoints = Checkpoints(study.store.layout.checkpoints(study.name))
        self.scope, self.dates = Scope((), frozenset(study.models)), by_date(study.models)
        subjects = {model: Subject(model) for model in study.models}
        self.states = [
            States(
                shard, subjects[shard.key["model"]], None if study.is_of_texts(shard) else self.words, facts.standardize
            )
            for shard in study.shards[ACTIVATIONS]
        ]
        self._words_digest, self._fingerprints = digest([facts.words, facts.n_words]), dict[Any, str]()

    @property
    def cached_matrices(self) -> int:
        """So many more matrices can wait on the shelf and still be read from the system's cache, not from the disk."""
        room = min(machine_memory() / 3, shutil.disk_usage(self._scratch).free / 4)
        return int(room // max(1, self.facts.matrix_bytes))

    def within(self, scope: Scope) -> "Workspace":
        view = copy.copy(self)
        view.scope, view._fingerprints = scope, self.remember(scope, dict)
        return view

    def sees(self, model: str | None) -> bool:
        return model is None or model in self.scope.models or model in self.scope.beside

    def read(self, source: Any) -> Any:
        """An input is made once for all the scopes in which it has the same fingerprint."""
        return self.remember(self.fingerprint(source), partial(self._make, source))

    def fingerprint(self, source: Any) -> str:
        if source not in self._fingerprints:
            if isinstance(source, str):
                known_by = [source, self._source(source)[1]]
            else:
                settings = source.own_settings(self.facts.settings)
                files = [remembered_checksum(path) for path in source.outside_files(settings, self) if path.is_file()]
                code = code_digest(source.__module__, "semlake.analysis.loop")
                known_by = [source.__name__, code, settings.model_dump(mode="json"), files, self._words_digest]
                known_by += map(self.fingerprint, source.reads)
            self._fingerprints[source] = digest(known_by)
        return self._fingerprints[source]

    def _make(self, source: Any) -> Any:
        if source in MERGED:
            return self._study.references(source)
        if isinstance(source, str):
            value = self._source(source)[0]
            return self.tables.only(value) if source == "trials" else value
        (made := source(self)).start()
        return made

    def _source(self, name: str) -> tuple[Any, Any]:
        """Returns what the scope sees of one part of the study, and what that is known by."""
        study = self._study
        if name == "trials":
            parts = {key: part for key, part in self.tables.parts.items() if self._sees_part(key)}
            return parts, [part["fingerprint"] for key, part in parts.items() if key[0] == "trials"]
        if name == "states":
            states = [each for each in self.states if self.sees(each.model)]
            return states, [(each.shard.fingerprint, each.is_of_words, self.facts.standardize) for each in states]
        if name in RAW:
            shards = [shard for shard in study.shards[name] if self.sees(shard.key.get("model"))]
            spelling = [study.description.keep_case, self._words_digest] if shards and name in MERGED else []
            return shards, [*(shard.fingerprint for shard in shards), *spelling]
        if name == "series":
            value: Any = [row for row in study.series if self.sees(row["model"])]
        elif name.startswith("models."):
            known = ((label, getattr(model, name.removeprefix("models."))) for label, model in study.models.items())
            value = {label: each for label, each in known if each and self.sees(label)}
        else:
            value = study.vocabulary if name == "vocabulary" else getattr(study.description, name)
        return value, value

    def _sees_part(self, key: Key) -> bool:
        is_own = key[1:2] == (self._study.name,)
        return key == ("columns",) or (is_own and (self.sees(key[2]) if key[0] == "trials" else key[0] == "design"))
