"""A model's behaviour in one paradigm and wording, as similarities between cues."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from semlake.analysis.stats.counts import gram, svd_cosines
from semlake.analysis.stats.geometry import cosines
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.steps.workspace import Workspace

_OF_SERIES = "study = $study and model = $model and paradigm = $paradigm and condition = $condition"


class Series(NamedTuple):
    model: str
    paradigm: str
    condition: str


class Behavior:
    def __init__(self, work: Workspace, series: Series) -> None:
        self._work, self.series = work, series
        self._grams = {weighting: work.shelve(gram(self._matrix(weighting))) for weighting in ("ppmi", "counts")}
        everyone = np.ones(len(work.words), bool)
        self.ppmi, self.counts = (cosines(each(), everyone, keep=work.shelve) for each in self._grams.values())
        source = {"model": series.model, "source": series.paradigm, "condition": series.condition}
        work.leave_out(~self.counts.has, "no usable response", **source)
        work.leave_out(self.counts.has & ~self.ppmi.has, "no response above chance, so its PPMI is all 0", **source)

    def variants(self) -> Iterator[tuple[dict[str, Any], Similarity]]:
        sizes = sorted({size for size in self._work.settings.svd_dimensions if size < self.ppmi.has.sum()})
        for weighting, whole in {"counts": self.counts, "ppmi": self.ppmi}.items():
            yield {"weighting": weighting, "dimensions": None}, whole
            for size, reduced in zip(
                sizes, svd_cosines(self._grams[weighting](), sizes, self._work.shelve), strict=True
            ):
                yield {"weighting": weighting, "dimensions": size}, reduced

    def query(self, sql: str) -> dict[str, np.ndarray]:
        """`sql` has the slot {series}, for the condition that picks this behaviour's rows."""
        parameters = {"study": self._work.study, **self.series._asdict()}
        return self._work.tables.sql(sql.format(series=_OF_SERIES), parameters).fetchnumpy()

    def cells(self, table: str, columns: str, where: str) -> dict[str, np.ndarray]:
        """Rows of `table`, with the cue and the response as the numbers `row` and `col`."""
        return self.query(
            f"""
            with cells as not materialized (from {table} where {{series}} and {where}),
            numbered as (select response, row_number() over (order by response) - 1 as col from cells group by response)
            select words.position::int as row, col::int as col, {columns}
            from cells
            join numbered using (response)
            join (from vocabulary where study = $study) as words on words.word = cue
            """
        )

    def as_matrix(self, cells: dict[str, np.ndarray], values: np.ndarray, kept: Any = slice(None)) -> sparse.csr_array:
        shape = (len(self._work.words), int(cells["col"].max(initial=0)) + 1)
        return sparse.csr_array((values[kept], (cells["row"][kept], cells["col"][kept])), shape=shape)

    def _matrix(self, table: str) -> sparse.csr_array:
        column = "n" if table == "counts" else "ppmi"
        cells = self.cells(table, f"{column}::float as value", f"{column} > 0")
        return self.as_matrix(cells, cells["value"])


def find_series(work: Workspace) -> list[Series]:
    query = "select distinct model, paradigm, condition from usable_associations where study = ? order by all"
    return [Series(*row) for row in work.tables.sql(query, [work.study]).fetchall()]
