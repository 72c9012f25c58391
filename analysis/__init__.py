"""Statistics on arrays, for notebooks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semlake.analysis.stats.correlation import rsa
    from semlake.analysis.stats.gdv import gdv
    from semlake.analysis.stats.mds import mds
    from semlake.analysis.stats.neighbors import neighbor_overlap
    from semlake.analysis.stats.probes import probe
    from semlake.analysis.stats.regression import ridge

__all__ = ["gdv", "mds", "neighbor_overlap", "probe", "ridge", "rsa"]

# Loaded on first use: scikit-learn takes a second to import, and most commands need none of it.
_HOMES = {"rsa": "correlation", "neighbor_overlap": "neighbors", "ridge": "regression", "probe": "probes"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'semlake.analysis' has no attribute {name!r}")
    return getattr(importlib.import_module(f"semlake.analysis.stats.{_HOMES.get(name, name)}"), name)
