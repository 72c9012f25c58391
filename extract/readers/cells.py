"""From a sheet's text to words and numbers."""

import logging
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.sheet import Sheet
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

CONTROL_CHARACTER = r"[\x00-\x1f\x7f]"
_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_DECIMAL_COMMA = r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?"
_SURELY_DECIMAL_COMMA = r"\s*[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))\s*"
_GROUPED_BY_COMMAS = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"
_GROUPED_BY_POINTS = r"[+-]?[1-9]\d{0,2}(\.\d{3})+"
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")


def normalize_word(word: str) -> str:
    return unicodedata.normalize("NFC", word).strip()


def normalize_words(cells: Any) -> pa.Array:
    """Returns `normalize_word` of each cell, computed once for each distinct one."""
    distinct = pc.unique(cells)
    normalized = pa.array(map(normalize_word, distinct.to_pylist()), pa.string())
    return normalized.take(pc.index_in(cells, distinct))


def word_column(sheet: Sheet, column: str, *, may_be_empty: bool = False) -> pa.ChunkedArray:
    words = normalize_words(sheet[column])
    if not may_be_empty:
        sheet.refuse(pc.equal(words, ""), column, "but a word is needed. Fill it in or delete the row.")
    refuse_control_characters(sheet, column, words)
    return words


def refuse_control_characters(sheet: Sheet, column: str, cells: pa.ChunkedArray) -> None:
    fault = "which has a line break or a control character. Remove it, or look for a stray quotation mark."
    sheet.refuse(pc.match_substring_regex(cells, CONTROL_CHARACTER), column, fault)


def warn_of_lookalikes(sheet: Sheet, cues: pa.ChunkedArray) -> None:
    """`dog` and `dog.` may be a slip, but `etc.` needs its point, so only their user can tell."""
    seen: dict[str, str] = {}
    for cue in pc.unique(cues).to_pylist():
        other = seen.setdefault(unicodedata.normalize("NFKC", cue).lower().rstrip(".!?"), cue)
        if other.lower() != cue.lower():
            log.warning("%s has cues such as %r and %r, which count as different words.", sheet.path, other, cue)
            return


def refuse_total(sheet: Sheet, column: str) -> None:
    """A spreadsheet's row of sums, which says so in `column`, would pass for the word "total" or for an empty text."""
    is_named_total = _fits(sheet[column], r"(?i)\s*(\w+ )?(sub)?totals?( \w+)?\W*")
    sheet.refuse(is_named_total & _fits(sheet[sheet.layout.needed[0]], ""), column, "a row of sums. Delete the row.")
    for name in sheet.cells.column_names if is_named_total.any() and len(sheet) > 2 else ():
        try:
            values = number_column(sheet, name, may_be_empty=True)
        except SemlakeError:
            continue
        is_sum = np.isclose(2 * values, np.nansum(values)) & (values > 0)
        sheet.refuse(is_sum & is_named_total, column, f"and its {name} is the sum of the others. Delete the row.")


def null_if_empty(cells: Any) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(cells, ""), None, cells)


def integer_column(sheet: Sheet, column: str) -> np.ndarray:
    """Returns whole numbers from 0. `3.0` is one, as pandas writes it, but `3.000` may be three thousand."""
    cells = pc.utf8_trim_whitespace(sheet[column])
    sheet.refuse(~_fits(cells, r"\d{1,18}([.,]00?)?"), column, "but a whole number from 0 up is needed.")
    return pc.replace_substring_regex(cells, r"[.,]0+$", "").cast(pa.int64()).to_numpy()


def number_column(sheet: Sheet, column: str, *, may_be_empty: bool = False, counts: bool = False) -> np.ndarray:
    """Returns finite numbers, and NaN for an empty cell. The whole column decides what a comma or a point means."""
    cells = pc.utf8_trim_whitespace(sheet[column])
    is_empty = np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(NO_NUMBER))) & may_be_empty
    # A spreadsheet parts cells with semicolons where its numbers have decimal commas.
    is_decimal = sheet.delimiter == ";" and not counts
    cells = _without_commas(sheet, column, pc.if_else(is_empty, "0", cells), is_decimal)
    sheet.refuse(~_fits(cells, _PLAIN), column, "but a number such as 1234.5 is needed.")
    numbers = cells.cast(pa.float64()).to_numpy()
    sheet.refuse(~np.isfinite(numbers), column, "which is too large.")

    # Where a point may group thousands, some number has to show that it does not.
    has_point = np.asarray(pc.match_substring(sheet[column], "."))
    if sheet.typed_as_text is not None:
        has_point = has_point & np.asarray(pc.is_in(cells, pa.array(sheet.typed_as_text, pa.string())))
    if has_point.any() and _fits(cells, _GROUPED_BY_POINTS)[has_point].all():
        has_decimal_commas = any(_fits(other, _SURELY_DECIMAL_COMMA).any() for other in sheet.cells.columns)
        if sheet.delimiter == ";" or (counts and sheet.delimiter) or sheet.typed_as_text or has_decimal_commas:
            sheet.refuse(has_point, column, _ambiguous("point"))
    return np.where(is_empty, np.nan, numbers)


def _without_commas(sheet: Sheet, column: str, cells: pa.ChunkedArray, prefers_decimal: bool) -> pa.ChunkedArray:
    has_comma = np.asarray(pc.match_substring(cells, ","))
    if not has_comma.any():
        return cells
    is_decimal = _fits(cells, _DECIMAL_COMMA)
    is_grouped = _fits(cells, _GROUPED_BY_COMMAS) | _fits(cells, _PLAIN)
    sheet.refuse(~is_decimal & ~is_grouped, column, "but a number such as 1234.5 is needed.")
    if is_decimal.all() == is_grouped.all() and not (prefers_decimal and is_decimal.all()):
        sheet.refuse(has_comma, column, _ambiguous("comma"))
    return pc.replace_substring(cells, ",", "." if is_decimal.all() else "")


def _ambiguous(mark: str) -> str:
    return (
        f"where the {mark} may mark either decimals or thousands. "
        "Write thousands without a mark (1234), and decimals with a point and a fourth digit (1.2340)."
    )


def _fits(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"))
