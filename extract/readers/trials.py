"""Trials that were collected elsewhere."""

from dataclasses import replace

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
from semlake.extract.readers.observations import read_each
from semlake.extract.readers.people import DETAILS, PARTICIPANT, of_people, responses_in, who
from semlake.extract.readers.sheet import Sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.observations import place_within, ranks

_ALIASES, _CUE = {"input": ("cue",), **PARTICIPANT}, ("input",)
_OF_PEOPLE = {"input": ("cue", "stimulus"), "response": ("association", "output"), **PARTICIPANT}
_RESPONSES = tuple(f"r{position}" for position in range(1, limits.MAX_POSITION + 1))
CHOICES = Layout(("trial_id", "input", "candidates", "output"), ("participant",), _ALIASES, item=_CUE)
PEOPLES_CHOICES = Layout(
    ("participant", "input", "candidates", "response"), (), _OF_PEOPLE, item=_CUE, answer=("response",)
)
LONG = Layout(
    ("participant", "input", "response"), ("position",), _OF_PEOPLE, item=_CUE, answer=("response",), is_typed=True
)
WIDE = Layout(("input", "r1"), ("participant",), _OF_PEOPLE, item=_CUE, answer=_RESPONSES, is_typed=True)
RAW_ASSOCIATIONS = Layout(("run", "input", "output"), ("participant",), _ALIASES, item=_CUE)
PARSED_ASSOCIATIONS = Layout(("run", "input", "association", "position"), aliases=_ALIASES, item=_CUE)
# With a participant, the columns of a model's parsed file are people's.
LONG_WITH_RUNS = replace(LONG, needed=(*LONG.needed, "run", "position"), optional=())
LAYOUTS = {
    "forced_choice": [CHOICES, PEOPLES_CHOICES],
    "free_association": [LONG_WITH_RUNS, PARSED_ASSOCIATIONS, RAW_ASSOCIATIONS, LONG, WIDE],
}

SCHEMA = pa.schema(
    {
        "trial_id": pa.string(),
        "run": pa.int64(),
        "cue": pa.string(),
        "candidates": pa.list_(pa.string()),
        "output": pa.string(),
        "parsed": pa.list_(pa.string()),
        "participant": pa.string(),
        "details": DETAILS,
    }
)


def read_trials(source: FileLike, paradigm: str) -> pa.Table:
    """Returns one row a trial, in the order in which its file first has each. What a file does not give is null."""
    if paradigm not in LAYOUTS:
        raise SemlakeError(f"Trials of {paradigm!r} cannot be imported. Use {' or '.join(LAYOUTS)}.")
    return read_each(source, LAYOUTS[paradigm], lambda sheet: trial_table(_trials(sheet)))


def trial_table(columns: dict) -> pa.Table:
    n_trials = len(columns["parsed" if "parsed" in columns else "output"])
    return pa.table({field.name: pa.nulls(n_trials, field.type) for field in SCHEMA} | columns, schema=SCHEMA)


def _trials(sheet: Sheet) -> dict:
    cues = word_column(sheet, "input")
    warn_of_lookalikes(sheet, cues)
    if sheet.layout is PARSED_ASSOCIATIONS:
        return _parsed_associations(sheet, cues)
    if sheet.layout not in (CHOICES, RAW_ASSOCIATIONS):
        return _of_participants(sheet, cues)
    columns = _choices(sheet, cues) if sheet.layout is CHOICES else _raw_associations(sheet, cues)
    if "participant" in sheet:
        columns |= of_people(sheet, ("input", "candidates", "output")) | who(sheet)
        columns.pop("run", None)
    return columns


def _of_participants(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    """A wide row is a trial. Otherwise a participant's rows with one cue, list and trial number are one."""
    names = [name for name in sheet.layout.answer if name in sheet]
    columns = {"cue": cues, **of_people(sheet, ["input", "candidates", *names, "position"]), **who(sheet)}
    if sheet.layout is PEOPLES_CHOICES:
        columns["candidates"] = _candidates(sheet)
    trials, positions = np.arange(len(sheet)), np.zeros(len(sheet), np.int64)
    if sheet.layout is not WIDE:
        others = ranks(*(column for name, column in columns.items() if name not in ("cue", "details")))
        trials = ranks(others, cues)
    if "position" in sheet and sheet.layout not in (WIDE, PEOPLES_CHOICES):
        positions = integer_column(sheet, "position")
        trials = _by_cue(others, cues, positions)
        trials = ranks(trials, place_within(ranks(trials, positions)))  # a position that comes again is a repeat
    cells = list(zip(*(sheet[name].to_pylist() for name in names), strict=True))
    answers, first_rows = dict[int, list[str]](), dict[int, int]()
    for row in np.argsort(positions, kind="stable").tolist():
        words = answers.setdefault(first_rows.setdefault(trials[row], row), [])
        # Another file may have the positions before this one.
        words += [""] * (min(positions[row], limits.MAX_POSITION) - 1 - len(words))
        words += [word for cell in cells[row] for word in responses_in(cell)]
    for words in answers.values():
        # R writes NA for a response that was not given.
        while words and (not words[-1] or (words[-1] == "NA" and sheet.layout is WIDE and not sheet.is_na_a_word)):
            words.pop()
    rows = sorted(answers)
    return {name: column.take(rows) for name, column in columns.items()} | {"parsed": [answers[row] for row in rows]}


def _by_cue(runs: np.ndarray, cues: pa.ChunkedArray, positions: np.ndarray) -> np.ndarray:
    """Numbers the cues of each run. Two letter cases are one cue, unless both have a word at the same position."""
    caseless = ranks(runs, pc.utf8_lower(cues))
    is_taken = place_within(ranks(caseless, positions)) > 0
    return ranks(caseless, pc.if_else(np.isin(caseless, caseless[is_taken]), cues, ""))


def _choices(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    ids = pc.utf8_trim_whitespace(sheet["trial_id"])
    sheet.refuse(pc.equal(ids, ""), "trial_id", "but each trial needs an id.")
    sheet.refuse_repeats(_of_each_participant(sheet, trial_id=ids), "Give each trial one row and an id of its own.")
    return {"trial_id": ids, "cue": cues, "candidates": _candidates(sheet), "output": sheet["output"]}


def _of_each_participant(sheet: Sheet, **keys: object) -> dict:
    return {"participant": sheet["participant"], **keys} if "participant" in sheet else keys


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
    sheet.refuse_repeats(_of_each_participant(sheet, run=runs, input=cues), "Number each cue's runs apart.")
    return {"run": runs, "cue": cues, "output": sheet["output"]}


def _parsed_associations(sheet: Sheet, cues: pa.ChunkedArray) -> dict:
    runs, positions = integer_column(sheet, "run"), integer_column(sheet, "position")
    is_outside = (positions < 1) | (positions > limits.MAX_POSITION)
    sheet.refuse(is_outside, "position", f"but positions count from 1, up to {limits.MAX_POSITION}.")
    sheet.refuse_repeats({"run": runs, "input": cues, "position": positions}, "Keep one word a position.")

    trials = _numbered(pa.array(_by_cue(runs, cues, positions)))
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
