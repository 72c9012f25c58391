"""The label and group columns of a set of texts, checked before anything is measured."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.strings import numbered
from semlake.lake.errors import SemlakeError


@dataclass(frozen=True, eq=False)
class Column:
    """Item i has the value `values[codes[i]]`."""

    name: str
    values: list[str]
    codes: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """A design is a label and its group columns. A column that is not `nested` is crossed with the label."""

    label: Column
    groups: dict[str, Column]
    nested: frozenset[str]


def encode_column(name: str, cells: ArrayLike, n_items: int | None = None) -> Column:
    """Numbers a column's values, which are compared and sorted as text."""
    cells = np.asarray(cells, dtype=object)
    if cells.ndim != 1 or n_items not in (None, len(cells)):
        expected = "" if n_items is None else f" ({n_items})"
        raise SemlakeError(f"{name!r} has shape {cells.shape}. Give one value for each item{expected}.")
    n_missing = sum(cell is None or (isinstance(cell, float) and np.isnan(cell)) for cell in cells)
    if n_missing:
        raise SemlakeError(f"{name!r} has no value for {n_missing} item(s). Fill them in or leave them out.")
    return Column(name, *numbered(list(map(str, cells))))


def make_design(
    labels: ArrayLike,
    groups: Mapping[str, ArrayLike] | None = None,
    nested: Collection[str] = (),
    *,
    name: str = "label",
) -> Design:
    """Checks a design.

    In a `nested` column, one value under two classes is two different groups. A column whose every
    value occurs under one class only is nested whether or not it is named here.
    """
    label = encode_column(name, labels)
    if len(label.values) < 2:
        found = f"only one class, {label.values[0]!r}" if label.values else "no items"
        raise SemlakeError(f"{name!r} has {found}. Choose a label with at least two classes.")
    columns = {key: encode_column(key, cells, len(label.codes)) for key, cells in (groups or {}).items()}
    check_names(nested, columns)
    found_nested = set()
    for key, column in columns.items():
        if key in nested:
            column = columns[key] = _split_by_class(column, label)
        occurs = class_table(label, column)
        _check_confounding(label, column, occurs)
        if (occurs.sum(axis=0) == 1).all():
            found_nested.add(key)
    return Design(label, columns, frozenset(found_nested))


def class_table(label: Column, column: Column) -> np.ndarray:
    """Says whether each class occurs in each group: [class, group]."""
    occurs = np.zeros((len(label.values), len(column.values)), dtype=bool)
    occurs[label.codes, column.codes] = True
    return occurs


def check_names(names: Collection[str], groups: Mapping[str, Column]) -> None:
    for name in names:
        if name not in groups:
            raise SemlakeError(f"{name!r} is not a group column. The group columns are: {list(groups)}.")


def check_points(points: ArrayLike, n_items: int | None = None) -> np.ndarray:
    """Returns the points as finite float64 [item, dim]."""
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or points.size == 0 or n_items not in (None, len(points)):
        expected = "item" if n_items is None else n_items
        raise SemlakeError(f"The features have shape {points.shape}. Give an array of [{expected}, dim].")
    bad_rows = np.flatnonzero(~np.isfinite(points).all(axis=1))
    if len(bad_rows):
        raise SemlakeError(
            f"{len(bad_rows)} row(s) of the features hold NaN or infinity, first row {bad_rows[0]}. "
            "Leave those items out."
        )
    return points


def _split_by_class(column: Column, label: Column) -> Column:
    n_values = len(column.values)
    pairs, codes = np.unique(label.codes * n_values + column.codes, return_inverse=True)
    return Column(column.name, [column.values[pair % n_values] for pair in pairs], codes)


def _check_confounding(label: Column, column: Column, occurs: np.ndarray) -> None:
    """Refuses a class that is exactly one group, and groups that are unions of whole classes."""
    in_one_group = occurs.sum(axis=1) == 1
    group = occurs.argmax(axis=1)
    is_alone = occurs.sum(axis=0)[group] == 1
    groups_are_unions = in_one_group.all() and len(column.values) > 1
    for code in np.flatnonzero(in_one_group & (is_alone | groups_are_unions)):
        raise SemlakeError(
            f"{label.name!r} is confounded with {column.name!r}: every item of class "
            f"{label.values[code]!r} has {column.name} = {column.values[group[code]]!r}, so an effect of one "
            f"cannot be told from an effect of the other. Give each class at least two values of "
            f"{column.name!r}."
        )
