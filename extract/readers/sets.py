"""Pairs and triplets of words: to ask about, or with the odd ones that people chose."""

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.observations import read_each
from semlake.extract.readers.people import PARTICIPANT, of_people, who
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet
from semlake.extract.readers.trials import trial_table
from semlake.lake.spelling import places_among

WORDS = ("word1", "word2", "word3")
WORD_ALIASES = {"word1": ("w1", "word_a"), "word2": ("w2", "word_b"), "word3": ("w3", "word_c")}
CHOSEN = Layout(
    (*WORDS, "odd"),
    ("participant",),
    WORD_ALIASES | PARTICIPANT | {"odd": ("odd_one_out", "response", "choice")},
    item=WORDS,
    answer=("odd",),
)


def read_sets(path: FileLike, size: int) -> pa.Table:
    return _words(read_sheet(path, [Layout(WORDS[:size], aliases=WORD_ALIASES)]), size)


def read_triplets(source: FileLike) -> pa.Table:
    """Returns one row a trial, in the columns that `read_trials` gives."""
    return read_each(source, [CHOSEN], _chosen)


def _chosen(sheet: Sheet) -> pa.Table:
    triplets = [list(row.values()) for row in _words(sheet, 3).to_pylist()]
    picks = word_column(sheet, "odd").to_pylist()
    places = [
        row.index(pick) if pick in row else places_among([pick], row)[0]
        for row, pick in zip(triplets, picks, strict=True)
    ]
    sheet.refuse([place < 0 for place in places], "odd", "which is not one of its row's words. Give the word itself.")
    chosen = [[row[place]] for row, place in zip(triplets, places, strict=True)]
    return trial_table({"candidates": triplets, "parsed": chosen, **of_people(sheet, CHOSEN.needed), **who(sheet)})


def _words(sheet: Sheet, size: int) -> pa.Table:
    columns = {name: word_column(sheet, name) for name in WORDS[:size]}
    for first, second in ((0, 1), (0, 2), (1, 2)) if size == 3 else ():
        sheet.refuse(
            pc.equal(columns[WORDS[first]], columns[WORDS[second]]), WORDS[second], "which the triplet has twice."
        )
    return pa.table(columns)
