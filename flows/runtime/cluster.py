"""Where shards run: in this process, on a local Dask cluster, or on a Dask scheduler's workers."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.flows.runtime import host
from semlake.flows.runtime.progress import LOGGERS, console, warn
from semlake.lake.errors import SemlakeError

NO_WORKER_LIMIT_SECONDS = 60
POLL_SECONDS = 2
# While the model works on one shard, the other is tokenised, judged or written.
SHARDS_IN_FLIGHT = 2
DASK_SETTINGS = {
    "distributed.worker.daemon": False,  # vLLM starts processes
    # TLS does not guard these pages.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class Runnable(Protocol):
    @property
    def size(self) -> int: ...

    def run_unless_done(self, progress: Progress) -> None: ...


class Workers:
    """Runs jobs in this process."""

    def capacity(self) -> int:
        """Returns how many jobs should be under way now."""
        return SHARDS_IN_FLIGHT

    def run(self, job: Runnable, progress: Progress) -> None:
        job.run_unless_done(progress)


class DaskWorkers(Workers):
    """Runs jobs on whichever workers a scheduler has. A job's task stays here, so the workers need no Prefect."""

    def __init__(self, client: Any) -> None:
        self._client, self._counting = client, threading.Lock()
        self._without_workers_since: float | None = None
        self._address = client.scheduler.address

    def capacity(self) -> int:
        return max(1, self._count()) * SHARDS_IN_FLIGHT

    def run(self, job: Runnable, progress: Progress) -> None:
        from distributed import KilledWorker

        self._count()
        # The job goes inside a function, since Dask would take a dataclass apart.
        future = self._client.submit(partial(_run_on_worker, job), pure=False)
        try:
            while True:
                with suppress(TimeoutError):
                    future.exception(timeout=POLL_SECONDS)
                    break
                self._count()
            future.result()
        except KilledWorker:
            raise SemlakeError("Each Dask worker that took this shard died, perhaps for lack of memory.") from None
        except CancelledError:
            self._count()  # says so if the scheduler is gone
            raise
        finally:
            future.release()
        progress(job.size)

    def _count(self) -> int:
        """Returns the number of workers. A queue may bring lost ones back, so it raises only after a while."""
        with self._counting:
            try:
                n_workers = len(self._client.nthreads()) if self._client.status == "running" else None
            except OSError:
                n_workers = None
            if n_workers is None:
                raise SemlakeError(f"The Dask scheduler at {self._address} no longer answers.")
            if n_workers:
                self._without_workers_since = None
            elif self._without_workers_since is None:
                self._without_workers_since = time.monotonic()
                warn(f"The Dask scheduler has no worker. Waiting up to {NO_WORKER_LIMIT_SECONDS} s for one.")
            elif time.monotonic() - self._without_workers_since > NO_WORKER_LIMIT_SECONDS:
                raise SemlakeError(
                    f"The Dask scheduler at {self._address} has lost every worker, and none came within "
                    f"{NO_WORKER_LIMIT_SECONDS} s. The workers' own logs may say why they ended."
                )
            return n_workers


def _run_on_worker(job: Runnable) -> None:
    console.quiet = True  # the messages are forwarded to the run, which prints them
    job.run_unless_done(ignore_progress)


@dataclass(frozen=True)
class Cluster:
    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers < 1 or (self.workers > 1 and self.scheduler):
            raise SemlakeError("Give either a number of workers, at least 1, or a scheduler's address.")

    @property
    def is_this_process(self) -> bool:
        return self.workers == 1 and not self.scheduler

    @contextmanager
    def started(self, *, is_needed: bool = True) -> Iterator[Workers]:
        """Yields the workers, and afterwards has them release their model."""
        with ExitStack() as stack:
            stack.callback(host.release)
            yield Workers() if self.is_this_process or not is_needed else DaskWorkers(self._connect(stack))

    def _connect(self, stack: ExitStack) -> Any:
        import dask
        from distributed import Client

        stack.enter_context(dask.config.set(DASK_SETTINGS))
        target: Any = self.scheduler or stack.enter_context(_local_cluster(self.workers))
        try:
            client = stack.enter_context(Client(target, timeout=NO_WORKER_LIMIT_SECONDS, set_as_default=False))
            client.wait_for_workers(self.workers, timeout=NO_WORKER_LIMIT_SECONDS)
        except (OSError, ValueError) as error:
            address = self.scheduler or target.scheduler_address
            raise SemlakeError(f"No Dask scheduler with a worker answers at {address}: {error}") from None
        for name in LOGGERS:
            client.forward_logging(name, logging.INFO)
        stack.callback(_release_models, client)
        return client


def _release_models(client: Any) -> None:
    if client.status == "running":
        with suppress(OSError):
            client.run(host.release, on_error="ignore")


def _local_cluster(n_workers: int) -> Any:
    """Starts workers that each see one GPU, or have their share of the cores.

    Whoever reaches a scheduler can run code on its workers, so even on loopback it asks for a key made for this run.
    """
    import torch
    from distributed import Nanny, Scheduler, Security, SpecCluster

    n_gpus = torch.cuda.device_count()
    if 0 < n_gpus < n_workers:
        raise SemlakeError(f"Each of the {n_workers} workers needs a GPU of its own, and there are {n_gpus}.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(n_gpus)))).split(",")
    threads = str(max(1, torch.get_num_threads() // n_workers))
    security = Security.temporary()
    private = {"host": "127.0.0.1", "protocol": "tls", "security": security}
    private |= {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {}
    for number in range(n_workers):
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
        environment |= {"CUDA_VISIBLE_DEVICES": visible[number]} if n_gpus else {}
        # Dask would count the model against a worker's memory limit, and pause it.
        options = {"nthreads": SHARDS_IN_FLIGHT, "memory_limit": 0, "env": environment, "silence_logs": 50}
        workers[number] = {"cls": Nanny, "options": private | options}
    scheduler = {"cls": Scheduler, "options": private | {"port": 0}}
    return SpecCluster(workers, scheduler, security=security, silence_logs=50)
