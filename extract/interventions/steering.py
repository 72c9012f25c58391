"""Directions to steer along, and the items that they are fitted on and tested with."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semlake.extract.paradigms.trials import shuffled

ENDS = ("high", "low")
END_SHARE = 1 / 3
"""Of a continuous property, this share at one end stands in for a class."""


class Contrast(NamedTuple):
    """A contrast says what to steer toward. It is stored beside the direction."""

    toward: str
    classes: dict[str, str]
    """Of each word or text that has the label."""
    values: dict[str, float]
    """Of a continuous property, with the wanted end highest. Empty for a class."""
    fitted_on: list[str]
    held_out: list[str]
    units: dict[str, str]
    """Items of one unit trade labels together. By default each item is its own."""

    @classmethod
    def of(cls, labels: Mapping[str, Any], toward: str) -> "Contrast":
        """Returns the contrast of items that are not split yet. Raises ValueError with what is wrong."""
        known = {item: label for item, label in labels.items() if label is not None}
        classes, values = {item: str(label) for item, label in known.items()}, {}
        if toward not in classes.values():
            try:
                values = {item: float(label) * (1, -1)[ENDS.index(toward)] for item, label in known.items()}
            except ValueError:
                some = ", ".join(sorted(set(classes.values()))[:12])
                raise ValueError(
                    f"has no class {toward!r}. Its values are: {some}. For numbers, write high or low"
                ) from None
            edge = np.quantile(list(values.values()), 1 - END_SHARE)
            is_lowest = edge == min(values.values())
            classes = {
                item: toward if value > edge or (value == edge and not is_lowest) else "rest"
                for item, value in values.items()
            }
        return cls(toward, classes, values, [], [], {})

    def is_in(self, items: Iterable[str]) -> np.ndarray:
        return np.array([self.classes[item] == self.toward for item in items], bool)

    def split_words(self, seed: int) -> "Contrast":
        fitted_on = _half_of_each(list(self.classes), lambda word: self.classes[word] == self.toward, seed)
        return self._replace(
            fitted_on=fitted_on, held_out=_shuffle(self.classes.keys() - {*fitted_on}, seed)
        )._checked()

    def split_texts(self, texts: Mapping[str, str], instructions: Mapping[str, str | None], seed: int) -> "Contrast":
        """Half of the contents are held out. Where a wording gives the label away, so are half of the wordings."""
        training = {*self._half(texts, seed)}
        held_out = [item for item in self.classes if texts[item] not in training]
        fitted_on, units = [item for item in self.classes if texts[item] in training], {}
        for groups in (instructions, texts):
            if all(groups.values()) and all(len(each) == 1 for each in self._classes_by(groups).values()):
                units = {item: groups[item] or "" for item in self.classes}
                kept = {*self._half(units, seed)} if groups is instructions else training
                fitted_on = [item for item in fitted_on if units[item] in kept]
                break
        return self._replace(fitted_on=fitted_on, held_out=held_out, units=units)._checked()

    def directions(self, states: np.ndarray, n_permutations: int, seed: int) -> np.ndarray:
        """Returns [1 + permutation, dim] from the states of `fitted_on`: the true one, then those of permuted labels.

        It runs from the mean of the other items to that of the class, or from one end's mean to the other's. An item
        whose state is NaN is left out.
        """
        has = np.isfinite(states).all(axis=1)
        items = [item for item, is_there in zip(self.fitted_on, has, strict=True) if is_there]
        centred = states[has].astype(np.float64) - states[has].mean(axis=0)
        _, firsts, unit_of = np.unique(
            [self.units.get(item, item) for item in items], return_index=True, return_inverse=True
        )
        orders = [np.arange(len(firsts)), *(shuffled(len(firsts), seed, "labels", n) for n in range(n_permutations))]
        is_in = self.is_in(items)
        is_opposite = ~is_in & self._is_at_other_end(items) if self.values else ~is_in
        ends = np.array([is_in, is_opposite])[:, firsts][:, np.array(orders)][..., unit_of]
        weights = np.subtract(*ends / ends.sum(axis=-1, keepdims=True).clip(min=1))
        found, length = weights @ centred, np.linalg.norm(is_in @ centred) / max(1, is_in.sum())
        return (found * length / np.linalg.norm(found, axis=1, keepdims=True).clip(min=1e-30)).astype(np.float32)

    def tested_words(self, n_cues: int, n_words: int) -> tuple[list[str], list[str]]:
        """Returns held-out cues outside the class, and held-out words to score, up to half of them inside it."""
        inside, outside = (
            [w for w in self.held_out if (self.classes[w] == self.toward) == side] for side in (True, False)
        )
        inside = inside[: n_words // 2]
        return outside[::-1][:n_cues], inside + outside[: n_words - len(inside)]

    def _is_at_other_end(self, items: Sequence[str]) -> np.ndarray:
        """If none of these items is in the far third of all, the farthest of them stand in."""
        own = np.array([self.values[item] for item in items])
        return own <= max(np.quantile(list(self.values.values()), END_SHARE), own.min())

    def _classes_by(self, groups: Mapping[str, Any]) -> dict[Any, set[str]]:
        found = defaultdict(set)
        for item, label in self.classes.items():
            found[groups[item]].add(label)
        return found

    def _half(self, groups: Mapping[str, str], seed: int) -> list[str]:
        classes = self._classes_by(groups)
        return _half_of_each(list(classes), lambda group: tuple(sorted(classes[group])), seed)

    def _checked(self) -> "Contrast":
        if not all(each.any() and not each.all() for each in map(self.is_in, (self.fitted_on, self.held_out))):
            raise ValueError(f"has too few items in and outside {self.toward!r} to fit on half and test on the rest")
        return self


def _shuffle(items: Iterable[str], seed: int) -> list[str]:
    ordered = sorted(items)
    return [ordered[place] for place in shuffled(len(ordered), seed, "steering")]


def _half_of_each(items: Sequence[str], stratum: Callable[[str], object], seed: int) -> list[str]:
    strata = defaultdict(list)
    for item in _shuffle(items, seed):
        strata[stratum(item)].append(item)
    return sorted(item for members in strata.values() for item in members[: (len(members) + 1) // 2])
