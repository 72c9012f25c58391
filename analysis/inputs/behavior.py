"""Each model's behaviour in each paradigm and wording, as similarities between cues."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from semlake.analysis.facts import Facts
from semlake.analysis.layers import Memo
from semlake.analysis.stats.counts import gram, ppmi, row_cosines
from semlake.analysis.stats.geometry import cosines
from semlake.analysis.stats.similarity import Rows, Similarity
from semlake.analysis.step import Input
from semlake.analysis.workspace import Workspace
from semlake.lake.sealed import Document
from semlake.lake.sql import Snapshot

OF_SERIES = "model = $model and paradigm = $paradigm and condition = $condition"
BYTES_PER_TRIAL = 200
"""A trial takes this much while its series' responses are in memory."""


class Series(NamedTuple):
    model: str
    paradigm: str
    condition: str

    @classmethod
    def of(cls, row: Document) -> "Series":
        return cls(row["model"], row["paradigm"], row["condition"])

    def as_choices(self) -> Document:
        """Returns the columns that name it beside the layer of any model."""
        return {"subject": self.model, "paradigm": self.paradigm, "condition": self.condition}


class Behavior(Memo):
    def __init__(self, work: Workspace, tables: Snapshot, series: Series) -> None:
        super().__init__()
        self.work, self._tables, self.series, self.key = work, tables, series, series._asdict()
        self.as_reference = {"reference": series.paradigm, "condition": series.condition}
        self.grams: dict[str, Rows] = {}
        self.ppmi, self.counts = self._cosines("ppmi", "ppmi"), self._cosines("counts", "n")

    @cached_property
    def strict_ppmi(self) -> Similarity:
        """This is what `ppmi` would be if the study counted the strict reading."""
        if not self.query(f"select n from counts where {OF_SERIES} and n != n_strict limit 1")["n"].size:
            return self.ppmi
        cells = self.cells("counts", "n_strict::float as value", "n_strict > 0")
        return row_cosines(self.of_sample(ppmi(self.as_matrix(cells, cells["value"]))), self.work.shelve)

    def query(self, sql: str, **values: Any) -> dict[str, np.ndarray]:
        """`sql` picks this behaviour's rows with `OF_SERIES`."""
        return self._tables.sql(sql, self.key | values).fetchnumpy()

    def cells(self, table: str, columns: str, where: str) -> dict[str, np.ndarray]:
        """Returns rows of `table`, with the cue and the response as the numbers `row` and `col`."""
        return self.query(
            f"""
            with cells as not materialized (from {table} where {OF_SERIES} and {where}),
            numbered as (select response, row_number() over (order by response) - 1 as col from cells group by response)
            select (place - 1)::int as row, col::int as col, {columns}
            from cells join numbered using (response)
            join unnest($words) with ordinality as words(cue, place) using (cue)
            """,
            words=self.work.facts.words,
        )

    def as_matrix(self, cells: dict[str, np.ndarray], values: np.ndarray, kept: Any = slice(None)) -> sparse.csr_array:
        """It has a row for each word of the vocabulary, as PPMI needs."""
        shape = (len(self.work.facts.words), int(cells["col"].max(initial=0)) + 1)
        return sparse.csr_array((values[kept], (cells["row"][kept], cells["col"][kept])), shape=shape)

    def of_sample(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return matrix if (is_sampled := self.work.facts.is_sampled).all() else matrix[is_sampled]

    def _cosines(self, table: str, column: str) -> Similarity:
        cells = self.cells(table, f"{column}::float as value", f"{column} > 0")
        product = gram(self.of_sample(self.as_matrix(cells, cells["value"])))
        self.grams[table] = self.work.shelve(product.__getitem__, product.shape)
        return cosines(product, np.ones(len(product), bool), keep=self.work.shelve)


class Behaviors(Input):
    reads = ("trials", "series")

    @classmethod
    def peak_bytes(cls, settings: Any, facts: Facts) -> float:
        return facts.most_trials and 2 * facts.matrix_bytes + BYTES_PER_TRIAL * facts.most_trials

    def start(self) -> None:
        work, tables = self.work, self.read("trials")
        answered = {*tables.sql("select model, paradigm, condition from usable_associations").fetchall()}
        every = sorted(
            Series.of(row) for row in self.read("series") if row["has_counts"] and Series.of(row) in answered
        )
        if new := [series for series in every if series not in work.remembered]:
            with work.bar("Behaviour", len(new), "matrices") as advance:
                for series in new:
                    work.remember(series, partial(Behavior, work, tables, series))
                    advance(1)
        self.every: dict[Series, Behavior] = {series: work.remembered[series] for series in every}

    def of(self, model: str) -> list[Behavior]:
        return [each for series, each in self.every.items() if series.model == model]
