"""Human ratings of word pairs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import number_column, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import DETAILS, PARTICIPANT, of_people
from semlake.extract.readers.sets import WORD_ALIASES
from semlake.extract.readers.sheet import Sheet, with_rows_read
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import RATINGS

LAYOUT = Layout(
    ("word1", "word2", "rating"),
    ("participant",),
    {
        **WORD_ALIASES,
        **PARTICIPANT,
        "rating": ("simlex999", "human (mean)", "similarity", "relatedness", "score", "sim", "mean"),
    },
)
RESPONSES = Layout(("word1", "word2", "participant", "response"), aliases=LAYOUT.aliases)
WIDE = Layout(("word1", "word2"), aliases=WORD_ALIASES)
NO_PARTICIPANT = {"id", "item", "pair", "n", "mean", "average", "avg", "median", "sd", "std", "se", "sum", "total"}
NO_PARTICIPANT |= {"index", "unnamed: 0", "...1"}  # a row index that pandas or R has read and written again


def read_ratings(path: FileLike, *, wide: bool = False) -> pa.Table:
    """Returns every row of the file. If it is `wide`, each column beside the words is one participant's."""
    sheet = read_sheet(path, [WIDE] if wide else [LAYOUT, RESPONSES])
    return with_rows_read(_from_wide(sheet) if wide else _from_long(sheet), len(sheet))


def _from_long(sheet: Sheet) -> pa.Table:
    column = "rating" if sheet.layout is LAYOUT else "response"
    has_people = "participant" in sheet
    # Experiment software also logs its instruction screens, which show no words.
    sheet = (
        sheet.where(pc.or_(*(pc.not_equal(sheet[name], "") for name in ("word1", "word2")))) if has_people else sheet
    )
    ratings = number_column(sheet, column, may_be_empty=has_people)
    columns = [
        word_column(sheet, "word1"),
        word_column(sheet, "word2"),
        ratings,
        *of_people(sheet, sheet.layout.needed).values(),
    ]
    return pa.table(columns, schema=RATINGS).filter(np.isfinite(ratings))


def _from_wide(sheet: Sheet) -> pa.Table:
    if summaries := sorted(NO_PARTICIPANT & {*sheet.cells.column_names}):
        raise SemlakeError(f"{sheet.path}: the column `{summaries[0]}` would count as a participant. Delete it.")
    words, tables = [word_column(sheet, name) for name in WIDE.needed], []
    for name in (name for name in sheet.cells.column_names if name not in WIDE.needed):
        ratings = number_column(sheet, name, may_be_empty=True)
        columns = [*words, ratings, pa.repeat(name, len(sheet)), pa.nulls(len(sheet), DETAILS)]
        tables.append(pa.table(columns, schema=RATINGS).filter(np.isfinite(ratings)))
    if not tables:
        raise SemlakeError(f"{sheet.path} has no column beside the words. Give each participant a column.")
    return pa.concat_tables(tables)
