"""A model's answer can be of any length, so no array or page may take its size from one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LONGEST_WORD_SHOWN, LONGEST_ANSWER_SHOWN = 40, 300


def numbered(values: Sequence[Any] | np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Returns the distinct values in order, and each value's place among them.

    `np.unique` would first give every string the room of the longest.
    """
    places = {value: place for place, value in enumerate(sorted(set(values)))}
    return list(places), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def shortened(text: str, longest: int = LONGEST_ANSWER_SHOWN) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
