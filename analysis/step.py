"""What a step of the analysis declares, and what the loop asks of it.

A step gets only the settings and inputs that it declares. So its fingerprint cannot miss one, and it is
computed again exactly when one of them, or its code, changes.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar, overload

import pyarrow as pa

from semlake.analysis.facts import Facts
from semlake.analysis.layers import Layer, States
from semlake.analysis.scopes import Scope
from semlake.analysis.workspace import Workspace
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

Read = TypeVar("Read", bound="Input")
Points = Iterable[tuple[Document, Any]]
"""Each is the columns that name a curve over layers, and the curve's value at one layer."""
Curve = dict[Any, Any]


class Input:
    """Steps read it. It is made once, when the first of them asks for it."""

    Settings: ClassVar[Any] = Section
    """This is its part of the `[analysis]` table."""
    reads: ClassVar[tuple["type[Input] | str", ...]] = ()
    """It reads these other inputs, and these parts of the study.

    `trials` are the study's tables in SQL, `series` the rows of `paradigms`, and `states` its `States`. A kind of raw
    data gives its shards, `models.FIELD` that field by label, and any other name that setting or the `vocabulary`.
    """

    def __init__(self, work: Workspace) -> None:
        self.work, self.settings = work, self.own_settings(work.facts.settings)

    @classmethod
    def own_settings(cls, values: Document) -> Any:
        return cls.Settings.model_validate({name: values[name] for name in cls.Settings.model_fields if name in values})

    @classmethod
    def check(cls, settings: Any, facts: Facts) -> None:
        """Raises for settings that do not fit the study. It is called before any model runs."""

    @classmethod
    def peak_bytes(cls, settings: Any, facts: Facts) -> float:
        return 0

    @classmethod
    def outside_files(cls, settings: Any, work: Workspace) -> list[Path]:
        """Returns the files that it reads if they exist."""
        return []

    def start(self) -> None:
        """Does the work that needs no layer."""

    @overload
    def read(self, source: type[Read]) -> Read: ...
    @overload
    def read(self, source: str) -> Any: ...
    def read(self, source: Any) -> Any:
        if source not in self.reads:
            raise TypeError(f"{type(self).__name__} reads {source}, and does not declare it.")
        return self.work.read(source)

    def read_all(self) -> None:
        for source in self.reads:
            if not isinstance(source, str):
                self.read(source).read_all()


class Step(Input):
    """It fills some tables of results. If it reads `states`, it is handed one layer after another."""

    tables: ClassVar[Mapping[str, pa.Schema]]
    crosses_models: ClassVar[bool] = False
    """If it sets one model against another's layers, a date's part needs those of the undated models too."""

    def __init__(self, work: Workspace) -> None:
        super().__init__(work)
        self.rows: list[tuple[str, Document]] = []
        self.finished: dict[str, pa.Table] = {}
        self.failure: str | None = None

    @classmethod
    def scopes(cls, work: Workspace) -> list[Scope]:
        """Returns the parts of its results. Each has an instance and a fingerprint of its own."""
        return work.dates

    def covers(self, *values: Any) -> bool:
        """Says whether a row with these values belongs to this part, which for a date it does if it names its model."""
        scope = self.work.scope
        return not scope.key or any(isinstance(value, str) and value in scope.models for value in values)

    def wants(self, states: States) -> bool:
        """By default it takes the states of words, which share their rows with behaviour and the references."""
        return states.is_of_words

    def layers(self, states: States) -> Sequence[int]:
        return states.layers

    def prepare(self, states: States) -> Any:
        """Does work that needs much memory, before any layer of `states` is loaded."""

    def on_layer(self, layer: Layer) -> Points | None:
        """Adds the layer's rows, and may yield points of curves. Their values are JSON's types, arrays or estimates.

        Both are saved, so an interrupted analysis does not hand over this layer again.
        """

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        """Takes one curve's values by layer. `key` has the columns that name the states and the curve."""

    def end(self) -> None:
        """Does the work that needs every model's layers."""

    def add(self, table: str, **columns: Any) -> None:
        if unknown := columns.keys() - self.tables[table].names:
            raise KeyError(f"The table {table} has no column {min(unknown)}.")
        if self.covers(*columns.values()):
            self.rows.append((table, columns))

    def finish(self) -> None:
        """Makes its tables. The undated part keeps the empty ones too, which hold the columns."""
        self.end()
        for name, schema in self.tables.items():
            if (rows := [row for table, row in self.rows if table == name]) or not self.work.scope.key:
                self.finished[name] = pa.Table.from_pylist(rows, schema)
