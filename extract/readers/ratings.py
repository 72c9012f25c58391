"""Human ratings of word pairs."""

import numpy as np
import pyarrow as pa

from semlake.extract.readers.cells import NO_NUMBER, number_column, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import OTHERS, Layout
from semlake.extract.readers.observations import read_each
from semlake.extract.readers.people import DETAILS, PARTICIPANT, of_people, who
from semlake.extract.readers.sets import WORD_ALIASES
from semlake.extract.readers.sheet import Sheet
from semlake.lake.errors import SemlakeError

_PAIR = ("word1", "word2")
_RATING = ("simlex999", "human (mean)", "similarity", "relatedness", "score", "sim", "mean")
_ALIASES: dict[str, tuple[str, ...]] = {**WORD_ALIASES, **PARTICIPANT, "rating": _RATING}
LONG = [
    Layout((*_PAIR, name), ("participant",), _ALIASES, _PAIR, (name,), (*NO_NUMBER, "none"))
    for name in ("rating", "response")
]
WIDE = Layout(_PAIR, aliases=WORD_ALIASES, item=_PAIR, answer=OTHERS, no_answer=NO_NUMBER)
NO_PARTICIPANT = {"id", "item", "pair", "n", "mean", "average", "avg", "median", "sd", "std", "se", "sum", "total"}
NO_PARTICIPANT |= {"index", "unnamed: 0", "...1"}  # a row index that pandas or R has read and written again


def read_ratings(path: FileLike, *, wide: bool = False) -> pa.Table:
    """Returns every rating. If a file is `wide`, each column beside the words is one participant's."""
    return read_each(path, [WIDE], _from_wide) if wide else read_each(path, LONG, _from_long)


def _from_long(sheet: Sheet) -> pa.Table:
    columns = {name: word_column(sheet, name) for name in _PAIR} | {
        "rating": number_column(sheet, *sheet.layout.answer)
    }
    return pa.table(columns | of_people(sheet, sheet.layout.needed) | who(sheet))


def _from_wide(sheet: Sheet) -> pa.Table:
    if summaries := sorted(NO_PARTICIPANT & {*sheet.cells.column_names}):
        raise SemlakeError(f"{sheet.path}: the column `{summaries[0]}` would count as a participant. Delete it.")
    columns = {name: word_column(sheet, name) for name in _PAIR}
    columns |= {"details": pa.nulls(len(sheet), DETAILS), "trial_id": pa.nulls(len(sheet), pa.string())}
    tables = []
    for name in (name for name in sheet.cells.column_names if name not in _PAIR):
        ratings = number_column(sheet, name, may_be_empty=True)
        table = pa.table(columns | {"rating": ratings, "participant": pa.repeat(name, len(sheet))})
        tables.append(table.filter(np.isfinite(ratings)))
    if not tables:
        raise SemlakeError(f"{sheet.path} has no column beside the words. Give each participant a column.")
    return pa.concat_tables(tables)
