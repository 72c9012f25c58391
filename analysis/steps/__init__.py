"""The steps of the analysis. Every `Step` that a file in this folder defines is found, so none is listed."""

import importlib
import pkgutil

import pyarrow as pa

from semlake.analysis.step import Input, Step

_MODULES = [importlib.import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
STEPS: tuple[type[Step], ...] = tuple(
    each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Step) and each.__module__ == module.__name__
)
if len({step.__name__ for step in STEPS}) < len(STEPS):
    raise TypeError("Two steps have one name, so each would replace the other's results.")


def everything_read() -> list[type[Input]]:
    """Returns the steps, and the inputs behind them."""
    found: list[type[Input]] = list(STEPS)
    for reader in found:
        found += [each for each in reader.reads if not isinstance(each, str) and each not in found]
    return found


def result_schemas() -> dict[str, pa.Schema]:
    return {name: schema for step in STEPS for name, schema in step.tables.items()}
