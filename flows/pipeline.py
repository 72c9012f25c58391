"""A study from its file to its report: collect and extract, build, analyse, report. Each does only what is left."""

import importlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from semlake.analysis.drift import NEWEST
from semlake.analysis.loop import analyze_study
from semlake.analysis.steps import result_schemas
from semlake.extract.backends.hub import model_folder
from semlake.flows.jobs import budget, preflight
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.beginning import begun, is_described, say_what_holds
from semlake.flows.jobs.executing import execute_as_tasks, execute_here, load_first_model
from semlake.flows.jobs.planning import Plan, make_plan
from semlake.flows.results import Outcome, current_report, is_current, report
from semlake.flows.runtime.cluster import Cluster
from semlake.flows.runtime.progress import bar, say, warn
from semlake.flows.runtime.server import prefect_api
from semlake.flows.study.resolved import StudySource
from semlake.flows.tables import own_project
from semlake.flows.tables.build import build
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store

PathLike = str | os.PathLike[str]


def run(study: StudySource, lake: PathLike | None = None, *, workers: int = 1, scheduler: str | None = None) -> Outcome:
    """Collects, extracts, builds, analyses and reports, doing only what the lake lacks.

    `study` is a preset's name, a TOML file, or a dict of what such a file holds. `workers` starts a local
    Dask cluster, and `scheduler` is the address of a running one. If a model fails, the rest is finished
    before `SemlakeError` is raised.
    """
    cluster, plan = Cluster(workers, scheduler), make_plan(study, Store(lake))
    store, name, jobs = plan.study.store, plan.study.name, plan.select()
    project = plan.study.settings.dbt_project
    is_built = not project or own_project.is_built(store, project)
    if not jobs and is_described(plan) and is_built and (outcome := current_report(store, name)):
        say_what_holds(plan)
        say("Nothing is left to do, and the results are up to date.")
        return outcome
    with prefect_api() as wait_for_api, begun(plan, jobs, "run", runs_here=not scheduler):
        from semlake.flows.runtime.tasks import reporting_to, run_flow

        if jobs and cluster == Cluster():
            load_first_model(jobs)
        with reporting_to(wait_for_api()), cluster.task_runner(needed=bool(jobs)) as (runner, n_workers):
            return run_flow(name, runner, lambda: _stages(plan, jobs, n_workers))


def _stages(plan: Plan, jobs: Sequence[Job], n_workers: int) -> Outcome:
    from semlake.flows.runtime.tasks import run_task, show_table

    store, name = plan.study.store, plan.study.name
    failures = execute_as_tasks(plan, jobs, n_workers)
    held = Contents.load(store, name)
    with ThreadPoolExecutor(1) as beside:  # dbt leaves a core idle while it starts
        beside.map(importlib.import_module, ("nltk", "semlake.analysis.report.render"))
        run_task("build", lambda: build(store, [held]))
    compliance = Snapshot(store).sql("from compliance where study = ? order by all", [name])
    show_table("compliance", "Compliance by model and paradigm", compliance.to_arrow_table().to_pylist())
    try:
        if not is_current(store, name, "results"):
            run_task("analyze", lambda: analyze_study(held, bar, say))
        outcome = run_task("report", lambda: report(store, name))
    except SemlakeError as error:
        _raise_for(failures, held, str(error))
        raise
    _announce_drift(plan)
    if project := plan.study.settings.dbt_project:
        run_task("dbt project", lambda: own_project.build(store, project))
    _raise_for(failures, held, f"The report marks its results as incomplete: {outcome.report}")
    return outcome


def _announce_drift(plan: Plan) -> None:
    from semlake.flows.runtime.tasks import announce

    name = plan.study.name
    for model in (model for model in plan.study.settings.models if model.date):
        query = f"select paradigm, condition, other_model, p_value from ({NEWEST}) where has_drifted and model = $model"
        found = Snapshot(plan.study.store, result_schemas).sql(query, {"study": name, "model": model.label})
        if rows := found.to_arrow_table().to_pylist():
            resource = {"prefect.resource.id": f"semlake.study.{name}", "semlake.family": model.family}
            announce("semlake.drift.detected", resource, {"study": name, "model": model.label, "comparisons": rows})


def run_stage(study: StudySource, store: Store, stage: str, model: str | None, share: tuple[int, int]) -> int:
    """`collect` or `extract`, without Prefect. Returns the number of shards that were left to do."""
    plan = make_plan(study, store)
    jobs = plan.select(stage, model, share)
    with begun(plan, jobs, stage, runs_here=True):
        _raise_for(execute_here(plan, jobs), Contents.load(store, plan.study.name))
    return len(jobs)


def fetch(study: PathLike, store: Store) -> None:
    """Downloads the models, pins their commits, and puts words, sentences and references in the lake."""
    plan = make_plan(study, store)
    jobs = plan.select()
    preflight.inspect(plan, [job for job in jobs if job.spec], warn)
    budget.check_disks(plan, jobs, {}, runs_here=True, analyses=False)
    downloads = [job for job in jobs if not job.model and not job.spec]
    with begun(plan, downloads, "fetch", runs_here=False):
        for spec in dict.fromkeys(job.spec for job in jobs if job.spec and job.backend_kind != "http"):
            model_folder(spec, weights=True)
        _raise_for(execute_here(plan, downloads), Contents.load(store, plan.study.name))


def _raise_for(failures: dict[str, str], held: Contents, ending: str = "") -> None:
    if not failures:
        return
    lines = [f"{what} failed: {why}" for what, why in failures.items()]
    for part in held.completeness:
        if not part["is_complete"]:
            what = " ".join(filter(None, (part["model"], part["part"], part["condition"])))
            lines.append(f"Missing: {what}, {part['planned'] - part['done']:,} of {part['planned']:,}.")
    raise SemlakeError("\n".join([*lines, "Repeat the command to do what is missing.", ending]).strip())
