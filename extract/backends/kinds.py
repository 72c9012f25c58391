"""What each back end can do, how it is checked before a run, and how it is opened. Each imports its code on use."""

from abc import ABC, abstractmethod

from semlake.extract.backends.protocol import Backend, ModelSpec, Needs
from semlake.lake.errors import SemlakeError


class BackendKind(ABC):
    is_served = False
    """A server runs the model. So no files of it are at hand, it has no states, and each answer is paid for."""
    is_own_engine = False
    """semlake runs the layers itself. So it can change states and weights, let the model think, and time it."""

    @abstractmethod
    def open(self, spec: ModelSpec, needs: Needs) -> Backend: ...

    @abstractmethod
    def check_files(self, spec: ModelSpec) -> None:
        """Raises if it could not load the model on any machine."""

    @abstractmethod
    def check_machine(self, spec: ModelSpec, needs: Needs, *, runs_here: bool) -> None:
        """Raises if it cannot meet these needs, or if the model would run on this machine and does not fit."""


class Transformers(BackendKind):
    is_own_engine = True

    def open(self, spec: ModelSpec, needs: Needs) -> Backend:
        from semlake.extract.backends.local.backend import LocalBackend

        return LocalBackend.load(spec)

    def check_files(self, spec: ModelSpec) -> None:
        from semlake.extract.backends.adapters import check_adapter
        from semlake.extract.backends.architecture import Architecture

        Architecture.of(spec).check_quantiser()
        check_adapter(spec)

    def check_machine(self, spec: ModelSpec, needs: Needs, *, runs_here: bool) -> None:
        if runs_here:
            from semlake.extract.backends.local import devices, loading

            devices.place(spec, loading.loaded_bytes(spec))


class Vllm(BackendKind):
    def open(self, spec: ModelSpec, needs: Needs) -> Backend:
        from semlake.extract.backends.vllm import VllmBackend

        return VllmBackend(spec, needs)

    def check_files(self, spec: ModelSpec) -> None:
        from semlake.extract.backends.adapters import has_adapter

        if has_adapter(spec):
            raise SemlakeError(f"{spec.id} holds an adapter, which only the transformers back end applies.")

    def check_machine(self, spec: ModelSpec, needs: Needs, *, runs_here: bool) -> None:
        from semlake.extract.backends import architecture, vllm
        from semlake.extract.backends.local import devices

        vllm.check_needs(spec, needs)
        if runs_here:
            devices.place(spec, architecture.Architecture.of(spec).weight_bytes(spec.dtype))


class Http(BackendKind):
    is_served = True

    def open(self, spec: ModelSpec, needs: Needs) -> Backend:
        from semlake.extract.backends.http import HttpBackend

        return HttpBackend(spec, needs)

    def check_files(self, spec: ModelSpec) -> None:
        """A served model has none."""

    def check_machine(self, spec: ModelSpec, needs: Needs, *, runs_here: bool) -> None:
        self.open(spec, needs).close()  # opening it asks whether the server samples and keeps to a constraint


OWN_ENGINE = Transformers()
BACKENDS: dict[str, BackendKind] = {"transformers": OWN_ENGINE, "vllm": Vllm(), "http": Http()}
