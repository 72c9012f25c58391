"""A data lake for studying what language models represent."""

import importlib
from typing import TYPE_CHECKING, Any

from semlake.lake.errors import SemlakeError

if TYPE_CHECKING:
    from semlake import analysis
    from semlake.api import Lake
    from semlake.flows.launch import run
    from semlake.flows.pipeline import flow

__all__ = ["Lake", "SemlakeError", "analysis", "flow", "run"]

# Loaded on first use, so that the engine imports on a node without DuckDB, and SQL without Prefect.
_HOMES = {"Lake": "semlake.api", "flow": "semlake.flows.pipeline", "run": "semlake.flows.launch"}


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return importlib.import_module("semlake.analysis")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'semlake' has no attribute {name!r}")
