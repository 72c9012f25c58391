"""Trials that were collected elsewhere."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers import limits
from semlake.extract.readers.cells import (
    integer_column,
    normalize_words,
    refuse_control_characters,
    word_column,
)
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.tabular import Sheet, read_sheet
from semlake.lake.errors import SemlakeError

_ALIASES = {"input": ("cue",)}
CHOICES = Layout(("trial_id", "input", "candidates", "output"), aliases=_ALIASES)
RAW_ASSOCIATIONS = Layout(("run", "input", "output"), aliases=_ALIASES)
PARSED_ASSOCIATIONS = Layout(("run", "input", "association", "position"), aliases=_ALIASES)
LAYOUTS = {"forced_choice": [CHOICES], "free_association": [PARSED_ASSOCIATIONS, RAW_ASSOCIATIONS]}

SCHEMA = pa.schema(
    {
        "trial_id": pa.string(),
        "run": pa.int64(),
        "candidate_group": pa.int64(),
        "cue": pa.string(),
        "candidates": pa.list_(pa.string()),
        "output": pa.string(),
        "parsed": pa.list_(pa.string()),
    }
)


def read_trials(path: str | Path, paradigm: str) -> pa.Table:
    """One row a trial, in the order in which the file first has each."""
    if paradigm not in LAYOUTS:
        raise SemlakeError(f"Trials of {paradigm!r} cannot be imported. Use {' or '.join(LAYOUTS)}.")
    sheet = read_sheet(path, LAYOUTS[paradigm])
    cues = word_column(sheet, "input")
    if sheet.layout is CHOICES:
        columns = _choices(sheet, cues)
    elif sheet.layout is RAW_ASSOCIATIONS:
        columns = _raw_associations(sheet, cues)
    else:
        columns = _parsed_associations(sheet, cues)
    n_trials = len(columns["cue"])
    zeros = np.zeros(n_trials, np.int64)
    columns = {"run": zeros, "candidate_group": zeros} | columns
    return pa.table([columns.get(field.name, pa.nulls(n_trials, field.type)) for field in SCHEMA], SCHEMA.names)


def _choices(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    ids = pc.utf8_trim_whitespace(sheet["trial_id"])
    sheet.refuse(pc.equal(ids, ""), "trial_id", "but each trial needs an id.")
    sheet.refuse_repeats({"trial_id": ids}, "Give each trial one row and an id of its own.")
    cue_numbers = _numbered(cues)
    order = np.argsort(cue_numbers, kind="stable")
    in_order = cue_numbers[order]
    groups = np.empty(len(sheet), np.int64)
    groups[order] = np.arange(len(sheet)) - np.searchsorted(in_order, in_order)
    return {
        "trial_id": ids,
        "candidate_group": groups,
        "cue": cues,
        "candidates": _candidates(sheet),
        "output": sheet["output"],
    }


def _candidates(sheet: Sheet) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(sheet["candidates"])
    refuse_control_characters(sheet, "candidates", cells)
    is_printed_list = pc.match_substring_regex(cells, r"""^\[['"].*['"]\]$""")
    sheet.refuse(is_printed_list, "candidates", "a printed list. Write it as `cat, dog, sun`.")
    is_list = pc.match_substring(cells, ",")
    has_gap = pc.match_substring_regex(cells, r"(^|,)[\s\p{Z}]*(,|$)")
    fault = "but two or more words are needed, with one comma between each two."
    sheet.refuse(pc.or_(pc.invert(is_list), has_gap), "candidates", fault)
    lists = pc.split_pattern(cells, ",")
    return pa.chunked_array(
        pa.ListArray.from_arrays(chunk.offsets, normalize_words(chunk.values)) for chunk in lists.chunks
    )


def _raw_associations(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    runs = integer_column(sheet, "run")
    sheet.refuse_repeats({"run": runs, "input": cues}, "Number each cue's runs apart.")
    return {"run": runs, "cue": cues, "output": sheet["output"]}


def _parsed_associations(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    runs, positions = integer_column(sheet, "run"), integer_column(sheet, "position")
    is_outside = (positions < 1) | (positions > limits.MAX_POSITION)
    sheet.refuse(is_outside, "position", f"but positions count from 1, up to {limits.MAX_POSITION}.")
    sheet.refuse_repeats({"run": runs, "input": cues, "position": positions}, "Keep one word a position.")

    trials = _numbered(pa.array(_numbered(pa.array(runs)) * len(sheet) + _numbered(cues)))
    first_rows = np.unique(trials, return_index=True)[1]
    lengths = np.zeros(len(first_rows), np.int64)
    np.maximum.at(lengths, trials, positions)
    offsets = np.concatenate([[0], lengths.cumsum()])
    row_of_slot = np.full(offsets[-1], -1)
    row_of_slot[offsets[trials] + positions - 1] = np.arange(len(sheet))
    words = sheet["association"].take(pa.array(row_of_slot, mask=row_of_slot < 0)).fill_null("")
    return {
        "run": runs[first_rows],
        "cue": cues.take(first_rows),
        "parsed": pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), words.combine_chunks()),
    }


def _numbered(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A number for each distinct value, from 0, in order of first appearance."""
    return pc.index_in(values, pc.unique(values)).to_numpy().astype(np.int64)
