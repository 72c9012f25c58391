"""Finds the pairs of items between which states are patched, and the item that is each one's control."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import shuffled

Columns = Mapping[str, pa.ChunkedArray]


class Receiver(NamedTuple):
    item: str
    level: str
    donor: str
    """This is the other item of its pair."""
    other: str
    """This is an item of its own level, from another group."""


class Pairing(NamedTuple):
    groups: dict[str, list[Receiver]]
    """They are a random sample, in which each group takes its controls from the next."""
    matched: list[str]
    """The two items of a pair agree in these columns."""
    n_unpaired: int
    n_unmeasurable: int
    """So many pairs are left out, because the measure cannot be taken of one of their items."""

    @property
    def receivers(self) -> list[Receiver]:
        return [each for group in self.groups.values() for each in group]


def find_pairs(
    ids: pa.ChunkedArray,
    columns: Columns,
    factor: str,
    within: str,
    levels: Sequence[str] | None = None,
    matched: Sequence[str] | None = None,
    most_groups: int | None = None,
    seed: int = 0,
    is_measurable: np.ndarray | None = None,
) -> Pairing:
    """An item with no level or no group is a filler, and takes no part. Raises ValueError with what is wrong."""
    if unknown := [name for name in (factor, within, *(matched or ())) if name not in columns]:
        known = ", ".join(name for name, values in columns.items() if values.null_count < len(values))
        raise ValueError(f"the texts have no column {unknown[0]!r}. They have: {known}")
    has_group = pc.is_valid(columns[within])
    levels = _levels(ids.filter(has_group), columns[factor].filter(has_group), factor, levels)
    kept = pc.and_(has_group, pc.is_in(columns[factor], pa.array(levels)))
    design = _Design(ids.filter(kept), {name: each.filter(kept) for name, each in columns.items()}, factor, within)
    sides = pc.equal(design.columns[factor], levels[1]).to_numpy().astype(int)
    matched = design.crossed_columns(sides) if matched is None else matched
    pairs = every = design.pairs(sides, matched)
    if is_measurable is not None:
        # If these items were dropped before the pairing, those that remain could pair up across another factor.
        pairs = every[is_measurable[kept.to_numpy()][every].all(axis=1)]
    n_unmeasurable = len(every) - len(pairs)
    if len(paired := np.unique(design.groups[pairs[:, 0]])) < 2:
        raise ValueError(
            f"patching needs at least two groups of `{within}` in which a pair of items differs in `{factor}`"
            f"{f' and agrees in {_listed(matched)}' * bool(matched)}, and the texts have {len(paired)}"
            + ", without the pairs in which the measured region is missing, empty or first"
            * bool(n_unmeasurable)
        )
    chosen, group_of = paired[shuffled(len(paired), seed, "patch")[:most_groups]], design.groups[pairs[:, 0]]
    by_group = [pairs[slice(*np.searchsorted(group_of, [group, group + 1]))] for group in chosen]
    values = np.column_stack([design.groups * 0, *(_codes(design.columns[name]) for name in matched)])
    groups: dict[str, list[Receiver]] = {}
    for own, following in zip(by_group, [*by_group[1:], by_group[0]], strict=True):
        receivers = groups[design.group(own[0, 0])] = []
        for (pair, side), item in np.ndenumerate(own):
            other = following[(values[following[:, side]] == values[item]).sum(axis=1).argmax(), side]
            receivers.append(Receiver(design.id(item), levels[side], design.id(own[pair, 1 - side]), design.id(other)))
    return Pairing(groups, list(matched), len(sides) - every.size, n_unmeasurable)


class _Design:
    """Items are known by their places here. `sides` says of each whether it has the first level or the second."""

    def __init__(self, ids: pa.ChunkedArray, columns: Columns, factor: str, within: str) -> None:
        self._ids, self.columns, self._factor, self._within = ids, columns, factor, within
        self.groups = _codes(columns[within])

    def id(self, item: int) -> str:
        return self._ids[int(item)].as_py()

    def group(self, item: int) -> str:
        return self.columns[self._within][int(item)].as_py()

    def crossed_columns(self, sides: np.ndarray) -> list[str]:
        """Returns the design's other factors: in the fullest groups they vary, with the same values at both levels."""
        counts = np.bincount(2 * self.groups + sides, minlength=2 * self.groups.max() + 2).reshape(-1, 2)
        is_even = counts[:, 0] == counts[:, 1]
        if (size := counts[is_even].max(initial=0)) < 2:
            return []
        fullest = np.flatnonzero((counts == size).all(axis=1)[self.groups])
        cells = fullest[np.lexsort((sides[fullest], self.groups[fullest]))].reshape(-1, 2, size)

        def are_alike(codes: np.ndarray) -> np.ndarray:
            first, second = np.sort(codes[cells]).swapaxes(0, 1)
            return (first == second).all(axis=1)

        every = ((name, _codes(values)) for name, values in self.columns.items())
        crossed = [name for name, codes in every if np.ptp(codes[cells], axis=2).any() and are_alike(codes).all()]
        if not (agree := are_alike(self._keys(crossed))).all():
            raise ValueError(
                f"the columns {_listed(crossed)} would pair the items of the group "
                f"{self.group(cells[agree.argmin(), 0, 0])!r} in different ways. Name those in which two items that "
                f'differ in `{self._factor}` must agree, as in matched = ["{crossed[0]}"]'
            )
        return crossed

    def pairs(self, sides: np.ndarray, matched: Sequence[str]) -> np.ndarray:
        """Returns [pair, side], in the order of the groups."""
        keys = self._keys(matched)
        order = np.lexsort((sides, keys))
        same_key, same_side = np.diff(keys[order]) == 0, np.diff(sides[order]) == 0
        has_partner = np.isin(keys, np.intersect1d(keys[sides == 0], keys[sides == 1]))
        if len(rivals := np.flatnonzero(same_key & same_side & has_partner[order[1:]])):
            one, other = order[rivals[0] :][:2]
            raise ValueError(
                f"the items {self.id(one)!r} and {self.id(other)!r} of the group {self.group(one)!r} have the same "
                f"{_listed([self._factor, *matched])}, so it is not clear which item each is paired with. Name the "
                'columns in which the two items of a pair agree, as in matched = ["distance"]'
            )
        return order[has_partner[order]].reshape(-1, 2)

    def _keys(self, names: Sequence[str]) -> np.ndarray:
        """Items have one key if they are of one group and agree in these columns."""
        keys = self.groups
        for name in names:
            keys = np.unique(keys * len(keys) + _codes(self.columns[name]), return_inverse=True)[1]
        return keys


