"""Each model's behaviour in each paradigm and wording, as similarities between cues."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from semlake.analysis.facts import Facts
from semlake.analysis.stats.counts import gram
from semlake.analysis.stats.geometry import cosines
from semlake.analysis.stats.similarity import Rows, Similarity
from semlake.analysis.step import Input

_OF_SERIES = "study = $study and model = $model and paradigm = $paradigm and condition = $condition"
BYTES_PER_TRIAL = 200
"""While a series' responses are in memory."""


class Series(NamedTuple):
    model: str
    paradigm: str
    condition: str


class Behaviors(Input):
    reads = ("trials",)

    @classmethod
    def peak_bytes(cls, settings: Any, facts: Facts) -> float:
        return 2 * facts.matrix_bytes + BYTES_PER_TRIAL * facts.most_trials if facts.most_trials else 0

    def start(self) -> None:
        query = """select distinct model, paradigm, condition
            from usable_associations join paradigms using (study, model, paradigm, condition)
            where study = ? and has_counts order by all"""
        every = [Series(*row) for row in self.read("trials").sql(query, [self.work.name]).fetchall()]
        self.ppmi: dict[Series, Similarity] = {}
        self.counts: dict[Series, Similarity] = {}
        self.grams: dict[tuple[Series, str], Rows] = {}
        if every:
            with self.work.bar("Behaviour", len(every), "matrices") as advance:
                for series in every:
                    self._load(series)
                    advance(1)

    def of(self, model: str) -> dict[Series, Similarity]:
        return {series: each for series, each in self.ppmi.items() if series.model == model}

    def _weights(self, series: Series, table: str) -> sparse.csr_array:
        """[word, response] of `counts` or `ppmi`."""
        column = "n" if table == "counts" else "ppmi"
        cells = self.cells(series, table, f"{column}::float as value", f"{column} > 0")
        return self.of_sample(self.as_matrix(cells, cells["value"]))

    def query(self, series: Series, sql: str) -> dict[str, np.ndarray]:
        """`sql` has the slot {series}, for the condition that picks this behaviour's rows."""
        parameters = {"study": self.work.name, **series._asdict()}
        return self.read("trials").sql(sql.format(series=_OF_SERIES), parameters).fetchnumpy()

    def cells(self, series: Series, table: str, columns: str, where: str) -> dict[str, np.ndarray]:
        """Rows of `table`, with the cue and the response as the numbers `row` and `col`."""
        return self.query(
            series,
            f"""
            with cells as not materialized (from {table} where {{series}} and {where}),
            numbered as (select response, row_number() over (order by response) - 1 as col from cells group by response)
            select words.position::int as row, col::int as col, {columns}
            from cells
            join numbered using (response)
            join (from vocabulary where study = $study) as words on words.word = cue
            """,
        )

    def as_matrix(self, cells: dict[str, np.ndarray], values: np.ndarray, kept: Any = slice(None)) -> sparse.csr_array:
        """With a row for each word of the vocabulary, as PPMI needs."""
        shape = (len(self.work.is_sampled), int(cells["col"].max(initial=0)) + 1)
        return sparse.csr_array((values[kept], (cells["row"][kept], cells["col"][kept])), shape=shape)

    def of_sample(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return matrix if self.work.is_sampled.all() else matrix[self.work.is_sampled]

    def _cosines(self, series: Series, table: str) -> Similarity:
        product = gram(self._weights(series, table))
        self.grams[series, table] = self.work.shelve(product.__getitem__, product.shape)
        return cosines(product, np.ones(len(product), bool), keep=self.work.shelve)

    def _load(self, series: Series) -> None:
        ppmi, counts = (self._cosines(series, table) for table in ("ppmi", "counts"))
        self.ppmi[series], self.counts[series] = ppmi, counts
        source = {"model": series.model, "source": series.paradigm, "condition": series.condition}
        self.leave_out(~counts.has, "no usable response", **source)
        self.leave_out(counts.has & ~ppmi.has, "no response above chance, so its PPMI is all 0", **source)
