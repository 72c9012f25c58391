"""Free-association norms: how often each cue drew each response."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import number_column, warn_of_lookalikes, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import NO_RESPONSE
from semlake.extract.readers.sheet import Sheet, with_rows_read
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import NORMS

_RESPONSE = {"response": ("target",)}
COUNTS = Layout(("cue", "response", "count"), aliases=_RESPONSE | {"count": ("#p", "freq", "frequency")})
STRENGTHS = Layout(("cue", "response", "r1"), aliases={"r1": ("r123",)}, has_bare_quotes=True)
# After STRENGTHS, whose `N` is the cue's total and not the pair's count.
SHORT_COUNTS = Layout(("cue", "response", "n"), aliases=_RESPONSE)
PARTICIPANTS = Layout(("cue", "r1", "r2", "r3"), ("participant_id",))
EDGES = Layout(("src", "tgt", "wt"))
LAYOUTS = [COUNTS, STRENGTHS, SHORT_COUNTS, PARTICIPANTS, EDGES]


def read_norms(path: FileLike) -> pa.Table:
    """Returns the whole file in its own spelling, one row for each cue and response."""
    sheet = read_sheet(path, LAYOUTS)
    if sheet.layout is PARTICIPANTS:
        rows = _participants(sheet)
    elif sheet.layout is EDGES:
        rows = _edges(sheet)
    else:
        rows = _counts(sheet)
    warn_of_lookalikes(sheet, rows["cue"])
    is_missing = pc.is_in(pc.utf8_lower(rows["response"]), pa.array(["", *NO_RESPONSE]))
    rows = rows.filter(pc.and_(pc.invert(is_missing), pc.greater(rows["n"], 0)))
    if not len(rows):
        raise SemlakeError(f"{sheet.path} has no response with a count above 0.")
    totals = rows.group_by(["cue", "response"], use_threads=False).aggregate([("n", "sum")])
    totals = totals.sort_by([("cue", "ascending"), ("response", "ascending")])
    return with_rows_read(pa.table([totals["cue"], totals["response"], totals["n_sum"]], schema=NORMS), len(sheet))


def _counts(sheet: Sheet) -> pa.Table:
    if sheet.layout is SHORT_COUNTS and ("r1.strength" in sheet or "r123.strength" in sheet):
        raise SemlakeError(f"{sheet.path} has no column `R1`. Its `N` is each cue's total, so keep `R1` too.")
    cue, response, count = sheet.layout.needed
    n = number_column(sheet, count, counts=True)
    sheet.refuse(n < 0, count, "but a count cannot be negative.")
    responses = word_column(sheet, response, may_be_empty=sheet.layout is not EDGES)
    return pa.table([word_column(sheet, cue), responses, n], NORMS.names)


def _edges(sheet: Sheet) -> pa.Table:
    """An undirected edge counts both ways, and a loop once."""
    rows = _counts(sheet)
    ends = rows["cue"], rows["response"]
    sheet.refuse_repeats(
        {"the edge between": pc.min_element_wise(*ends), "and": pc.max_element_wise(*ends)},
        "An undirected list has each pair once. If it is directed, name its columns cue, response, count.",
    )
    mirrored = pa.table([ends[1], ends[0], rows["n"]], NORMS.names)
    return pa.concat_tables([rows, mirrored.filter(pc.not_equal(*ends))])


def _participants(sheet: Sheet) -> pa.Table:
    """Each of a participant's three responses counts once."""
    cues = word_column(sheet, "cue")
    responses = [word_column(sheet, column, may_be_empty=True) for column in ("r1", "r2", "r3")]
    is_na = np.array([np.asarray(pc.equal(column, "NA")) for column in responses])
    # R writes NA for a response not given, so only at a row's end. Nobody gives one word twice running.
    is_trailing_na = np.logical_and.accumulate(is_na[::-1])[::-1]
    is_from_r = not sheet.is_na_a_word and ("participant_id" in sheet or is_trailing_na[1].any())
    weights = np.where(is_trailing_na & is_from_r, 0.0, 1.0)
    return pa.concat_tables(
        pa.table([cues, column, n], NORMS.names) for column, n in zip(responses, weights, strict=True)
    )
