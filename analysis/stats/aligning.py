"""Puts labelled arguments, such as DataFrames, in one order before a statistic sees them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from semlake.lake.errors import SemlakeError


def aligning(
    statistic: Callable[..., Any], *, square: tuple[str, ...] = (), rows: tuple[str, ...] = ()
) -> Callable[..., Any]:
    """`square` names its arguments that are [item, item], or lists of such, and `rows` those that begin with [item].

    Only the items that all labelled arguments have are used, in the order of the first.
    """

    @functools.wraps(statistic)
    def aligned(*positional: Any, **named: Any) -> Any:
        bound = inspect.signature(statistic).bind(*positional, **named)
        given = {
            name: _unwrapped(bound.arguments[name])
            for name in (*square, *rows)
            if bound.arguments.get(name) is not None
        }
        is_list = {
            name: name in square and isinstance(value, list) and bool(value) and getattr(value[0], "ndim", 0) == 2
            for name, value in given.items()
        }
        parts = [each for name, value in given.items() for each in (value if is_list[name] else [value])]
        labelled = [each for each in parts if hasattr(each, "loc")]
        if not labelled:
            return statistic(*positional, **named)
        if any(each.index.has_duplicates for each in labelled) and not all(
            each.index.equals(labelled[0].index) for each in labelled
        ):
            raise SemlakeError("An argument has the same label twice, so its rows cannot be matched with the others'.")
        common = functools.reduce(lambda kept, each: kept[kept.isin(each.index)], labelled, labelled[0].index)
        if not len(common):
            raise SemlakeError("The arguments have no label in common. Index each of them by word or item.")
        if len(labelled) < len(parts) and not all(each.index.equals(common) for each in labelled):
            raise SemlakeError(
                "The labelled arguments differ in their labels or their order, so an unlabelled one cannot be matched."
            )
        for name, value in given.items():
            ordered = [_ordered(each, common, name in square) for each in (value if is_list[name] else [value])]
            bound.arguments[name] = ordered if is_list[name] else ordered[0]
        return statistic(*bound.args, **bound.kwargs)

    return aligned


def _unwrapped(value: Any) -> Any:
    """Returns xarray's arrays as pandas's."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "ndim") and value[0].ndim == 2:
        return list(map(_unwrapped, value))
    return value.to_pandas() if hasattr(value, "coords") else value


def _ordered(value: Any, labels: Any, is_square: bool) -> Any:
    if not hasattr(value, "loc"):
        return value
    if is_square and set(value.columns) == set(value.index):
        return (
            value if value.index.equals(labels) and value.columns.equals(labels) else value.loc[labels, labels]
        ).to_numpy()
    if is_square and not value.index.equals(labels):
        raise SemlakeError("A similarity matrix must have the same labels on its rows and on its columns.")
    return (value if value.index.equals(labels) else value.loc[labels]).to_numpy()
