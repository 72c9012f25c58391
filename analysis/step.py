"""What a step of the analysis declares, and what the loop asks of it.

A step gets only the settings and inputs that it declares. So its fingerprint cannot miss one, and it is
computed again exactly when one of them, or its code, changes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

import numpy as np
import pyarrow as pa

from semlake.analysis.facts import Facts
from semlake.analysis.layers import States
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

if TYPE_CHECKING:
    from semlake.analysis.workspace import Workspace

Read = TypeVar("Read", bound="Input")


class Input:
    """Something that steps read. It is made once, when the first of them asks for it."""

    Settings: ClassVar[Any] = Section
    """Its part of the `[analysis]` table."""
    reads: ClassVar[tuple["type[Input] | str", ...]] = ()
    """Other inputs, and parts of the study by their names in `Workspace.source`."""

    def __init__(self, work: "Workspace") -> None:
        self.work, self.settings = work, self.own_settings(work.facts.settings)
        self.left_out: list[Document] = []
        self.start()

    @classmethod
    def own_settings(cls, values: Document) -> Any:
        return cls.Settings.model_validate({name: values[name] for name in cls.Settings.model_fields if name in values})

    @classmethod
    def check(cls, settings: Any, facts: Facts) -> None:
        """Raises for settings that do not fit the study."""

    @classmethod
    def peak_bytes(cls, settings: Any, facts: Facts) -> float:
        return 0

    @classmethod
    def outside_files(cls, settings: Any, work: "Workspace") -> list:
        """The paths that it reads if they exist."""
        return []

    def start(self) -> None:
        """Its work that needs no layer."""

    @overload
    def read(self, source: type[Read]) -> Read: ...
    @overload
    def read(self, source: str) -> Any: ...
    def read(self, source: Any) -> Any:
        if source not in self.reads:
            raise TypeError(f"{type(self).__name__} reads {source}, and does not declare it.")
        return self.work.read(source)

    def leave_out(self, is_missing: np.ndarray, reason: str, **source: str | None) -> None:
        self.left_out += [
            {"word": self.work.words[place], "reason": reason, **source} for place in np.flatnonzero(is_missing)
        ]


class Step(Input):
    """It takes each layer of the states that it reads, which are `word states` or `text states`."""

    tables: ClassVar[Mapping[str, pa.Schema]]

    def __init__(self, work: "Workspace") -> None:
        self.rows: list[tuple[str, Document]] = []
        super().__init__(work)

    def wants(self, states: States) -> bool:
        return states.kind in self.reads

    def layers(self, states: States) -> Sequence[int]:
        return states.layers

    def prepare(self, states: States) -> None:
        """Slow work before the layers of `states`. It is skipped if they were all saved."""

    def on_layer(self, layer: Any) -> Any:
        """Adds the layer's rows. What it returns is saved with them, and given to `after_layers`.

        That may be JSON's types, arrays and estimates. A layer that was saved is not seen again.
        """

    def after_layers(self, states: States, by_layer: dict[int, Any]) -> None:
        """Ends one model's layers under one strategy."""

    def end(self) -> None:
        """After every model."""

    def add(self, table: str, **columns: Any) -> None:
        if unknown := columns.keys() - self.tables[table].names:
            raise KeyError(f"The table {table} has no column {min(unknown)}.")
        self.rows.append((table, columns))
