"""The one model that this process has loaded."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from semlake.extract.backends.kinds import OWN_ENGINE, BackendKind
from semlake.extract.backends.protocol import Backend, ModelSpec, Needs

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

_loading = threading.RLock()
_loaded: dict[tuple[BackendKind, ModelSpec], Any] = {}


def backend(kind: BackendKind, spec: ModelSpec, needs: Needs) -> Backend:
    """Loads it unless it is the one held. Whatever was held is closed first, which frees the GPU."""
    with _loading:
        if (kind, spec) not in _loaded:
            release()
            _loaded[kind, spec] = kind.open(spec, needs)
        return _loaded[kind, spec]


@contextmanager
def local_model(spec: ModelSpec) -> Iterator["LocalBackend"]:
    """Lends the model itself, which only one thread may work on at a time."""
    with _loading:
        yield backend(OWN_ENGINE, spec, Needs())  # type: ignore[misc]


def release() -> None:
    with _loading:
        while _loaded:
            _loaded.popitem()[1].close()
