"""Similarity matrices with labels: a square table, or an array of them by participant."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers import limits
from semlake.extract.readers.activations import opened_arrays
from semlake.extract.readers.cells import normalize_word, number_column
from semlake.extract.readers.files import FileLike, InputFile, existing_input, explained_failures
from semlake.extract.readers.layouts import Layout, MissingColumnsError, name_key
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

MIN_LABELS = 4
ROUNDING = 0.01
"""Two mirrored cells may differ by this share of the values' range, and are then averaged."""
MOST_PAIRS = 0.9
"""If this share of the pairs is at least as alike as a label is to itself, the file is not of the kind it is said."""
_NO_VALUE = r"(?i)^\s*([-–—]|[+-]?inf(inity)?)\s*$"
_HOW_TO_SAVE = "Save it with numpy.savez(file, labels=numpy.array(labels, dtype=str), matrices=matrices)."
_HOW_TO_WRITE = "A matrix has its labels in the first row, and the same labels in the first column."


class _Square(Layout):
    """Any row of enough cells is a header. Labels keep their letter case, so the columns go by their places."""

    def missing(self, names: Sequence[str]) -> list[str]:
        return [] if sum(bool(name.strip()) for name in names) >= MIN_LABELS else list(self.needed)

    def rename(self, names: Sequence[str], file: InputFile) -> list[str]:
        return [str(place) if name.strip() or not place else "" for place, name in enumerate(names)]


def read_matrices(source: FileLike, kind: str) -> pa.Table:
    """Returns the rows of each participant's matrix, which is symmetric, whole, and higher for what is more alike."""
    file = existing_input(source)
    labels, values = _arrays(file) if file.suffix == ".npz" else _table(file)
    for place, own in enumerate(values):
        own[:] = _symmetric(own, labels, _where(file, place, values))
    labels, values = _whole(labels, values, file)
    for place, own in enumerate(values):
        _check_kind(own, kind, _where(file, place, values))
    cells = pa.array((values if kind == "similarity" else 0 - values).ravel())
    return pa.table(
        {
            "matrix": np.repeat(np.arange(len(values)), len(labels)),
            "label": labels * len(values),
            "similarities": pa.FixedSizeListArray.from_arrays(cells, len(labels)),
        }
    )


def _where(file: InputFile, place: int, values: np.ndarray) -> str:
    return f"{file}, matrix {place + 1} of {len(values)}" if len(values) > 1 else str(file)


def _checked(labels: Sequence[str], file: InputFile) -> list[str]:
    spelled = list(map(normalize_word, labels))
    if "" in spelled:
        raise SemlakeError(f"{file}: label {spelled.index('') + 1} is empty. Fill it in.")
    if twice := [label for label, n in Counter(spelled).items() if n > 1]:
        raise SemlakeError(f"{file} has the label {twice[0][:80]!r} twice. Give each row and column its own.")
    return spelled


