"""Numbers or classes by word, such as concreteness norms."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import NO_NUMBER, normalize_words, number_column, refuse_total, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.people import PARTICIPANT, one_spelling, respelled
from semlake.extract.readers.sheet import Sheet, with_rows_read
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import PROPERTIES

log = logging.getLogger(__name__)

LAYOUT = Layout(("word",), ("participant",), {"word": ("words", "cue"), **PARTICIPANT})


def read_properties(path: FileLike, known: Sequence[str] = ()) -> pa.Table:
    """Every column beside `word` is a property. Participants' numbers are averaged by word.

    `known` are the study's words, whose spelling those of participants take.
    """
    sheet = read_sheet(path, [LAYOUT])
    words, names = (
        word_column(sheet, "word"),
        [name for name in sheet.cells.column_names if name not in ("word", "participant")],
    )
    refuse_total(sheet, "word")
    if not names:
        raise SemlakeError(f"{sheet.path} has no column beside `word`. Give each property a column.")
    if "participant" not in sheet:
        sheet.refuse_repeats(
            {"word": words}, "Keep one row a word, or add a `participant` column to have them averaged."
        )
        return with_rows_read(property_rows(sheet, names, strictly=True), len(sheet))
    rows = property_rows(sheet, names, strictly=True).filter(pc.field("number").is_valid())
    if not len(rows):
        raise SemlakeError(f"{sheet.path} has participants, and no column of numbers to average.")
    rows = rows.set_column(0, "word", respelled(rows["word"], one_spelling(sheet, words.to_pylist(), known)))
    means = rows.group_by(["word", "property"], use_threads=False).aggregate([("number", "mean")])
    columns = [means["word"], means["property"], means["number_mean"].cast(pa.string()), means["number_mean"]]
    return with_rows_read(pa.table(columns, schema=PROPERTIES), len(sheet))


def property_rows(sheet: Sheet, names: Iterable[str], *, strictly: bool) -> pa.Table:
    """Unless `strictly`, a column whose numbers are ambiguous stays text."""
    words, tables = word_column(sheet, "word"), [PROPERTIES.empty_table()]
    for name in names:
        values, numbers = normalize_words(sheet[name]), np.full(len(sheet), np.nan)
        is_missing = pc.is_in(pc.utf8_lower(values), pa.array(NO_NUMBER))
        is_number = pc.match_substring_regex(values, r"^[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?$")
        others = np.flatnonzero(~np.asarray(pc.or_(is_missing, is_number)))
        if 0 < len(others) < pc.sum(is_number).as_py():
            place, value = sheet.place(others[0]), values[others[0]].as_py()[:80]
            log.warning(
                "%s, %s: `%s` is %r, so that column is read as text, not numbers.", sheet.path, place, name, value
            )
        try:
            if not len(others):
                numbers = number_column(sheet, name, may_be_empty=True)
        except SemlakeError:
            if strictly:
                raise
        columns = [words, pa.repeat(name, len(sheet)), values, pa.array(numbers, from_pandas=True)]
        has_value = pc.not_equal(values, "") if np.isnan(numbers).all() else pc.invert(is_missing)
        tables.append(pa.table(columns, schema=PROPERTIES).filter(has_value))
    return pa.concat_tables(tables)
