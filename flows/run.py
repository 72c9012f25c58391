"""Runs a study file: whole, through Prefect, or one stage of it."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from semlake.extract.backends.hub import model_folder
from semlake.flows import preflight
from semlake.flows.cluster import Cluster
from semlake.flows.description import describe
from semlake.flows.executing import execute_here
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.references import BertJob
from semlake.flows.planning import Plan, make_plan, select
from semlake.flows.progress import say
from semlake.flows.server import prefect_api
from semlake.flows.stages import Outcome, raise_for_failures
from semlake.lake.store import Store

PathLike = str | os.PathLike[str]
DRAIN_LIMIT_SECONDS = 10


def run(study: PathLike, lake: PathLike | None = None, *, workers: int = 1, scheduler: str | None = None) -> Outcome:
    """Collects, extracts, builds, analyses and reports, doing only what the lake lacks.

    `study` is a preset's name or a TOML file. `workers` starts a local Dask cluster, and `scheduler` is
    the address of a running one. If a model fails, the rest is finished before `SemlakeError` is raised.
    """
    cluster = Cluster(workers, scheduler)
    with prefect_api() as wait_for_api:
        plan = make_plan(study, Store(lake))
        jobs = begin(plan, select(plan, None))
        from prefect.settings import PREFECT_API_URL, temporary_settings

        from semlake.flows.pipeline import run_flow

        with temporary_settings({PREFECT_API_URL: wait_for_api()}), _prefect_off_the_terminal():
            return run_flow(plan, jobs, cluster)


def run_stage(study: PathLike, store: Store, stage: str, model: str | None, share: tuple[int, int]) -> int:
    """Returns the number of shards that were left to do."""
    plan = make_plan(study, store)
    jobs = begin(plan, select(plan, stage, model, share))
    raise_for_failures(store, plan.study.name, execute_here(plan, jobs))
    return len(jobs)


def fetch(study: PathLike, store: Store) -> None:
    """Downloads the models, pins their commits, and puts words, sentences and references in the lake."""
    plan = make_plan(study, store)
    jobs = select(plan, None)
    downloads = begin(plan, [job for job in jobs if not job.model and not isinstance(job, BertJob)])
    specs = [plan.study.spec(job.model) for job in jobs if job.model and job.model.backend != "http"]
    for spec in dict.fromkeys([*specs, *(job.spec for job in jobs if isinstance(job, BertJob))]):
        model_folder(spec, weights=True)
    raise_for_failures(store, plan.study.name, execute_here(plan, downloads))


def begin(plan: Plan, jobs: Sequence[Job]) -> Sequence[Job]:
    """The first write to the lake comes here, after every check."""
    describe(plan, preflight.check(plan.study, jobs))
    named = {model.label for model in plan.study.settings.models}
    if others := sorted(plan.study.store.study(plan.study.name)["models"].keys() - named):
        say(f"The lake also has {', '.join(others)} in this study, and the results include them.")
    return jobs


@contextmanager
def _prefect_off_the_terminal() -> Iterator[None]:
    """Failures reach the user as one message. A server still gets the full logs."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler

    loggers = [logging.root, *map(logging.getLogger, ("prefect", "prefect.flow_runs", "prefect.task_runs"))]
    handlers = {h for logger in loggers for h in logger.handlers if isinstance(h, PrefectConsoleHandler)}

    def is_not_prefects(record: logging.LogRecord) -> bool:
        return record.name.startswith("semlake")

    for handler in handlers:
        handler.addFilter(is_not_prefects)
    try:
        yield
    finally:
        # What is still queued must go out while the server is up, or Prefect complains at exit.
        for worker in (EventsWorker, APILogWorker):
            worker.drain_all(DRAIN_LIMIT_SECONDS)
        for handler in handlers:
            handler.removeFilter(is_not_prefects)
