"""The one model that this process has loaded."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from semlake.extract.backends.protocol import Backend, ModelSpec, Needs
from semlake.flows.runtime.environment import quiet_libraries

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

_loading = threading.RLock()
_loaded: dict[tuple[str, ModelSpec], Any] = {}


def backend(kind: str, spec: ModelSpec, needs: Needs) -> Backend:
    """Loads it unless it is the one held. Whatever was held is closed first, which frees the GPU."""
    with _loading:
        if (kind, spec) not in _loaded:
            release()
            _loaded[kind, spec] = _open(kind, spec, needs)
        return _loaded[kind, spec]


@contextmanager
def local_model(spec: ModelSpec) -> Iterator["LocalBackend"]:
    """For work on the model itself, which only one thread may do at a time."""
    with _loading:
        yield backend("transformers", spec, Needs())  # type: ignore[misc]


def release() -> None:
    with _loading:
        while _loaded:
            _loaded.popitem()[1].close()


def _open(kind: str, spec: ModelSpec, needs: Needs) -> Backend:
    quiet_libraries()
    if kind == "http":
        from semlake.extract.backends.http import HttpBackend

        return HttpBackend(spec, needs)
    if kind == "vllm":
        from semlake.extract.backends.vllm import VllmBackend

        return VllmBackend(spec, needs)
    from semlake.extract.backends.local.backend import LocalBackend

    return LocalBackend.load(spec)
