"""A study from its file to its report, as a Prefect flow. The lake says what is left to do, and Prefect never does."""

import importlib
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import prefect
from prefect.runtime import flow_run
from prefect.utilities.annotations import quote

from semlake.analysis.drift import NEWEST
from semlake.analysis.loop import analyze_study
from semlake.analysis.steps import result_schemas
from semlake.extract.backends.protocol import Progress
from semlake.flows import results
from semlake.flows.executing import Batch, batches, work_through
from semlake.flows.jobs.base import Job
from semlake.flows.planning.beginning import collected
from semlake.flows.results import Outcome
from semlake.flows.runtime.cluster import Cluster, Workers
from semlake.flows.runtime.progress import bar, say
from semlake.flows.runtime.reporting import announce, counted_stages, mirrored_to_run, show_findings, show_table
from semlake.flows.stages import Run, name_in, run_under_way
from semlake.flows.tables import own_project
from semlake.flows.tables.build import build as build_tables
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store

RETRY_DELAYS_SECONDS = [1.0, 10.0]
Value = TypeVar("Value")


class StepsFailedError(SemlakeError):
    """Some steps of the analysis failed. The others are published, so there is something to report."""


def name_of_run() -> str:
    study = flow_run.parameters["study"]
    return name_in(study) or str(study)[:100]


@prefect.flow(name="semlake", flow_run_name=name_of_run, persist_result=False)
def flow(
    study: str | Path | dict[str, Any],
    lake: str | Path | None = None,
    *,
    workers: int = 1,
    scheduler: str | None = None,
) -> Outcome:
    """Collects, extracts, builds, analyses and reports, doing only what the lake lacks.

    Args:
        study: A preset's name, a TOML file, or a dict of what such a file holds.
        lake: A folder or s3://bucket/prefix. By default it is $SEMLAKE_LAKE, or else ./lake-data.
        workers: With more than one, the shards run on a local Dask cluster of this size.
        scheduler: The address of a Dask scheduler, on whose workers the shards then run.
    """
    with mirrored_to_run():
        run = run_under_way.get() or Run(study, Store(lake), Cluster(workers, scheduler))
        if run.earlier_outcome:
            _show(run.earlier_outcome)
            return run.earlier_outcome
        to_do = batches(run.plan, run.jobs)
        titles = [*(batch.title for batch in to_do), "build", "analyze", "report"]
        with run.begun(), counted_stages(titles) as begin, run.failures.raised_at_end():
            with run.cluster.started(is_needed=bool(to_do)) as at_hand:
                for batch in run.failures.still_possible(to_do):
                    begin(batch.title)
                    with run.failures.kept(batch.subject):
                        (collect if batch.stage == "collect" else extract)(run, _whole(batch), at_hand)
            begin("build")
            held = build(run)
            begin("analyze")
            with suppress(StepsFailedError):
                analyze(run, _whole(held))
            begin("report")
            outcome = report(run, _whole(held))
            if project := run.plan.study.settings.dbt_project:
                build_project(run, project)
        return outcome


@prefect.task(task_run_name="collect {batch.subject}", persist_result=False)
def collect(run: Run, batch: Batch, workers: Workers) -> None:
    """Asks one model its trials, and keeps each answer as it was written."""
    work_through(run.plan, batch, workers, _as_task)


@prefect.task(task_run_name="extract {batch.subject}", persist_result=False)
def extract(run: Run, batch: Batch, workers: Workers) -> None:
    """Takes one model's states, or puts one reference in the lake."""
    work_through(run.plan, batch, workers, _as_task)


@prefect.task(task_run_name="build", persist_result=False)
def build(run: Run) -> Contents:
    """Has dbt read, repair and count the answers. Returns the contents that the tables now stand for."""
    held = collected(run.plan)
    with ThreadPoolExecutor(1) as beside:  # this process only waits while dbt works
        beside.submit(importlib.import_module, "semlake.analysis.report.render")
        build_tables(run.store, [held])
    compliance = Snapshot.of_study(run.store, run.name).sql("from compliance where study = ? order by all", [run.name])
    show_table("compliance", "Compliance by model and paradigm", compliance.to_arrow_table().to_pylist())
    return held


@prefect.task(task_run_name="analyze", persist_result=False)
def analyze(run: Run, held: Contents) -> None:
    """Computes the results that are out of date."""
    if not results.is_current(run.store, run.name, "results") and (failed := analyze_study(held, bar, say)):
        run.failures.sentences += (notes := results.failure_notes(failed))
        raise StepsFailedError(" ".join(notes))


@prefect.task(task_run_name="report", persist_result=False)
def report(run: Run, held: Contents) -> Outcome:
    """Writes the report, shows its findings, and announces any drift."""
    _show(outcome := results.report(run.store, run.name, held))
    run.failures.ending = f"The report marks the results as incomplete: {outcome.report}"
    for model in (model for model in run.plan.study.settings.models if model.date):
        query = f"select paradigm, condition, other_model, p_value from ({NEWEST}) where has_drifted and model = $model"
        tables = Snapshot.of_study(run.store, run.name, result_schemas)
        found = tables.sql(query, {"study": run.name, "model": model.label})
        if rows := found.to_arrow_table().to_pylist():
            resource = {"prefect.resource.id": f"semlake.study.{run.name}", "semlake.family": model.family}
            announce("semlake.drift.detected", resource, {"study": run.name, "model": model.label, "comparisons": rows})
    return outcome


@prefect.task(task_run_name="dbt project", persist_result=False)
def build_project(run: Run, project: Path) -> None:
    """Builds the user's own dbt project on the results."""
    own_project.build(run.store, project)


def _may_pass_next_time(_task: Any, _run: Any, state: Any) -> bool:
    return not isinstance(state.data, SemlakeError | CancelledError)


@prefect.task(
    task_run_name="{job.name}",
    persist_result=False,
    retries=len(RETRY_DELAYS_SECONDS),
    retry_delay_seconds=RETRY_DELAYS_SECONDS,
    retry_condition_fn=_may_pass_next_time,
)
def shard(workers: Workers, job: Job, progress: Progress) -> None:
    """Does one job, here or on a Dask worker, and commits its shard."""
    workers.run(job, progress)


def _as_task(workers: Workers, job: Job, progress: Progress) -> None:
    shard(workers, _whole(job), progress)


def _whole(value: Value) -> Value:
    """Keeps Prefect from taking a dataclass apart, in search of the results of other tasks."""
    return cast(Value, quote(value))


def _show(outcome: Outcome) -> None:
    show_findings(outcome.study, outcome.headlines, outcome.report)
    show_table("summary", f"The summary of {outcome.study}", outcome.summary)
