"""Label-permutation tests that allow for having looked at every layer.

A labelling is an array of class codes, one for each item. Row 0 of a set of labellings is the true one.
The items of a nested group share its wording, so they change their label together: permuting them one by
one would mistake an effect of the wording for an effect of the label.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from semlake.analysis.stats.design import Column, Design
from semlake.analysis.stats.splits import MAX_FOLDS, Fold, bundle_groups, make_folds
from semlake.lake.errors import SemlakeError

_TIE = 1e-12  # Renaming the classes gives the same score, but for the order of a sum.
_SKEW_PERMUTATIONS = 199
_SKEW_LEVEL = 0.1  # Lenient, as a missed skew gives false findings and a false alarm only a stricter split.


@dataclass(frozen=True, eq=False)
class ProbePermutations:
    """A probe's test uses this split, with these labellings [1 + permutations, item]."""

    held_out: tuple[str, ...]
    folds: list[Fold]
    labellings: np.ndarray


@dataclass(frozen=True, eq=False)
class Significance:
    """It has each layer's p-value, and the score that a permutation's best layer beats 5% of the time."""

    p_values: np.ndarray
    threshold: float


def permute_labels(design: Design, n_permutations: int, *, seed: int = 0) -> np.ndarray:
    """Returns labellings for a statistic without folds, such as the GDV.

    Whole nested groups trade labels; with none, items do, within the groups of the crossed columns.
    """
    if skewed := _skewed_columns(design):
        raise SemlakeError(
            f"{design.label.name!r} is partly confounded with {skewed[0]!r}, which is unevenly spread "
            "over its classes, so permuting the nested groups cannot tell them apart. Balance the design."
        )
    return _permute(design, np.zeros_like(design.label.codes), n_permutations, seed)


def probe_permutations(
    design: Design,
    n_permutations: int,
    held_out: Sequence[str] | None = None,
    *,
    max_folds: int = MAX_FOLDS,
    seed: int = 0,
) -> ProbePermutations:
    """Returns folds and labellings for a probe's test.

    By default it holds out the nested column, with any crossed column whose groups favour some classes;
    or else the first crossed column; or else it is stratified.
    Labels are traded as in `permute_labels`, but only among groups or items that are held out together.
    The folds were balanced for the true labels; this keeps them as balanced for every other labelling,
    which a valid test needs, and lets all labellings share them.
    """
    nested = _coarsest_nested(design)
    needed = [nested.name, *_skewed_columns(design)] if nested else []
    if held_out is None:
        held_out = needed or list(design.groups)[:1]
    for name in needed:
        if name not in held_out:
            raise SemlakeError(
                f"{name!r} is nested in {design.label.name!r} or unevenly spread over its classes, so the "
                "permutation test must hold it out."
            )
    folds = make_folds(design, held_out, max_folds=max_folds, seed=seed)
    if nested:
        blocks = bundle_groups(design, nested.name, max_folds)
    else:
        blocks = np.empty_like(design.label.codes)
        for number, fold in enumerate(folds):
            blocks[fold.test] = number
    return ProbePermutations(tuple(held_out), folds, _permute(design, blocks, n_permutations, seed))


def permuted_within(values: np.ndarray, bins: np.ndarray, n_permutations: int, seed: int = 0) -> np.ndarray:
    """Returns [1 + permutation, item], with the true values first."""
    return _shuffled(values, _members(bins), n_permutations, seed)


