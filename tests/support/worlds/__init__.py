"""Simulated studies for the findings. Each module is named for its topic, and each world for its finding.

A world draws raw data, puts it through the real statistics, and adds the resulting rows to the tables.
"""

import pkgutil
from enum import Enum
from importlib import import_module


class Kind(Enum):
    NOISE = "pure noise"
    LITTLE = "a strong effect in too little data"
    PLANTED = "a planted effect"


NOISE, LITTLE, PLANTED = Kind
_WORLDS = {}


def world(finding, *, names, never=()):
    """Registers `fill(tables, rng, kind)`. A planted effect's claim has all of `names`, and none of `never`."""

    def register(fill):
        _WORLDS[finding] = fill, names, never
        return fill

    return register


def worlds():
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _WORLDS
