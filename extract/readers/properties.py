"""Numbers or classes by word, such as concreteness norms."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import NO_NUMBER, normalize_words, number_column, refuse_total, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import OTHERS, Layout, listed
from semlake.extract.readers.observations import answer_columns, read_each
from semlake.extract.readers.people import PARTICIPANT, who
from semlake.extract.readers.sheet import Sheet, tally_of, with_tally
from semlake.lake.errors import SemlakeError

_LIKE_A_NUMBER = r"^[+−-]?[.,]?\d([\d.,]|[\p{Z}'’]\d{3})*([eE][+-]?\d+)?$"
# A date, a version or an IP address has several points, and is not a number of millions such as 1.234.567.
_CODE = r"^(\d+(\.\d+){3,}|\d+\.(\d\d?|\d{4,})\.\d+|\d+\.\d+\.(\d\d?|\d{4,}))$"
LAYOUT = Layout(("word",), ("participant",), {"word": ("words", "cue"), **PARTICIPANT}, ("word",), OTHERS)


def read_properties(path: FileLike) -> pa.Table:
    """Returns a row for each cell beside `word`. Of participants, only the numbers are kept, to be averaged."""
    rows = read_each(path, [LAYOUT], _rows)
    is_unaveraged = pc.field("participant").is_valid() & pc.field("number").is_null()
    texts = sorted(pc.unique(rows.filter(is_unaveraged)["property"]).to_pylist())
    return with_tally(rows.filter(~is_unaveraged), tally_of(rows)._replace(text_columns=listed(texts) if texts else ""))


def _rows(sheet: Sheet) -> pa.Table:
    has_people = "participant" in sheet
    if not has_people:
        fix = "Keep one row a word, or add a `participant` column to have them averaged."
        sheet.refuse_repeats({"word": word_column(sheet, "word")}, fix)
    refuse_total(sheet, "word")
    rows = property_rows(sheet, answer_columns(sheet), who(sheet), strictly=True)
    if has_people and rows["number"].null_count == len(rows):
        raise SemlakeError(f"{sheet.path} has participants, and no column of numbers to average.")
    return rows


def property_rows(sheet: Sheet, names: Sequence[str], beside: dict[str, pa.Array], *, strictly: bool) -> pa.Table:
    """Each row also gets the columns `beside`. Unless `strictly`, a column whose numbers are ambiguous stays text."""
    if not names:
        raise SemlakeError(f"{sheet.path} has no column beside `word`. Give each property a column.")
    words, tables = word_column(sheet, "word"), []
    for name in names:
        values, numbers = normalize_words(sheet[name]), np.full(len(sheet), np.nan)
        is_missing = np.asarray(pc.is_in(pc.utf8_lower(values), pa.array(NO_NUMBER)))
        is_number = np.asarray(pc.match_substring_regex(values, _LIKE_A_NUMBER))
        is_text = ~is_missing & ~is_number
        if 2 * np.sum(is_code := np.asarray(pc.match_substring_regex(values, _CODE))) >= is_number.sum():
            is_text, is_number = is_text | is_code, is_number & ~is_code
        if is_text.sum() < is_number.sum():
            sheet.refuse(is_text, name, "but the column has numbers. Mend or empty that cell, or delete the column.")
        try:
            if not is_text.any():
                numbers = number_column(sheet, name, may_be_empty=True)
        except SemlakeError:
            if strictly:
                raise
        columns = {"word": words, "property": pa.repeat(name, len(sheet)), "value": values}
        has_value = pc.not_equal(values, "") if np.isnan(numbers).all() else ~is_missing
        tables.append(pa.table(columns | {"number": pa.array(numbers, from_pandas=True)} | beside).filter(has_value))
    return pa.concat_tables(tables)
