"""Where shards run: in this process, on a local Dask cluster, or on a Dask scheduler's workers."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from semlake.lake.errors import SemlakeError

CONNECT_LIMIT_SECONDS = 60
# While the model works on one shard, the other is tokenised, judged or written.
SHARDS_IN_FLIGHT = 2


@dataclass(frozen=True)
class Cluster:
    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers < 1 or (self.workers > 1 and self.scheduler):
            raise SemlakeError("Give either a number of workers, at least 1, or a scheduler's address.")

    @contextmanager
    def task_runner(self, *, needed: bool) -> Iterator[tuple[Any, int]]:
        """Prefect's task runner and the number of workers, or None and 0 for this process."""
        if not needed or (self.workers == 1 and not self.scheduler):
            yield None, 0
            return
        import dask
        from distributed import Client
        from prefect_dask import DaskTaskRunner

        from semlake.flows.runtime import host

        with ExitStack() as stack:
            stack.enter_context(dask.config.set({"distributed.worker.daemon": False}))  # vLLM starts processes
            address = self.scheduler or stack.enter_context(_local_cluster(self.workers)).scheduler_address
            try:
                client = stack.enter_context(Client(address, timeout=CONNECT_LIMIT_SECONDS, set_as_default=False))
                client.wait_for_workers(1 if self.scheduler else self.workers, timeout=CONNECT_LIMIT_SECONDS)
            except OSError as error:
                raise SemlakeError(f"No Dask scheduler with a worker answers at {address}: {error}") from None
            stack.callback(client.run, host.release, on_error="ignore")
            yield DaskTaskRunner(address=address), len(client.nthreads())


def _local_cluster(n_workers: int) -> Any:
    """On loopback, with no dashboard. Each worker sees one GPU, or has its share of the cores."""
    import torch
    from distributed import Nanny, Scheduler, SpecCluster

    n_gpus = torch.cuda.device_count()
    if 0 < n_gpus < n_workers:
        raise SemlakeError(f"Each of the {n_workers} workers needs a GPU of its own, and there are {n_gpus}.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(n_gpus)))).split(",")
    threads = str(max(1, torch.get_num_threads() // n_workers))
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {}
    for number in range(n_workers):
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
        environment |= {"CUDA_VISIBLE_DEVICES": visible[number]} if n_gpus else {}
        environment["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
        # Dask would count the model against a worker's memory limit, and pause it.
        options = {"nthreads": SHARDS_IN_FLIGHT, "memory_limit": 0, "env": environment, "silence_logs": 50}
        workers[number] = {"cls": Nanny, "options": {**loopback, **options}}
    return SpecCluster(workers, {"cls": Scheduler, "options": {**loopback, "port": 0}}, silence_logs=50)
