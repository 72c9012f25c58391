"""Works through jobs, a model at a time. One model's failure does not stop the others."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.floor import check_floor, first_jobs
from semlake.flows.jobs.planning import Plan
from semlake.flows.runtime import host
from semlake.flows.runtime.cluster import SHARDS_IN_FLIGHT
from semlake.flows.runtime.progress import bar, say
from semlake.lake.errors import DamagedFileError, SemlakeError


class Pending(Protocol):
    def result(self) -> Any: ...


@dataclass(frozen=True)
class Executor:
    submit: Callable[[Job, Progress], Pending]
    capacity: int = SHARDS_IN_FLIGHT


@dataclass(frozen=True)
class _Remote:
    """A job on another machine cannot move the bar, so it moves when the job ends."""

    future: Pending
    finish: Callable[[], None]

    def result(self) -> None:
        self.future.result()
        self.finish()


def load_first_model(jobs: Sequence[Job]) -> None:
    """For a caller that has to wait anyway. If it fails, the job fails the same way, and is reported then."""
    first = next((job for job in jobs if job.spec), None)
    if first and first.spec and first.backend_kind == "transformers" and not first.study.settings.compliance_floor:
        with suppress(Exception), host.local_model(first.spec):
            pass


def execute_here(plan: Plan, jobs: Sequence[Job]) -> dict[str, str]:
    with ThreadPoolExecutor(SHARDS_IN_FLIGHT) as pool:
        return execute(plan, jobs, Executor(lambda job, progress: pool.submit(job.run_unless_done, progress)))


def execute_as_tasks(plan: Plan, jobs: Sequence[Job], n_remote_workers: int) -> dict[str, str]:
    """Inside a Prefect flow, whose tasks run on that many workers, or with 0 in this process."""
    from semlake.flows.runtime.tasks import submit_shard

    def submit(job: Job, progress: Progress) -> Pending:
        if not n_remote_workers:
            return submit_shard(job.name, lambda: job.run_unless_done(progress))
        return _Remote(submit_shard(job.name, lambda: job.run_unless_done(ignore_progress)), lambda: progress(job.size))

    return execute(plan, jobs, Executor(submit, max(1, n_remote_workers) * SHARDS_IN_FLIGHT))


def execute(plan: Plan, jobs: Sequence[Job], executor: Executor) -> dict[str, str]:
    """Returns why each model, or each shared job, that failed did so."""
    failures = {}
    try:
        for name, group in itertools.groupby(jobs, lambda job: job.model.label if job.model else job.part):
            own = list(group)
            try:
                if own[0].model and plan.study.settings.compliance_floor:
                    first = first_jobs(plan, own)
                    keys = [job.key for alike in first for job in alike]
                    _run_in_order([job for job in own if job.key in keys], executor)
                    check_floor(plan, first)
                    own = [job for job in own if job.key not in keys]
                _run_in_order(own, executor)
            except DamagedFileError:
                raise
            except Exception as error:
                failures[name] = str(error) if isinstance(error, SemlakeError) else f"{type(error).__name__}: {error}"
                say(f"{name} failed. Going on with the rest.")
    finally:
        host.release()
    return failures


def _run_in_order(jobs: Sequence[Job], executor: Executor) -> None:
    for (title, unit), group in itertools.groupby(jobs, lambda job: (job.title, job.unit)):
        alike = list(group)
        with bar(title, sum(job.size for job in alike), unit) as advance:
            _run_together(alike, executor, advance)


def _run_together(jobs: Sequence[Job], executor: Executor, advance: Progress) -> None:
    has_stopped = threading.Event()
    running: deque[Pending] = deque()

    def progress(count: float) -> None:
        if has_stopped.is_set():
            raise CancelledError
        advance(count)

    try:
        for job in jobs:
            if len(running) >= executor.capacity:
                running.popleft().result()
            running.append(executor.submit(job, progress))
        while running:
            running.popleft().result()
    finally:
        has_stopped.set()
        # The model must be idle before the next one replaces it.
        for pending in running:
            with suppress(Exception):
                pending.result()
