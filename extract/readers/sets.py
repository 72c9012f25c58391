"""Pairs and triplets of words: to ask about, or with the odd ones that people chose."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import PARTICIPANT, of_people, one_spelling, respelled
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.spelling import places_among

WORDS = ("word1", "word2", "word3")
WORD_ALIASES = {"word1": ("w1", "word_a"), "word2": ("w2", "word_b"), "word3": ("w3", "word_c")}
CHOSEN = Layout(
    (*WORDS, "odd"), ("participant",), WORD_ALIASES | PARTICIPANT | {"odd": ("odd_one_out", "response", "choice")}
)


def read_sets(path: FileLike, size: int) -> pa.Table:
    return _words(read_sheet(path, [Layout(WORDS[:size], aliases=WORD_ALIASES)]), size)


def read_triplets(path: FileLike, known: Sequence[str] | None = ()) -> pa.Table:
    """Returns one row a trial, in the columns that `read_trials` gives, and with its spelling of words."""
    sheet = read_sheet(path, [CHOSEN])
    words, odd = _words(sheet, 3), word_column(sheet, "odd", may_be_empty=True)
    triplets, picks = [list(row.values()) for row in words.to_pylist()], odd.to_pylist()
    chosen = [
        [pick if pick in row else [*row, ""][places_among([pick], row)[0]]]
        for row, pick in zip(triplets, picks, strict=True)
    ]
    is_unknown = [bool(pick) and not word for pick, [word] in zip(picks, chosen, strict=True)]
    sheet.refuse(is_unknown, "odd", "which is not one of its row's words. Give the word itself.")
    changes = one_spelling(sheet, (word for row in triplets for word in row), known)
    has_twins = [len({changes.get(word, word) for word in row}) < len(row) for row in triplets]
    sheet.refuse(
        has_twins, "word1", "and two words of its triplet differ only in letter case. Put both in the vocabulary."
    )
    nothing = pa.nulls(len(sheet), pa.string())
    numbers = {"run": np.zeros(len(sheet), np.int64), "candidate_group": np.arange(len(sheet))}
    return pa.table(
        {
            "trial_id": nothing,
            **numbers,
            "cue": nothing,
            "candidates": respelled(pa.array(triplets), changes),
            "output": nothing,
            "parsed": respelled(pa.array(chosen), changes),
            **of_people(sheet, CHOSEN.needed),
        }
    )


def _words(sheet: Sheet, size: int) -> pa.Table:
    columns = {name: word_column(sheet, name) for name in WORDS[:size]}
    for first, second in ((0, 1), (0, 2), (1, 2)) if size == 3 else ():
        sheet.refuse(
            pc.equal(columns[WORDS[first]], columns[WORDS[second]]), WORDS[second], "which the triplet has twice."
        )
    return pa.table(columns)
