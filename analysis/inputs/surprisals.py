"""How surprising each model found the texts, their words and their regions."""

import pyarrow as pa

from semlake.analysis.step import Input
from semlake.lake import surprisals
from semlake.lake.shards import Shard


class Surprisals(Input):
    """Its tables have the columns of those in SQL. A text has no rows until its shard is in the lake."""

    reads = ("surprisals", "boundary")

    @property
    def models(self) -> list[str]:
        return sorted({shard.key["model"] for shard in self.read("surprisals")})

    @property
    def counts_word_end(self) -> bool:
        return bool(self.read("boundary"))

    def texts(self, model: str) -> pa.Table:
        """`target_value` is `target` or `target_plain`, as `boundary` says."""
        table = surprisals.by_text(self._shards(model))
        return table.append_column("target_value", table["target" if self.counts_word_end else "target_plain"])

    def words(self, model: str) -> pa.Table:
        """`value` is `surprisal` or `plain`, as `boundary` says."""
        return self._with_value(surprisals.by_word(self._shards(model)))

    def regions(self, model: str) -> pa.Table:
        """`value` is `surprisal` or `plain`, as `boundary` says."""
        return self._with_value(surprisals.by_region(self._shards(model)))

    def _with_value(self, table: pa.Table) -> pa.Table:
        return table.append_column("value", table["surprisal" if self.counts_word_end else "plain"])

    def _shards(self, model: str) -> list[Shard]:
        return [shard for shard in self.read("surprisals") if shard.key["model"] == model]
