"""What a page is made from: the state in its address, and queries that it shows beside their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from string import Template
from typing import Any
from urllib.parse import urlencode

from semlake.analysis.report.rows import Row, Source
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import is_name
from semlake.lake.sql import near
from semlake.viewer.reader import Tables

ROWS_A_PAGE = 50


class Nothing(SemlakeError):
    """The page has nothing to show. The message says why, and what to run."""


class Download(Exception):
    """The address asks for this query's rows as CSV, in place of the page."""

    def __init__(self, name: str, query: str) -> None:
        self.name, self.query = name, query


@dataclass
class Block:
    name: str
    query: str
    """It can be run as it stands, and gives all the rows."""
    rows: list[Row] = field(default_factory=list)


class Page:
    def __init__(self, tables: Tables, path: str, state: Mapping[str, str]) -> None:
        self.tables, self.path = tables, path
        self.state = {name: value for name, value in state.items() if value}
        self.shown: dict[str, Any] = {}
        """The template gets these, even if the page ends early with `Nothing`."""
        self.download = self.state.pop("csv", None)

    def __getitem__(self, name: str) -> str:
        return self.state.get(name, "")

    @cached_property
    def study(self) -> str:
        if not is_name(self["study"]) or self.tables.store.find_study(self["study"]) is None:
            name, known = self.state.pop("study", ""), self.tables.store.study_names()
            hint = near(name, known) or " Its studies are under Studies."
            raise Nothing(f"The lake has no study “{name}”. It may have been removed.{hint}")
        return self["study"]

    def number(self, name: str, default: int = 0) -> int:
        if not self[name]:
            return default
        if not (self[name].isdecimal() and len(self[name]) < 10):
            raise Nothing(f"In the address, {name} must be a whole number, and not “{self[name]}”.")
        return int(self[name])

    def choose(self, name: str, options: Sequence[str], default: str | None = None, noun: str = "") -> str:
        """Returns the option that the address names, or else the default, which links then carry on."""
        self.shown.setdefault("options", {})[name] = options
        if self[name] and self[name] not in options:
            raise Nothing(f"There is no {noun or name} “{self[name]}” here. Choose one of: {', '.join(options)}.")
        if chosen := self[name] or (options[0] if default is None else default):
            self.state[name] = chosen
        return chosen

    def drop_unless_in(self, name: str, options: Sequence[str], holder: str) -> None:
        """A form also sends a choice that no longer fits another. A download could not say that it was dropped."""
        if self[name] and self[name] not in options and not self.download:
            self.tables.notices.append(f"{holder} has no {name} “{self.state.pop(name)}”, so that choice was dropped.")

    def has(self, table: str) -> bool:
        return table in self.tables.catalog.tables

    def spell_out(self, query: str, **values: Any) -> str:
        slots = {name: self[name] for name in Template(query).get_identifiers()}
        return Source(self.tables.catalog.sql, self["study"]).spell_out(query, **slots | values)

    def rows(self, query: str) -> list[Row]:
        return self.tables.catalog.sql_as_last_seen(query).to_arrow_table().to_pylist()

    def look_up(self, query: str, **values: Any) -> list[Row]:
        """Returns rows that only fill a form. The state of the address fills the query's slots."""
        return self.rows(self.spell_out(query, **values))

    def block(self, name: str, query: str, *, is_paged: bool = False, is_read: bool = True, **values: Any) -> Block:
        """Shows a query with its rows, which can also be downloaded."""
        block = self.shown[name] = Block(name, self.spell_out(query, **values))
        if name == self.download:
            raise Download(name, block.query)
        if is_paged:
            block.rows = self.rows(f"from ({block.query}) limit {ROWS_A_PAGE} offset {self.number('skip')}")
            if not block.rows and self.number("skip"):
                raise Nothing("The list ends before this page. Press Show to go to its start.")
        elif is_read:
            block.rows = self.rows(block.query)
        return block

    def link(self, path: str | None = None, **state: object) -> str:
        """Returns an address. That of another page keeps only the study, and this page's keeps all its state."""
        kept = self.state if path is None else {"study": self["study"]}
        values = {name: value for name, value in (kept | state).items() if value not in (None, "")}
        return f"{self.path if path is None else path}?{urlencode(values)}"
