"""The read-only view of a lake that notebooks use."""

import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from semlake.lake.catalog import Catalog
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.store import Store
from semlake.lake.upgrade import is_older

if TYPE_CHECKING:
    import pandas as pd

    from semlake.lake.activations import Activations


def open_catalog(store: Store, warn: Callable[[str], None]) -> Catalog:
    def result_schemas() -> dict[str, pa.Schema]:
        from semlake.analysis.steps import result_schemas

        return result_schemas()

    return Catalog(store, result_schemas, warn)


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
        the lake has not changed between them. A table that is out of date for some study gives a warning.
        """
        with self._catalog() as catalog:
            lent = {name: f"lent_{uuid.uuid4().hex}" for name in tables or ()}
            for name, own_name in lent.items():
                catalog.connection.register(own_name, (tables or {})[name])
            named = ", ".join(
                f'"{name.replace(chr(34), 2 * chr(34))}" as (from {own_name})' for name, own_name in lent.items()
            )
            return catalog.sql(f"with {named} from ({query.strip().rstrip(';')}\n)" if lent else query, parameters)

    def studies(self) -> "pd.DataFrame":
        return self.sql("from studies order by study").df()

    def connect(self) -> duckdb.DuckDBPyConnection:
        """Returns a connection of your own with every table as it is now, for Ibis, Polars or marimo."""
        with self._catalog(is_shared=False) as catalog:
            catalog.open(catalog.tables)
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

        The `consensus` also needs the `strategy`. A word that the source lacks has a row and a column of NaN.
        """
        from semlake.analysis.matrices import Series, similarity

        with self._catalog() as catalog:
            held = Contents.load(self._store, study)
            return similarity(held, Series(model, source, condition), layer, strategy, lambda: catalog.open(["ppmi"]))

    @contextmanager
    def _catalog(self, *, is_shared: bool = True) -> Iterator[Catalog]:
        """A thread keeps its connection until the lake changes, since only one connection's results can be joined."""
        said = vars(self._local).setdefault("said", [])
        catalog, earlier = open_catalog(self._store, said.append), getattr(self._local, "catalog", None)
        if is_shared:
            state = catalog.state
            self._local.catalog = catalog = earlier if earlier and self._local.state == state else catalog
            self._local.state = state
        said.clear()
        yield catalog
        for message in dict.fromkeys(said):
            warnings.warn(message, stacklevel=4)

    def activations(self, study: str, model: str, strategy: str) -> "Activations":
        from semlake.lake.activations import Activations

        self._store.study(study)
        found = self._store.shards(ACTIVATIONS, study=study, model=model, strategy=strategy)
        if not found:
            keys = [shard.key for shard in self._store.shards(ACTIVATIONS, study=study)]
            known = ", ".join(f"{key['model']} / {key['strategy']}" for key in keys) or "none"
            raise SemlakeError(f"{study} has no states of {model} / {strategy}. It has: {known}.")
        for _, shard, reason in Contents.load(self._store, study).withheld if is_older(found[0]) else ():
            if shard == found[0]:
                warnings.warn(
                    f"An earlier release made these states, and {reason}. `semlake run` mends that.", stacklevel=2
                )
        return Activations(found[0])
