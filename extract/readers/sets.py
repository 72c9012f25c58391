"""Pairs and triplets of words: to ask about, or with the odd ones that people chose."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import word_column
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import PARTICIPANT, of_people
from semlake.extract.readers.tabular import Sheet, read_sheet

WORDS = ("word1", "word2", "word3")
WORD_ALIASES = {"word1": ("w1", "word_a"), "word2": ("w2", "word_b"), "word3": ("w3", "word_c")}
CHOSEN = Layout(
    (*WORDS, "odd"), ("participant",), WORD_ALIASES | PARTICIPANT | {"odd": ("odd_one_out", "response", "choice")}
)


def read_sets(path: str | Path, size: int) -> pa.Table:
    return _words(read_sheet(path, [Layout(WORDS[:size], aliases=WORD_ALIASES)]), size)


def read_triplets(path: str | Path) -> pa.Table:
    """One row a trial, in the columns that `read_trials` gives."""
    sheet = read_sheet(path, [CHOSEN])
    words, odd = _words(sheet, 3), word_column(sheet, "odd", may_be_empty=True)
    is_known = [pc.equal(pc.utf8_lower(odd), pc.utf8_lower(each)) for each in words.columns]
    sheet.refuse(
        ~np.any([*is_known, pc.equal(odd, "")], axis=0),
        "odd",
        "which is not one of its row's words. Give the word itself.",
    )
    triplets = [list(row.values()) for row in words.to_pylist()]
    chosen = [
        [
            next((word for word in row if word == pick), None)
            or next((word for word in row if word.lower() == pick.lower()), "")
        ]
        for row, pick in zip(triplets, odd.to_pylist(), strict=True)
    ]
    nothing = pa.nulls(len(sheet), pa.string())
    numbers = {"run": np.zeros(len(sheet), np.int64), "candidate_group": np.arange(len(sheet))}
    return pa.table(
        {
            "trial_id": nothing,
            **numbers,
            "cue": nothing,
            "candidates": triplets,
            "output": nothing,
            "parsed": chosen,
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
