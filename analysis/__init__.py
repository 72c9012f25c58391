"""Statistics on arrays, for notebooks. Labelled arguments, such as DataFrames, are matched by their labels."""

import importlib
from typing import TYPE_CHECKING, Any

from semlake.analysis.stats.aligning import aligning

if TYPE_CHECKING:
    from semlake.analysis.stats.cka import cka
    from semlake.analysis.stats.correlation import rsa
    from semlake.analysis.stats.gdv import gdv
    from semlake.analysis.stats.mds import mds
    from semlake.analysis.stats.neighbors import neighbor_overlap
    from semlake.analysis.stats.probes import probe
    from semlake.analysis.stats.regression import ridge

__all__ = ["cka", "gdv", "mds", "neighbor_overlap", "probe", "ridge", "rsa"]

# Loaded on first use: scikit-learn takes a second to import, and most commands need none of it.
# Each has its module, its square arguments, and its other arguments that have a row for each item.
_FUNCTIONS = {
    "cka": ("cka", (), ("x", "y")),
    "gdv": ("gdv", (), ("points", "labels")),
    "mds": ("mds", (), ("points", "previous")),
    "neighbor_overlap": ("neighbors", ("a", "b"), ()),
    "probe": ("probes", (), ("features", "labels", "groups")),
    "ridge": ("regression", ("target", "predictors"), ("is_test",)),
    "rsa": ("correlation", ("a", "b"), ()),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'semlake.analysis' has no attribute {name!r}")
    module, square, rows = _FUNCTIONS[name]
    return aligning(
        getattr(importlib.import_module(f"semlake.analysis.stats.{module}"), name), square=square, rows=rows
    )
