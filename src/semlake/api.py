"""The read-only view of a lake that notebooks use."""

import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from semlake.functions import Functions
from semlake.lake.catalog import Catalog
from semlake.lake.contents import Contents
from semlake.lake.sql import quoted
from semlake.lake.store import Store

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from semlake.lake.activations import Activations


def result_schemas() -> dict[str, pa.Schema]:
    """Importing the analysis takes a second, so it waits until these are needed."""
    from semlake.analysis.steps import result_schemas

    return result_schemas()


def open_catalog(store: Store, warn: Callable[[str], None]) -> Catalog:
    """Returns the tables as they are now, with the functions `state` and `similarity`."""
    Functions(store, warn).add_to((catalog := Catalog(store, result_schemas, warn)).connection)
    return catalog


class Lake:
    """Opens the lake at `path`, a folder or `s3://bucket/prefix`: by default `$SEMLAKE_LAKE`, else `./lake-data`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._store = Store(path).require()
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lake, (self._store.address,)

    def __repr__(self) -> str:
        return f"Lake({self._store.address!r})"

    def sql(
        self, query: str, parameters: object = None, *, tables: Mapping[str, Any] | None = None
    ) -> duckdb.DuckDBPyRelation:
        """Queries the tables as they are now. `parameters` fills the query's `?` or `$name` slots.

        `tables` lends the query your own DataFrames by name. Results can be joined with each other, as long as
        no tables were published between them. A table that is out of date for some study gives a warning.
        """
        with _warnings() as said:
            catalog = self._own_catalog(said)
            lent = {name: f"lent_{uuid.uuid4().hex}" for name in tables or ()}
            for name, own_name in lent.items():
                catalog.connection.register(own_name, (tables or {})[name])
            named = ", ".join(f"{quoted(name)} as (from {own_name})" for name, own_name in lent.items())
            return catalog.sql(f"with {named} from ({query.strip().rstrip(';')}\n)" if lent else query, parameters)

    def studies(self) -> "pd.DataFrame":
        return self.sql("from studies order by study").df()

    def connect(self) -> duckdb.DuckDBPyConnection:
        """Returns a connection of your own with every table as it is now, for Ibis, Polars or marimo."""
        with _warnings() as said:
            catalog = Catalog(self._store, result_schemas, said.append)
            Functions(self._store, _warn).add_to(catalog.connection)
            catalog.open_all()
            return catalog.connection

    def similarity(
        self,
        study: str,
        model: str,
        source: str,
        *,
        layer: int | None = None,
        condition: str = "default",
        strategy: str | None = None,
    ) -> "pd.DataFrame":
        """Returns the word-by-word matrix behind `rsa`: of a paradigm, of a strategy's `layer`, or of a reference.

        The `consensus` needs the `strategy` if the study has several. A word that the source lacks has a row and a
        column of NaN.
        """
        import pandas as pd

        from semlake.analysis.matrices import Matrices

        with _warnings() as said:
            matrices = Matrices(Contents.load(self._store, study), said.append)
            matrix = matrices.find(model, source, layer, condition, strategy)
            labels = pd.Index(matrix.labels, name="word" if matrix.is_of_words else "item")
            return pd.DataFrame(matrix.load()(slice(0, len(labels))), labels, labels)

    def activations(self, study: str, model: str, strategy: str) -> "Activations":
        from semlake.lake.activations import find_activations

        with _warnings() as said:
            return find_activations(Contents.load(self._store, study), model, strategy, said.append)

    def figure(
        self,
        study: str,
        name: str,
        *,
        models: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        width_mm: float = 85,
    ) -> "Figure":
        """Returns one of the report's figures, such as `rsa-by-layer`, drawn for a journal. Its `savefig` writes it.

        `models` keeps only some, and `labels` renames anything that the figure names.
        """
        from semlake.analysis.report.journal import journal_figure
        from semlake.analysis.report.rows import Source

        self._store.study(study)
        with _warnings() as said:
            return journal_figure(Source(self._own_catalog(said).sql, study), name, models, labels, width_mm)

    def _own_catalog(self, said: list[str]) -> Catalog:
        """A thread keeps its connection until the tables change, since only one connection's results can be joined."""
        own, manifest = self._local, self._store.storage.read(self._store.layout.manifest)
        if not hasattr(own, "catalog") or own.catalog.manifest != manifest:
            own.catalog, own.functions = Catalog(self._store, result_schemas, _warn), Functions(self._store, _warn)
            own.functions.add_to(own.catalog.connection)
        own.catalog.warn = said.append
        own.functions.look_again()
        return own.catalog


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Gives each message that is added to the list once, as a warning from the line that called the `Lake`."""
    yield (said := list[str]())
    for message in dict.fromkeys(said):
        warnings.warn(message, stacklevel=4)
