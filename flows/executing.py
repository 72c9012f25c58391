"""Works through jobs, a model at a time. One model's failure does not stop the others."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass

from semlake.extract.backends.protocol import Progress
from semlake.flows.floor import check_floor, first_jobs
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.plan import Plan
from semlake.flows.runtime import host
from semlake.flows.runtime.cluster import POLL_SECONDS, Cluster, Workers
from semlake.flows.runtime.progress import bar, warn
from semlake.lake.contents import Contents
from semlake.lake.errors import DamagedFileError, RemovedError, SemlakeError

RunJob = Callable[[Workers, Job, Progress], None]


@dataclass(frozen=True)
class Batch:
    """A batch has consecutive jobs of one stage and one subject, which is a model or a shared reference."""

    stage: str
    subject: str
    jobs: list[Job]
    floor_jobs: list[list[TrialJob]]
    """The answers of these must pass the compliance floor before the others are run."""

    @property
    def title(self) -> str:
        return f"{self.stage} {self.subject}"


def batches(plan: Plan, jobs: Sequence[Job]) -> list[Batch]:
    """Keeps the plan's order, in which a model is loaded once for all its work."""
    first = first_jobs(plan, jobs)
    grouped = itertools.groupby(jobs, lambda job: (job.stage, job.model.label if job.model else job.part))
    return [Batch(stage, subject, list(alike), first.pop(subject, [])) for (stage, subject), alike in grouped]


class Failures:
    """It keeps what has gone wrong in a command that goes on with the rest."""

    def __init__(self, plan: Plan) -> None:
        self._study, self._subjects = plan.study, set[str]()
        self.sentences: list[str] = []
        self.ending = ""

    def still_possible(self, to_do: Sequence[Batch]) -> Iterator[Batch]:
        return (batch for batch in to_do if batch.subject not in self._subjects)

    @contextmanager
    def kept(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (DamagedFileError, RemovedError):
            raise
        except Exception as error:
            cause = error if isinstance(error, SemlakeError) else f"{type(error).__name__}: {error}"
            self._subjects.add(subject)
            self.sentences.append(f"{subject} failed: {cause}")
            warn(f"{subject} failed. Going on with the rest.")

    @contextmanager
    def raised_at_end(self) -> Iterator[None]:
        """Raises one error for them all, which also has any error that they led to."""
        try:
            yield
        except SemlakeError as error:
            if not self.sentences:
                raise
            self.ending = str(error)
        if self.sentences:
            raise SemlakeError("\n".join([*self.sentences, *self._missing(), self.ending]).strip())

    def _missing(self) -> Iterator[str]:
        if self._subjects:
            for part in Contents.load(self._study.store, self._study.name).completeness:
                if not part["is_complete"]:
                    what = " ".join(filter(None, (part["model"], part["part"], part["condition"])))
                    yield f"Missing: {what}, {part['planned'] - part['done']:,} of {part['planned']:,}."
            yield "What is done is kept, so a later run does only what is missing."


def load_first_model(jobs: Sequence[Job]) -> None:
    """Loads it for a caller that has to wait anyway. If that fails, so does the job, which then reports it."""
    first = next((job for job in jobs if job.spec), None)
    if first and first.spec and first.runs_on.is_own_engine and not first.study.settings.compliance_floor:
        with suppress(Exception), host.local_model(first.spec):
            pass


def execute_here(plan: Plan, jobs: Sequence[Job]) -> None:
    """Does the jobs in this process, without Prefect."""
    failures = Failures(plan)
    with failures.raised_at_end(), Cluster().started() as workers:
        for batch in failures.still_possible(batches(plan, jobs)):
            with failures.kept(batch.subject):
                work_through(plan, batch, workers, Workers.run)


def work_through(plan: Plan, batch: Batch, workers: Workers, run_job: RunJob) -> None:
    names = {job.name for alike in batch.floor_jobs for job in alike}
    _run_in_order([job for job in batch.jobs if job.name in names], workers, run_job)
    check_floor(plan, batch.floor_jobs)
    _run_in_order([job for job in batch.jobs if job.name not in names], workers, run_job)


def _run_in_order(jobs: Sequence[Job], workers: Workers, run_job: RunJob) -> None:
    for (title, unit), group in itertools.groupby(jobs, lambda job: (job.title, job.unit)):
        alike = list(group)
        with bar(title, sum(job.size for job in alike), unit) as advance:
            _run_together(alike, workers, run_job, advance)


def _run_together(jobs: Sequence[Job], workers: Workers, run_job: RunJob, advance: Progress) -> None:
    has_stopped, running = threading.Event(), set[Future[None]]()

    def progress(count: float) -> None:
        if has_stopped.is_set():
            raise CancelledError
        advance(count)

    def reap() -> None:
        for ended in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
            running.remove(ended)
            ended.result()

    # The pool waits for its threads, since the model must be idle before the next one replaces it.
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            for job in jobs:
                while running and len(running) >= workers.capacity():
                    reap()
                running.add(pool.submit(copy_context().run, run_job, workers, job, progress))
            while running:
                reap()
        finally:
            has_stopped.set()
