from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from semlake.analysis.inputs.factors import Factors
from semlake.analysis.report.topics import effects as topic
from semlake.analysis.scopes import Scope
from semlake.analysis.steps.effects import Effects
from semlake.lake.schemas.raw import ITEMS
from support.worlds import LITTLE, NOISE, world


def add_effect(tables, y, strict=None, models=("gpt",), **settings):
    """Takes the measure as [model, set, polarity, distance], where the first may be left out."""
    cells = product(map(str, range(y.shape[-3])), ("plain", "negated"), ("near", "far"))
    labels = [[*zip(("set", "polarity", "distance"), cell, strict=True)] for cell in cells]
    items = pa.Table.from_pylist([{"item": str(i), "labels": own} for i, own in enumerate(labels)], ITEMS)
    settings = {"name": "e", "measure": "qa", "factors": ["polarity", "distance"], "within": "set"} | settings
    step = Effects(SimpleNamespace(facts=SimpleNamespace(settings={"effects": [settings]}), scope=Scope((), set())))
    factors = Factors(step.settings.effects[0], items, [(model, "default") for model in models])
    step.compare(factors, "rating", *(own.reshape(len(models), -1) for own in (y, y if strict is None else strict)))
    for table, row in step.rows:
        tables.add(table, row)


def ratings(rng, kind, effect, n_models=1):
    return rng.normal(size=(n_models, 5 if kind is LITTLE else 14, 2, 2)) + (kind is not NOISE) * np.array(effect)


@world(topic.contrasts, names=["For a and b, the rating is", "lower on average when polarity is “negated”"])
def contrasts(tables, rng, kind):
    add_effect(tables, ratings(rng, kind, [[0, 0], [-3, -3]], n_models=2), models="ab")


@world(
    topic.subsets, names=["For gpt, the contrast negated - plain in the rating is below zero in 1 of 2 subsets (“far”)"]
)
def subsets(tables, rng, kind):
    add_effect(tables, ratings(rng, kind, [[0, 0], [0, -4]]), factors="polarity", by="distance")
