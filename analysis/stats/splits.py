"""Cross-validation folds. Every item is tested exactly once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlake.analysis.stats.design import Column, Design, check_names, class_table
from semlake.analysis.stats.jackknife import JACKKNIFE_GROUPS
from semlake.analysis.stats.sampling import random_order
from semlake.lake.errors import SemlakeError

STRATIFIED_FOLDS = 5
MAX_FOLDS = 20


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def make_folds(
    design: Design, held_out: Sequence[str] = (), *, max_folds: int = MAX_FOLDS, seed: int = 0
) -> list[Fold]:
    """Returns folds in which a test item shares no value of a `held_out` column with a training item.

    A fold holds out one group of a crossed column, and one group of each class of a nested one. A column
    with more groups than `max_folds` has them bundled; several columns multiply their numbers of folds.
    With no column the split is stratified 80/20, which is the only one that uses `seed`.
    """
    check_names(held_out, design.groups)
    if not held_out:
        return _stratified_folds(design.label, seed)
    bundles = np.column_stack([bundle_groups(design, name, max_folds) for name in held_out])
    folds = []
    for cell in np.unique(bundles, axis=0):
        shared = bundles == cell
        folds.append(Fold(np.flatnonzero(~shared.any(axis=1)), np.flatnonzero(shared.all(axis=1))))
        _check_training_classes(design, held_out, shared)
    return folds


def groupings(design: Design, held_out: Sequence[str]) -> list[np.ndarray]:
    """Returns what a jackknife leaves out in turn: the groups of the held-out columns, else of all, else the items.

    Of many groups or items, a fiftieth goes at a time.
    """
    columns = [design.groups[name].codes for name in held_out or design.groups] or [np.arange(len(design.label.codes))]
    return [(random_order(codes.max() + 1) % JACKKNIFE_GROUPS)[codes] for codes in columns]


def bundle_groups(design: Design, name: str, max_folds: int) -> np.ndarray:
    """Returns for each item the number of the bundle with which its group is held out."""
    if max_folds < 2:
        raise SemlakeError(f"max_folds is {max_folds}. Cross-validation needs at least 2.")
    column = design.groups[name]
    occurs = class_table(design.label, column)
    if name in design.nested:
        place = ((occurs.cumsum(axis=1) - 1) * occurs).sum(axis=0)
    else:
        # Dealing the groups out in the order of their rarest class spreads that class over the bundles.
        rarity = occurs.sum(axis=1).argsort(kind="stable").argsort()
        rarest = np.where(occurs, rarity[:, None], len(rarity)).min(axis=0)
        place = rarest.argsort(kind="stable").argsort()
    return (place % max_folds)[column.codes]


def _stratified_folds(label: Column, seed: int) -> list[Fold]:
    from sklearn.model_selection import StratifiedKFold  # slow to import

    sizes = np.bincount(label.codes)
    if sizes.min() < 2:
        raise SemlakeError(
            f"Class {label.values[sizes.argmin()]!r} of {label.name!r} has only one item, so it is missing "
            "from a training fold. Add items to it or leave it out."
        )
    splitter = StratifiedKFold(min(STRATIFIED_FOLDS, sizes.min()), shuffle=True, random_state=seed)
    return [Fold(train, test) for train, test in splitter.split(label.codes, label.codes)]


def _check_training_classes(design: Design, held_out: Sequence[str], shared: np.ndarray) -> None:
    label = design.label
    trained = np.bincount(label.codes[~shared.any(axis=1)], minlength=len(label.values))
    if trained.all():
        return
    missing = trained.argmin()
    held = []
    for name, is_held in zip(held_out, shared.T, strict=True):
        column = design.groups[name]
        codes = np.unique(column.codes[is_held & (label.codes == missing)])
        if len(codes):
            values = ", ".join(repr(column.values[code]) for code in codes[:5])
            held.append(f"{name} = {values}{', ...' if len(codes) > 5 else ''}")
    raise SemlakeError(
        f"Class {label.values[missing]!r} of {label.name!r} is missing from the training fold that holds out "
        f"{' and '.join(held)}. Add items of that class in other groups, or leave the class out."
    )