def _levels(ids: pa.ChunkedArray, values: pa.ChunkedArray, factor: str, named: Sequence[str] | None) -> list[str]:
    counts = {each["values"]: each["counts"] for each in pc.value_counts(values.drop_null()).to_pylist()}
    found, usual = list(counts), dict[str, str]()
    for level in sorted(counts, key=lambda level: -counts[level]):
        other = usual.setdefault(level.casefold().rstrip(". "), level)
        # Two levels that differ in nothing else, and are about as frequent, are what the experiment is about.
        if other != level and (len(counts) > 2 or 2 * counts[level] <= counts[other]):
            item = ids[pc.index(values, level).as_py()].as_py()
            raise ValueError(
                f"the item {item!r} has {level!r} as its `{factor}`, and others have {other!r}. Write them alike"
            )
    shown = ", ".join(found[:12]) or "none"
    if unknown := [level for level in named or () if level not in counts]:
        raise ValueError(f"`{factor}` has no level {unknown[0]!r}. Its levels are: {shown}")
    if not named and len(found) != 2:
        advice = f'. Name two, as in levels = ["{found[0]}", "{found[1]}"]' if len(found) > 2 else ""
        raise ValueError(f"patching is between two levels of `{factor}`, which has {len(found):,}: {shown}{advice}")
    return list(named or found)


def _codes(values: pa.ChunkedArray) -> np.ndarray:
    """Numbers the values in the order of their first rows. An empty cell is a value like any other."""
    return pc.dictionary_encode(values.combine_chunks(), "encode").indices.to_numpy().astype(np.int64)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
