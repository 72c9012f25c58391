"""The Prefect flow of a whole study. What is left to do comes from the lake, never from Prefect."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from semlake.extract.backends.protocol import Progress, ignore_progress
from semlake.flows import stages
from semlake.flows.build import build
from semlake.flows.cluster import Cluster
from semlake.flows.executing import SHARDS_IN_FLIGHT, Executor, execute
from semlake.flows.jobs.base import Job
from semlake.flows.planning import Plan
from semlake.lake.errors import SemlakeError
from semlake.lake.sql import Snapshot

RETRY_DELAYS_SECONDS = [1.0, 10.0]


def _may_pass_next_time(_task: Any, _run: Any, state: Any) -> bool:
    return not isinstance(state.data, SemlakeError | CancelledError)


@task(
    name="shard",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_DELAYS_SECONDS),
    retry_delay_seconds=RETRY_DELAYS_SECONDS,
    retry_condition_fn=_may_pass_next_time,
)
def run_job(work: Callable[[], None]) -> None:
    """The job comes inside a function, since Prefect and Dask would both take a dataclass apart."""
    work()


def _submit(job: Job, progress: Progress) -> PrefectFuture:
    # Prefect treats a run's name as a format string.
    named = run_job.with_options(task_run_name=job.name.replace("{", "{{").replace("}", "}}"))
    return named.submit(lambda: job.run_unless_done(progress))


@dataclass(frozen=True)
class _Remote:
    """A job on another machine cannot move the bar, so it moves when the job ends."""

    future: PrefectFuture
    finish: Callable[[], None]

    def result(self) -> None:
        self.future.result()
        self.finish()


def _submit_remote(job: Job, progress: Progress) -> _Remote:
    return _Remote(_submit(job, ignore_progress), lambda: progress(job.size))


def _stage(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return task(name=name, cache_policy=NO_CACHE, persist_result=False)(lambda: function(*arguments))()


def run_flow(plan: Plan, jobs: Sequence[Job], cluster: Cluster) -> stages.Outcome:
    store, name = plan.study.store, plan.study.name
    with cluster.task_runner(needed=bool(jobs)) as (runner, n_workers):

        @flow(
            name="semlake",
            flow_run_name=lambda: name,
            task_runner=runner or ThreadPoolTaskRunner(SHARDS_IN_FLIGHT),
            persist_result=False,
        )
        def study_flow() -> stages.Outcome:
            executor = Executor(_submit_remote, n_workers * SHARDS_IN_FLIGHT) if runner else Executor(_submit)
            failures = execute(plan, jobs, executor)
            _stage("build", build, store, [name])
            compliance = Snapshot(store).sql("from compliance where study = ? order by all", [name])
            if rows := compliance.to_arrow_table().to_pylist():
                create_table_artifact(rows, key="compliance", description="Compliance by model and paradigm")
            try:
                _stage("analyze", stages.analyze, store, name)
                outcome = _stage("report", stages.report, store, name)
            except SemlakeError as error:
                stages.raise_for_failures(store, name, failures, str(error))
                raise
            stages.raise_for_failures(
                store, name, failures, f"The report marks its results as incomplete: {outcome.report}"
            )
            return outcome

        return study_flow()
