"""Reads a lake that other commands may be changing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import TypeVar

from semlake.functions import Functions
from semlake.lake.catalog import Catalog
from semlake.lake.errors import SemlakeError
from semlake.lake.export import csv_chunks
from semlake.lake.manifest import published_parts
from semlake.lake.sql import literal
from semlake.lake.store import Store

Result = TypeVar("Result")
MEMORY_LIMIT = "600MB"
"""It bounds DuckDB alone. The states that `similarity` keeps come on top."""
LARGE_TABLES = ("counts", "ppmi", "trials", "attempts", "responses")


class Tables:
    """These are the tables of one moment. A page reads no results of the analysis that the lake does not have."""

    def __init__(self, address: str, spill_folder: str) -> None:
        self.store, self.notices = Store(address).require(), list[str]()
        self.catalog = Catalog(self.store, dict, self.notices.append)
        self.functions = Functions(self.store, self.notices.append)
        self.functions.add_to(self.catalog.connection)
        # By default DuckDB spills into the working folder, which may be the lake.
        self.catalog.connection.execute(
            f"set memory_limit = {literal(MEMORY_LIMIT)}; set temp_directory = {literal(spill_folder)}"
        )

    def are_current(self) -> bool:
        manifest = self.store.storage.read(self.store.layout.manifest)
        return manifest == self.catalog.manifest and not self.store.removals.changed()


class Reader:
    """Pages take turns, so that the memory of only one is in use."""

    def __init__(self, store: Store) -> None:
        self.address, self._lock = store.address, threading.Lock()
        self._spill = TemporaryDirectory(prefix="semlake-")
        self._tables = Tables(self.address, self._spill.name)

    def read(self, work: Callable[[Tables], Result], *, is_part: bool = False) -> Result:
        """All of the work sees the same tables. If it fails because they changed, it begins again.

        A part of a page takes the studies' own files as that page found them.
        """
        with self._lock:
            while True:
                if not self._tables.are_current():
                    self._tables = Tables(self.address, self._spill.name)
                self._tables.notices.clear()
                if not is_part:
                    self._tables.catalog.look_again()
                    self._tables.functions.look_again()
                try:
                    return work(self._tables)
                except Exception:
                    if self._tables.are_current():
                        raise

    def as_csv(self, query: str) -> Iterator[str]:
        """A download has a connection of its own, so that the pages need not wait for it."""
        with TemporaryDirectory(prefix="semlake-") as spill:
            yield from csv_chunks(Tables(self.address, spill).catalog.sql(query))

    def check_large_files(self) -> None:
        """Each file is checked once, before it is first read. In a folder, that need not wait for a page."""
        store = Store(self.address)
        parts = published_parts(store).values() if store.storage.is_folder else ()
        for file in (part["files"][table] for table in LARGE_TABLES for part in parts if table in part["files"]):
            with suppress(SemlakeError):  # the page that reads it will say so
                store.storage.checked(store.root / file["path"], file["sha256"])
