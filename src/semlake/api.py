"""The read-only view of a lake that notebooks use."""

import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from semlake.lake.catalog import Catalog
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.store import Store

if TYPE_CHECKING:
    from semlake.lake.activations import Activations


def open_catalog(store: Store, warn: Callable[[str], None]) -> Catalog:
    def result_schemas() -> dict[str, pa.Schema]:
        from semlake.analysis.steps import result_schemas

        return result_schemas()

    return Catalog(store, result_schemas, warn)


class Lake:
    """The lake at `path`: by default `$SEMLAKE_LAKE`, else `./lake-data`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._store = Store(path).require()

    def __repr__(self) -> str:
        return f"Lake({str(self._store.root)!r})"

    def sql(self, query: str, parameters: object = None) -> duckdb.DuckDBPyRelation:
        """Queries the tables as they are now. `parameters` fills the query's `?` or `$name` slots.

        A table that is out of date for some study gives a warning.
        """
        said: list[str] = []
        relation = open_catalog(self._store, said.append).sql(query, parameters)
        for message in dict.fromkeys(said):
            warnings.warn(message, stacklevel=2)
        return relation

    def activations(self, study: str, model: str, strategy: str) -> "Activations":
        from semlake.lake.activations import Activations

        self._store.study(study)
        found = self._store.shards(ACTIVATIONS, study=study, model=model, strategy=strategy)
        if not found:
            keys = [shard.key for shard in self._store.shards(ACTIVATIONS, study=study)]
            known = ", ".join(f"{key['model']} / {key['strategy']}" for key in keys) or "none"
            raise SemlakeError(f"{study} has no states of {model} / {strategy}. It has: {known}.")
        return Activations(found[0])
