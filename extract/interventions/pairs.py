"""Finds the pairs of items between which states are patched, and the item that is each one's control."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from semlake.extract.paradigms.trials import shuffled

Row = Mapping[str, str | None]
Cells = dict[str, tuple[list[str], list[str]]]
"""Each group has some items of the first level, and some of the second."""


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


def find_pairs(
    rows: Mapping[str, Row],
    factor: str,
    within: str,
    levels: Sequence[str] | None,
    matched: Sequence[str] | None,
    most_groups: int,
    seed: int,
) -> Pairing:
    """Takes each item's columns by its id. Raises ValueError with what is wrong."""
    columns = next(iter(rows.values()))
    if unknown := [name for name in (factor, within, *(matched or ())) if name not in columns]:
        known = ", ".join(name for name, value in columns.items() if value is not None)
        raise ValueError(f"the texts have no column {unknown[0]!r}. They have: {known}")
    levels = _levels([row[factor] for row in rows.values() if row[within]], factor, levels)
    cells: Cells = defaultdict(lambda: ([], []))
    for item, row in rows.items():
        if (group := row[within]) and (level := row[factor]) in levels:
            cells[group][levels.index(level)].append(item)
    n_items = sum(len(cell) for own in cells.values() for cell in own)
    cells = {group: own for group, own in cells.items() if all(own)}
    if matched is None:
        matched = _crossed_columns(rows, cells, factor) if cells else []
    pairs = {group: found for group, own in cells.items() if (found := _pairs(rows, group, own, matched, factor))}
    if len(pairs) < 2:
        raise ValueError(
            f"patching needs at least two groups of `{within}` in which a pair of items differs in `{factor}`"
            f"{f' and agrees in {_listed(matched)}' * bool(matched)}, and the texts have {len(pairs)}"
        )
    names = list(pairs)
    chosen = [names[place] for place in shuffled(len(names), seed, "patch")[:most_groups]]

    def control(item: str, side: int, group: str) -> str:
        others = (pair[side] for pair in pairs[group])
        return max(others, key=lambda other: sum(rows[other][name] == rows[item][name] for name in matched))

    groups = {
        group: [
            Receiver(pair[side], level, pair[1 - side], control(pair[side], side, following))
            for pair in pairs[group]
            for side, level in enumerate(levels)
        ]
        for group, following in zip(chosen, [*chosen[1:], chosen[0]], strict=True)
    }
    return Pairing(groups, list(matched), n_items - 2 * sum(map(len, pairs.values())))


def _levels(values: Sequence[str | None], factor: str, named: Sequence[str] | None) -> list[str]:
    found = list(dict.fromkeys(filter(None, values)))
    shown = ", ".join(found[:12]) or "none"
    if unknown := [level for level in named or () if level not in found]:
        raise ValueError(f"`{factor}` has no level {unknown[0]!r}. Its levels are: {shown}")
    if not named and len(found) != 2:
        advice = f'. Name two, as in levels = ["{found[0]}", "{found[1]}"]' if len(found) > 2 else ""
        raise ValueError(f"patching is between two levels of `{factor}`, which has {len(found):,}: {shown}{advice}")
    return list(named or found)


def _crossed_columns(rows: Mapping[str, Row], cells: Cells, factor: str) -> list[str]:
    """Returns the design's other factors: in the fullest groups they vary, and have the same values at both levels."""
    sizes = {group: len(first) + len(second) for group, (first, second) in cells.items()}
    if (most := max(sizes.values())) == 2:
        return []
    fullest = [group for group, size in sizes.items() if size == most]

    def is_crossed(names: Sequence[str], group: str) -> bool:
        first, second = (Counter(_values(rows[item], names) for item in cell) for cell in cells[group])
        return first == second

    crossed = [
        name
        for name in next(iter(rows.values()))
        if all(is_crossed([name], group) for group in fullest)
        and any(len({rows[item][name] for item in cells[group][0]}) > 1 for group in fullest)
    ]
    if clash := next((group for group in fullest if crossed and not is_crossed(crossed, group)), None):
        raise ValueError(
            f"the columns {_listed(crossed)} would pair the items of the group {clash!r} in different ways. Name those "
            f'in which two items that differ in `{factor}` must agree, as in matched = ["{crossed[0]}"]'
        )
    return crossed


def _pairs(
    rows: Mapping[str, Row], group: str, cells: Sequence[Sequence[str]], matched: Sequence[str], factor: str
) -> list[tuple[str, str]]:
    first, second = sides = [dict[tuple[str | None, ...], str]() for _ in cells]
    for side, cell in zip(sides, cells, strict=True):
        for item in cell:
            if (rival := side.setdefault(_values(rows[item], matched), item)) != item:
                raise ValueError(
                    f"the items {rival!r} and {item!r} of the group {group!r} have the same "
                    f"{_listed([factor, *matched])}, so it is not clear which item each is paired with. Name the "
                    'columns in which the two items of a pair agree, as in matched = ["distance"]'
                )
    return [(item, second[values]) for values, item in first.items() if values in second]


def _values(row: Row, names: Sequence[str]) -> tuple[str | None, ...]:
    return tuple(row[name] for name in names)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
