"""A study that watches a model gains a date every week, so its results come in parts that stay as they are."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from semlake.lake.records import Model


class Scope(NamedTuple):
    """One part of a step's results is about `models`, and sees no data but theirs and that of those `beside` them."""

    key: tuple[str, ...]
    """It tells the part from the step's others, and is empty for the models that have no date."""
    models: frozenset[str]
    beside: frozenset[str] = frozenset()


def by_date(models: Mapping[str, Model]) -> list[Scope]:
    """Returns the scope of the models that have no date, and then one for each date, which sees those too."""
    dated = defaultdict(set)
    for label, model in models.items():
        dated[model.date or models.get(model.twin_of or "", model).date].add(label)
    undated = frozenset(dated.pop(None, ()))
    return [Scope((), undated), *(Scope((date or "",), frozenset(own), undated) for date, own in dated.items())]