def _arrays(file: InputFile) -> tuple[list[str], np.ndarray]:
    most_bytes = 9 * limits.MAX_MATRIX_CELLS  # eight bytes a cell, and room for the labels
    with explained_failures(file), opened_arrays(file.path, most_bytes, _HOW_TO_SAVE) as arrays:
        if absent := [name for name in ("labels", "matrices") if name not in arrays]:
            raise SemlakeError(f"{file} has no array `{absent[0]}`, only {arrays.files}. {_HOW_TO_SAVE}")
        names, values = np.asarray(arrays["labels"]), np.asarray(arrays["matrices"])
        if names.ndim != 1 or names.dtype.kind not in "USiu":
            raise SemlakeError(f"{file}: `labels` is not a flat array of strings. {_HOW_TO_SAVE}")
        limits.check_limit((n := len(names)) ** 2, limits.MAX_MATRIX_CELLS, "cells", file)
        labels = _checked([each.decode() if isinstance(each, bytes) else str(each) for each in names.tolist()], file)
    if values.dtype.kind not in "fiub":
        raise SemlakeError(f"{file}: `matrices` holds {values.dtype}. Convert it to float64.")
    is_square = values.ndim in (2, 3) and values.shape[-2:] == (n, n)
    n_cells = n * n if is_square else n * (n - 1) // 2
    if not values.size or not (is_square or (values.ndim in (1, 2) and values.shape[-1] == n_cells)):
        raise SemlakeError(
            f"{file}: `matrices` has the shape {values.shape}. With {n:,} labels it must be [participant, {n}, {n}], "
            f"or [participant, {n * (n - 1) // 2}] for the pairs above the diagonal, row by row."
        )
    limits.check_limit(n_matrices := values.size // n_cells, limits.MAX_MATRICES, "matrices", file)
    limits.check_limit(n_matrices * n * n, limits.MAX_MATRIX_CELLS, "cells", file)
    squares = np.full((n_matrices, n, n), np.nan)
    squares[:, np.ones((n, n), bool) if is_square else ~np.tri(n, dtype=bool)] = values.reshape(n_matrices, -1)
    squares[np.isinf(squares)] = np.nan  # Fisher's z of a label with itself is infinite
    return labels, squares


def _table(file: InputFile) -> tuple[list[str], np.ndarray]:
    try:
        sheet = read_sheet(file, [_Square(("labels",))], limits.MAX_COLUMNS)
    except MissingColumnsError:
        raise SemlakeError(f"{file} has no row of {MIN_LABELS} or more labels. {_HOW_TO_WRITE}") from None
    heads = {name: normalize_word(sheet.header[int(name)]) for name in sheet.cells.column_names}
    rows = _row_labels(sheet, heads)
    # A header may be in capitals, and R writes its spaces as points. The rows have the labels as they are meant.
    spelled = {name_key(row): row for row in set(rows) - set(heads.values())}
    columns = _checked([head if head in rows else spelled.get(name_key(head), head) for head in heads.values()], file)
    rows = _checked(rows, file) if rows else columns
    # A triangle without its diagonal has no row for the first label and no column for the last, or the reverse.
    if set(rows) == set(columns) or rows[:-1] == columns[1:] or rows[1:] == columns[:-1]:
        labels = list(dict.fromkeys([*rows, *columns] if rows[1:] == columns[:-1] else [*columns, *rows]))
    else:
        lone = next(label for label in (*rows, *columns) if (label in rows) != (label in columns))
        has, lacks = ("row", "column") if lone in rows else ("column", "row")
        raise SemlakeError(f"{file} has a {has} for {lone[:80]!r}, and no {lacks}. {_HOW_TO_WRITE}")
    # The cells are read as one column, so that all of them together decide what a comma means.
    cells = pa.concat_arrays([sheet[name].combine_chunks() for name in heads])
    cells = pa.table({"a cell": pc.replace_substring_regex(cells, _NO_VALUE, "")})
    flat = replace(sheet, cells=cells, places=np.tile(sheet.places, len(heads)))
    places, values = {label: place for place, label in enumerate(labels)}, np.full((len(labels),) * 2, np.nan)
    cut = np.ix_([places[label] for label in rows], [places[label] for label in columns])
    values[cut] = number_column(flat, "a cell", may_be_empty=True).reshape(len(heads), -1).T
    return labels, values[None]


def _row_labels(sheet: Sheet, heads: dict[str, str]) -> list[str]:
    """Takes their column out of `heads`: the first, or in Parquet the last. With none, rows go as the columns do."""
    keys = set(map(name_key, heads.values()))
    for name in ("0", next(reversed(heads))):
        cells = [normalize_word(cell) for cell in sheet[name].to_pylist()]
        # A number in the corner shows that the first row and column hold values, which are alike by symmetry.
        is_corner = heads[name] not in cells and not re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", heads[name])
        if is_corner and 2 * sum(name_key(cell) in keys for cell in cells) > len(cells):
            del heads[name]
            return cells
    if len(heads) != len(sheet) or not heads["0"]:
        raise SemlakeError(
            f"{sheet.path} has rows that begin with {sheet['0'][0].as_py()[:40]!r} and the like, under a header with "
            f"{heads[next(reversed(heads))][:40]!r} and the like. {_HOW_TO_WRITE}"
        )
    return []


def _symmetric(values: np.ndarray, labels: list[str], where: str) -> np.ndarray:
    """Fills each empty cell from its mirror image. A triangle that is all 0 is empty, as `numpy.triu` leaves it."""
    below = np.tri(len(values), k=-1, dtype=bool)
    for side in (below, below.T):
        if (values[side] == 0).all() and np.nan_to_num(values.T[side]).any():
            values = np.where(side, np.nan, values)
    values = np.where(np.isnan(values), values.T, values)
    gaps, pairs = np.nan_to_num(np.abs(values - values.T)), values[below & ~np.isnan(values)]
    if len(pairs) and gaps.max() > ROUNDING * np.ptp(pairs):
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        raise SemlakeError(
            f"{where} is not symmetric: {labels[row]!r} and {labels[column]!r} have {values[row, column]:g} one way "
            f"and {values[column, row]:g} the other. If both directions are meant, average it with its transpose."
        )
    return values / 2 + values.T / 2


def _whole(labels: list[str], values: np.ndarray, file: InputFile) -> tuple[list[str], np.ndarray]:
    """A label that one participant has no value for is left out of all, so that they are compared on the same pairs."""
    is_lacked = (np.isnan(values) | np.eye(len(labels), dtype=bool)).all(axis=2).any(axis=0)
    kept = [label for label, lacked in zip(labels, is_lacked, strict=True) if not lacked]
    if len(kept) < MIN_LABELS:
        raise SemlakeError(f"{file} has values for {len(kept)} labels throughout, and needs {MIN_LABELS} or more.")
    if is_lacked.any():
        first = labels[is_lacked.argmax()]
        log.warning("%s: left out %s labels whose row and column are empty, such as %r.", file, is_lacked.sum(), first)
        values = values[:, ~is_lacked][:, :, ~is_lacked]
    if (is_missing := np.isnan(values) & ~np.eye(len(kept), dtype=bool)).any():
        place, row, column = np.unravel_index(is_missing.argmax(), is_missing.shape)
        raise SemlakeError(
            f"{_where(file, int(place), values)} has no finite value for {kept[row]!r} and {kept[column]!r} (pairs "
            f"without one: {is_missing.sum() // 2:,}). Every pair needs one. Delete such labels, or give the pairs "
            "of words that you have as [[ratings]]."
        )
    return kept, values


def _check_kind(values: np.ndarray, kind: str, where: str) -> None:
    pairs, own = values[np.tri(len(values), k=-1, dtype=bool)], values.diagonal()
    if not np.ptp(pairs):
        raise SemlakeError(f"{where} gives every pair the value {pairs[0]:g}, so nothing can correlate with it.")
    if len(own := own[~np.isnan(own)]):
        sign, other = (1, "dissimilarity") if kind == "similarity" else (-1, "similarity")
        more_alike = sign * (pairs - np.median(own))
        if (more_alike >= 0).mean() >= MOST_PAIRS and more_alike.mean() > 0:
            raise SemlakeError(
                f'{where} is said to be of kind = "{kind}", but its diagonal ({np.median(own):g}) would then make '
                f'a label less like itself than like the others. Write kind = "{other}". If the diagonal only '
                "holds a placeholder, leave it empty."
            )
