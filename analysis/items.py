"""The words or texts that the rows of an array stand for."""

from collections.abc import Iterable, Sequence

import numpy as np

from semlake.lake.spelling import places_among


class Items(list[str]):
    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(names)
        self.places = {name: place for place, name in enumerate(self)}

    def mask(self, names: Iterable[str]) -> np.ndarray:
        found = np.zeros(len(self), bool)
        found[[self.places[name] for name in names if name in self.places]] = True
        return found

    def arrange(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """Puts the rows of `names` in these items' order. An item that is not among them gets a row of 0."""
        if self == names:
            return values
        places = np.array([self.places.get(name, -1) for name in names], np.int64)
        arranged = np.zeros((len(self), *values.shape[1:]), values.dtype)
        arranged[places[places >= 0]] = values[places >= 0]
        return arranged


def matches(words: Iterable[str], among: Iterable[str]) -> np.ndarray:
    """Returns each word's place in `among`: exactly, or else without regard to case, or else -1."""
    return np.array(places_among(words, among), dtype=np.int64)
