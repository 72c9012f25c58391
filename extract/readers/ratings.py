"""Human ratings of word pairs."""

from pathlib import Path

import pyarrow as pa

from semlake.extract.readers.cells import number_column, word_column
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.schemas.raw import RATINGS

LAYOUT = Layout(
    ("word1", "word2", "rating"),
    aliases={
        "word1": ("w1", "word_a"),
        "word2": ("w2", "word_b"),
        "rating": ("simlex999", "human (mean)", "similarity", "relatedness", "score", "sim", "mean"),
    },
)


def read_ratings(path: str | Path) -> pa.Table:
    """Every row of the file. A pair that was rated twice stays twice, as in the published sets."""
    sheet = read_sheet(path, [LAYOUT])
    columns = [word_column(sheet, "word1"), word_column(sheet, "word2"), number_column(sheet, "rating")]
    return pa.table(columns, schema=RATINGS)
