"""The tables of surprisal by text, word and region, put together from their shards."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.lake.schemas.raw import REGION_SURPRISALS, SURPRISALS, WORD_SURPRISALS
from semlake.lake.shards import Shard

_OF_ITEM = ["study", "model", "item"]


def by_text(shards: Iterable[Shard]) -> pa.Table:
    return _joined(_columns(shards, SURPRISALS.names), SURPRISALS)


def by_word(shards: Iterable[Shard]) -> pa.Table:
    return _joined(_spans(shards, "words"), WORD_SURPRISALS)


def by_region(shards: Iterable[Shard]) -> pa.Table:
    return _joined(_spans(shards, "regions"), REGION_SURPRISALS)


def _columns(shards: Iterable[Shard], names: list[str]) -> Iterator[pa.Table]:
    """A column that a shard lacks is left out."""
    return (pq.ParquetFile(shard.checked()).read(names) for shard in shards)


def _spans(shards: Iterable[Shard], column: str) -> Iterator[pa.Table]:
    for texts in _columns(shards, [*_OF_ITEM, column]):
        if column in texts.column_names:
            lists = texts[column].combine_chunks()
            rows, spans = np.asarray(pc.list_parent_indices(lists)), pa.Table.from_struct_array(lists.flatten())
            places = {"position": np.arange(len(rows)) - np.searchsorted(rows, rows) + 1}
            own = {name: spans[name] for name in spans.column_names}
            yield pa.table({name: texts[name].take(rows) for name in _OF_ITEM} | places | own)


def _joined(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    whole = pa.concat_tables([schema.empty_table(), *tables], promote_options="default")
    return whole.select(schema.names).cast(schema)