def against_maximum(scores: ArrayLike) -> Significance:
    """Tests scores[layer, labelling] for which higher is better, such as F1."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim != 2 or scores.shape[1] < 2 or not np.isfinite(scores).all():
        raise SemlakeError(
            f"The scores have shape {scores.shape} or are not finite. Give [layer, labelling], with the true "
            "labelling first and at least one permutation, and leave out layers that have no score."
        )
    best = scores[:, 1:].max(axis=0)
    n_as_good = (best >= scores[:, :1] - _TIE).sum(axis=1)
    return Significance((1 + n_as_good) / (1 + len(best)), float(np.quantile(best, 0.95)))


def standardized(scores: np.ndarray) -> np.ndarray:
    """Puts scores[layer, labelling] on one scale, so that a layer with a wide null does not drown the others."""
    return (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True).clip(min=1e-30)


def p_values(scores: np.ndarray) -> list[float | None]:
    """Tests scores[layer, labelling] against the maximum. With no permutation, each p-value is None."""
    return against_maximum(scores).p_values.tolist() if scores.shape[1] > 1 else [None] * len(scores)


def null_band(scores: np.ndarray) -> dict[str, float]:
    """Returns the columns that hold the middle 95% of the scores of permuted labels."""
    return dict(zip(("null_low", "null_high"), np.quantile(scores, [0.025, 0.975]).tolist(), strict=True))


def _permute(design: Design, blocks: np.ndarray, n_permutations: int, seed: int) -> np.ndarray:
    """Shuffles the labels of units (nested groups, or items) within the blocks that their items are in."""
    if n_permutations < 0:
        raise SemlakeError(f"The number of permutations is {n_permutations}. Give 0 or more.")
    if nested := _coarsest_nested(design):
        unit_of_item = nested.codes
    else:
        unit_of_item = np.arange(len(blocks))
        blocks = np.column_stack([blocks, *(column.codes for column in design.groups.values())])
    first_items = np.unique(unit_of_item, return_index=True)[1]
    labels = design.label.codes[first_items]
    block_of_unit = np.unique(blocks[first_items], axis=0, return_inverse=True)[1].ravel()
    mixed = [units for units in _members(block_of_unit) if np.ptp(labels[units]) > 0]
    if n_permutations and not mixed:
        raise SemlakeError(
            f"{design.label.name!r} cannot be permuted: it is confounded with {list(design.groups)} taken "
            "together, as no combination of their values has two classes. Use fewer group columns."
        )
    return _shuffled(labels, mixed, n_permutations, seed)[:, unit_of_item]


def _members(bins: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(bins == each) for each in np.unique(bins)]


def _shuffled(values: np.ndarray, groups: Sequence[np.ndarray], n_permutations: int, seed: int) -> np.ndarray:
    rng, labellings = np.random.default_rng(seed), np.tile(values, (1 + n_permutations, 1))
    for members in groups:
        labellings[1:, members] = rng.permuted(labellings[1:, members], axis=1)
    return labellings


def _skewed_columns(design: Design) -> list[str]:
    """Returns the crossed columns that go with the true labels more than with those of permuted nested groups.

    Such a column's effect would pass for the label's. Items that trade labels within it have no such risk.
    """
    crossed = [column for name, column in design.groups.items() if name not in design.nested]
    if not design.nested or not crossed:
        return []
    labellings = _permute(design, np.zeros_like(design.label.codes), _SKEW_PERMUTATIONS, seed=0)
    return [
        column.name
        for column in crossed
        if against_maximum([[_association(row, column) for row in labellings]]).p_values[0] <= _SKEW_LEVEL
    ]


def _association(codes: np.ndarray, column: Column) -> float:
    """Returns one plus the mean square contingency of a labelling and a column."""
    counts = np.zeros((codes.max() + 1, len(column.values)))
    np.add.at(counts, (codes, column.codes), 1)
    return (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum()


def _coarsest_nested(design: Design) -> Column | None:
    """Returns the nested column whose groups contain those of the others, as authors contain their books."""
    nested = [column for name, column in design.groups.items() if name in design.nested]
    if not nested:
        return None
    coarsest = min(nested, key=lambda column: len(column.values))
    for column in nested:
        if len(set(zip(column.codes, coarsest.codes, strict=True))) > len(column.values):
            raise SemlakeError(
                f"{design.label.name!r} cannot be permuted: {column.name!r} and {coarsest.name!r} are both "
                "nested in it, and neither lies within the other. Use one of them as a group column."
            )
    return coarsest
