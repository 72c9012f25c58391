"""The setting `by`, with which a result is also computed within each value of some columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import text
from semlake.lake.settings import Column, Section, as_list

MOST_SUBSETS = 1_000
SUBSET = text(
    "subset", "The value of the setting `by`, with ` / ` between those of several columns. Null for the whole."
)


class BySettings(Section):
    by: Annotated[list[Column], BeforeValidator(as_list)] = Field([], max_length=5)
    """Columns of the texts. The result is then also computed within each of their values, which is its `subset`."""


def subsets(columns: Mapping[str, Sequence[Any]], by: Sequence[str]) -> Iterator[tuple[str | None, np.ndarray]]:
    """Yields None with a mask of all items, and then each subset with its mask, in the order of their first rows.

    An item that has no value in one of the columns is in no subset.
    """
    yield None, np.ones(len(next(iter(columns.values()), ())), bool)
    rows = zip(*(columns[name] for name in by), strict=True)
    names = [None if None in row else " / ".join(map(str, row)) for row in rows]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}
    if len(numbers) > MOST_SUBSETS:
        raise SemlakeError(
            f"`by` makes {len(numbers):,} subsets of {', '.join(by)}, and the limit is {MOST_SUBSETS:,}."
        )
    codes = np.array([numbers.get(name or "", -1) for name in names])
    for name, number in numbers.items():
        yield name, codes == number
