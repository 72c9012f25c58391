"""Free-association norms: how often each cue drew each response."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import number_column, warn_of_lookalikes, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import STIMULUS, Layout
from semlake.extract.readers.observations import read_each
from semlake.extract.readers.people import NO_RESPONSE, PARTICIPANT, is_trial_column, responses_in, who
from semlake.extract.readers.sheet import Sheet
from semlake.lake.errors import SemlakeError

_COUNTED = ["cue", "response", "n"]
_ALIASES = {"response": ("target",), "count": ("#p", "freq", "frequency"), "r1": ("r123",), **PARTICIPANT}
_Layout = partial(Layout, aliases=_ALIASES, answer=("response",), no_answer=NO_RESPONSE)
COUNTS = _Layout(("cue", "response", "count"))
STRENGTHS = _Layout(("cue", "response", "r1"), has_bare_quotes=True)
# After STRENGTHS, whose `N` is the cue's total and not the pair's count.
SHORT_COUNTS = _Layout(("cue", "response", "n"))
THREE = _Layout(("cue", "r1", "r2", "r3"), ("participant",), item=("cue",), answer=("r1", "r2", "r3"))
EDGES = Layout(("src", "tgt", "wt"))
SINGLE = _Layout(
    ("cue", "response"), ("participant",), aliases=_ALIASES | {"cue": (STIMULUS,)}, item=("cue",), is_typed=True
)
LAYOUTS = [COUNTS, STRENGTHS, SHORT_COUNTS, THREE, EDGES, SINGLE]


def read_norms(path: FileLike) -> pa.Table:
    """Returns the norms in their own spelling. A row is one response if it `is_answer`, or else a pair's count."""
    return read_each(path, LAYOUTS, _rows)


def _rows(sheet: Sheet) -> pa.Table:
    warn_of_lookalikes(sheet, word_column(sheet, sheet.layout.needed[0]))
    if sheet.layout in (THREE, SINGLE):
        lists = _three_responses(sheet) if sheet.layout is THREE else _single_responses(sheet)
        trials = pa.table({"cue": word_column(sheet, "cue"), **who(sheet)}).take(pc.list_parent_indices(lists))
        cells = pc.dictionary_encode(lists.flatten())
        words = pa.array(map(responses_in, cells.dictionary.to_pylist()), pa.list_(pa.string())).take(cells.indices)
        trials = trials.take(pc.list_parent_indices(words))
        rows = trials.add_column(1, "response", words.flatten()).add_column(2, "n", pa.repeat(1.0, len(trials)))
        rows = rows.append_column("is_answer", pa.repeat(True, len(rows)))
        return rows.filter(pc.field("response") != "")
    rows = (_edges(sheet) if sheet.layout is EDGES else _counts(sheet)).filter(pc.field("n") > 0)
    if not len(rows):
        raise SemlakeError(f"{sheet.path} has no response with a count above 0.")
    totals = rows.group_by(["cue", "response"], use_threads=False).aggregate([("n", "sum")])
    nobody = pa.nulls(len(totals), pa.string())
    columns = [*totals.columns, nobody, nobody, pa.repeat(False, len(totals))]
    return pa.table(columns, [*_COUNTED, "participant", "trial_id", "is_answer"])


def _counts(sheet: Sheet) -> pa.Table:
    if sheet.layout is SHORT_COUNTS and ("r1.strength" in sheet or "r123.strength" in sheet):
        raise SemlakeError(f"{sheet.path} has no column `R1`. Its `N` is each cue's total, so keep `R1` too.")
    cue, response, count = sheet.layout.needed
    n = number_column(sheet, count, counts=True)
    sheet.refuse(n < 0, count, "but a count cannot be negative.")
    return pa.table([word_column(sheet, cue), word_column(sheet, response), n], _COUNTED)


def _edges(sheet: Sheet) -> pa.Table:
    """An undirected edge counts both ways, and a loop once."""
    rows = _counts(sheet)
    ends = rows["cue"], rows["response"]
    sheet.refuse_repeats(
        {"the edge between": pc.min_element_wise(*ends), "and": pc.max_element_wise(*ends)},
        "An undirected list has each pair once. If it is directed, name its columns cue, response, count.",
    )
    mirrored = pa.table([ends[1], ends[0], rows["n"]], _COUNTED)
    return pa.concat_tables([rows, mirrored.filter(pc.not_equal(*ends))])


def _single_responses(sheet: Sheet) -> pa.ListArray:
    """Unless the rows are participants', a column of numbers may be their counts, which must not be read as 1."""
    others = [name for name in sheet.cells.column_names if name not in SINGLE.needed and not is_trial_column(name)]
    for name in () if "participant" in sheet else others:
        sheet.refuse(
            pc.match_substring_regex(sheet[name], r"^[\s.]*\d[\d.,eE+\s%-]*$"),
            name,
            f"which may be a count. If so, say that with `--columns count={name}`. "
            "If each row is one response, delete that column or add a column `participant`.",
        )
    cells = pa.chunked_array([word_column(sheet, "response")]).combine_chunks()
    return pa.ListArray.from_arrays(np.arange(len(cells) + 1), cells)


def _three_responses(sheet: Sheet) -> pa.ListArray:
    words = np.stack([np.asarray(word_column(sheet, column, may_be_empty=True)) for column in THREE.answer], axis=1)
    # R writes NA for a response not given, so only at a row's end. Nobody gives one word twice running.
    is_trailing_na = np.logical_and.accumulate(words[:, ::-1] == "NA", axis=1)[:, ::-1]
    if not sheet.is_na_a_word and ("participant" in sheet or is_trailing_na[:, 1].any()):
        words[is_trailing_na] = ""
    return pa.ListArray.from_arrays(np.arange(0, words.size + 1, 3), pa.array(words.ravel(), pa.string()))
