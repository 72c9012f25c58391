"""Trials that were collected elsewhere."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers import limits
from semlake.extract.readers.cells import (
    integer_column,
    normalize_words,
    refuse_control_characters,
    warn_of_lookalikes,
    word_column,
)
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import (
    DETAILS,
    NO_RESPONSE,
    PARTICIPANT,
    of_people,
    one_spelling,
    place_within,
    respelled,
)
from semlake.extract.readers.sheet import Sheet, with_rows_read
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

_ALIASES = {"input": ("cue",)}
_OF_PEOPLE = {"input": ("cue", "stimulus"), "response": ("association", "output"), **PARTICIPANT}
CHOICES = Layout(("trial_id", "input", "candidates", "output"), ("participant",), {**_ALIASES, **PARTICIPANT})
PEOPLES_CHOICES = Layout(("participant", "input", "candidates", "response"), aliases=_OF_PEOPLE)
LONG = Layout(("participant", "input", "response"), ("position",), _OF_PEOPLE)
WIDE = Layout(("participant", "input", "r1"), aliases=_OF_PEOPLE)
RAW_ASSOCIATIONS = Layout(("run", "input", "output"), aliases=_ALIASES)
PARSED_ASSOCIATIONS = Layout(("run", "input", "association", "position"), aliases=_ALIASES)
LAYOUTS = {
    "forced_choice": [CHOICES, PEOPLES_CHOICES],
    "free_association": [PARSED_ASSOCIATIONS, RAW_ASSOCIATIONS, LONG, WIDE],
}

SCHEMA = pa.schema(
    {
        "trial_id": pa.string(),
        "run": pa.int64(),
        "candidate_group": pa.int64(),
        "cue": pa.string(),
        "candidates": pa.list_(pa.string()),
        "output": pa.string(),
        "parsed": pa.list_(pa.string()),
        "participant": pa.string(),
        "details": DETAILS,
    }
)


def read_trials(path: FileLike, paradigm: str, known: Sequence[str] | None = ()) -> pa.Table:
    """Returns one row a trial, in the order in which the file first has each.

    In a file of participants, words that differ only in letter case get one spelling: see `one_spelling`.
    """
    if paradigm not in LAYOUTS:
        raise SemlakeError(f"Trials of {paradigm!r} cannot be imported. Use {' or '.join(LAYOUTS)}.")
    sheet = read_sheet(path, LAYOUTS[paradigm])
    n_rows = len(sheet)
    if "participant" in sheet.layout.needed:
        sheet = _answered_rows(sheet)
    cues, changes = word_column(sheet, "input"), {}
    if LONG.matches("participant", sheet.cells.column_names):
        offered = pc.list_flatten(_candidates(sheet)).to_pylist() if sheet.layout is PEOPLES_CHOICES else []
        changes = one_spelling(sheet, cues.to_pylist() + offered, known)
        cues = respelled(cues, changes)
    warn_of_lookalikes(sheet, cues)
    if sheet.layout is CHOICES:
        columns = _choices(sheet, cues) | of_people(sheet, CHOICES.needed)
    elif "participant" in sheet.layout.needed:
        columns = _of_participants(sheet, cues)
    elif sheet.layout is RAW_ASSOCIATIONS:
        columns = _raw_associations(sheet, cues)
    else:
        columns = _parsed_associations(sheet, cues)
    if "candidates" in columns and "parsed" in columns:
        columns |= {name: respelled(columns[name], changes) for name in ("candidates", "parsed")}
    n_trials = len(columns["cue"])
    zeros = np.zeros(n_trials, np.int64)
    columns = {"run": zeros, "candidate_group": zeros} | columns
    table = pa.table([columns.get(field.name, pa.nulls(n_trials, field.type)) for field in SCHEMA], SCHEMA.names)
    return with_rows_read(table, n_rows)


def _answered_rows(sheet: Sheet) -> Sheet:
    """Experiment software also logs its instruction screens, which have no cue, or a page of HTML as their stimulus."""
    has_cue = pc.invert(pc.match_substring_regex(sheet["input"], r"^\s*$|<\w[^>]*>"))
    if not pc.any(has_cue).as_py():
        raise SemlakeError(f"{sheet.path} has no row with a plain word as its cue. Add a column `cue`.")
    if n_skipped := len(sheet) - pc.sum(has_cue).as_py():
        log.warning("%s: skipped %s rows that have no word as their cue.", sheet.path, f"{n_skipped:,}")
    return sheet.where(has_cue)


def _of_participants(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    """A participant's rows for one cue, or for one list of candidates, are one trial."""
    names = (
        [name for name in sheet.cells.column_names if re.fullmatch(r"r\d+", name)]
        if sheet.layout is WIDE
        else ["response"]
    )
    names.sort(key=lambda name: (len(name), name))
    people = of_people(sheet, [*sheet.layout.needed, *names, "position"])
    has_lists = sheet.layout is PEOPLES_CHOICES
    keys = list(
        zip(
            people["participant"].to_pylist(),
            cues.to_pylist(),
            sheet["candidates"].to_pylist() if has_lists else [""] * len(sheet),
            strict=True,
        )
    )
    if sheet.layout is WIDE:
        sheet.refuse_repeats({"participant": people["participant"], "cue": cues}, "Keep one row a participant and cue.")
    order = (
        np.argsort(integer_column(sheet, "position"), kind="stable")
        if "position" in sheet and sheet.layout is LONG
        else range(len(sheet))
    )
    cells, answers = sheet.cells.select(names).to_pylist(), {key: list[str]() for key in keys}
    for row in order:
        answers[keys[row]] += [word for cell in cells[row].values() for word in _responses(cell)]
    first_rows = list({key: row for row, key in reversed(list(enumerate(keys)))}.values())
    first_rows.sort()
    parsed = [answers[keys[row]] for row in first_rows]
    for words in parsed if sheet.layout is WIDE else ():
        # R writes NA for a response that was not given.
        while words and (not words[-1] or (words[-1] == "NA" and not sheet.is_na_a_word)):
            words.pop()
    columns = {"cue": cues, **people, **({"candidates": _candidates(sheet)} if has_lists else {})}
    found = {name: column.take(first_rows) for name, column in columns.items()}
    groups = {"candidate_group": place_within(_numbered(found["cue"]))} if has_lists else {}
    return found | groups | {"parsed": pa.array(parsed, pa.list_(pa.string()))}


def _responses(cell: str) -> list[str]:
    """A cell holds one word, several with commas between them, or jsPsych's JSON of a page's questions."""
    parts = [cell]
    if cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(cell)
            parts = [str(each or "") for each in (value.values() if isinstance(value, dict) else value)]
    words = (word.strip() for part in parts for word in re.split("[,，、،]", part))
    return ["" if word.lower() in NO_RESPONSE else word for word in words]


def _choices(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    ids = pc.utf8_trim_whitespace(sheet["trial_id"])
    sheet.refuse(pc.equal(ids, ""), "trial_id", "but each trial needs an id.")
    sheet.refuse_repeats({"trial_id": ids}, "Give each trial one row and an id of its own.")
    return {
        "trial_id": ids,
        "candidate_group": place_within(_numbered(cues)),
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
    """Returns a number for each distinct value, from 0, in order of first appearance."""
    return pc.index_in(values, pc.unique(values)).to_numpy().astype(np.int64)
