"""Checks that the jobs can be done, before the lake is touched and before any weights are downloaded."""

from collections.abc import Iterator, Sequence

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.protocol import ModelSpec, Needs, ServerError
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.flows.jobs.base import Inspected, Job, one_of_each
from semlake.flows.jobs.references import FileJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning import budget
from semlake.flows.planning.plan import Plan
from semlake.flows.study.downloads import local_copy
from semlake.flows.study.language import english_prompt_warnings
from semlake.flows.study.resolved import Warn
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import first_conflict
from semlake.lake.sealed import Document

LEAST_RUNS_FOR_DRIFT = 8


def check(
    plan: Plan, jobs: Sequence[Job], warn: Warn, *, runs_here: bool, needs_disk: bool = True, analyses: bool = False
) -> dict[str, Document]:
    """Returns what the configs say of each model that has work to do."""
    facts = inspect(plan, jobs, warn)
    to_open, failing = {(job.spec, job.runs_on): job for job in one_of_each(jobs) if job.spec}, []
    for (spec, kind), job in to_open.items():
        try:
            kind.check_machine(spec, job.study.needs(job.model) if job.model else Needs(), runs_here=runs_here)
        except ServerError as error:
            failing.append(error)
    # A server that is down must not cost another model its work, or its date. It fails again when its turn comes.
    if failing and len(failing) == len(to_open):
        raise failing[0]
    for failure in failing:
        warn(str(failure))
    shapes = {label: (each["n_layers"], each["hidden_size"]) for label, each in facts.items()}
    if needs_disk:
        budget.check_disks(plan, jobs, shapes, runs_here=runs_here, analyses=analyses)
    return facts


def inspect(plan: Plan, jobs: Sequence[Job], warn: Warn) -> dict[str, Document]:
    """Makes the checks whose outcome is the same on any machine."""
    inspected: dict[ModelSpec, Inspected] = {}
    facts, loadable, jobs = {}, set(), one_of_each(jobs)
    warnings = [*(english_prompt_warnings(plan.study.settings) if jobs else ()), *_drift_warnings(jobs)]
    _refuse_another_judge(plan)
    for job in jobs:
        if isinstance(job, FileJob) and (not job.source.url or local_copy(job.source)):
            _ = job.table  # it is kept for when the job runs
        if job.spec is None or job.runs_on.is_served or job.spec.commit is None:
            continue
        if job.spec not in inspected:
            architecture = Architecture.of(job.spec)
            n_parameters = architecture.n_parameters
            inspected[job.spec] = Inspected(architecture, load_tokenizer(job.spec))
            if job.model:
                facts[job.model.label] = {
                    "architecture": architecture.config.model_type,
                    "n_parameters": n_parameters,
                    "n_layers": architecture.config.num_hidden_layers,
                    "hidden_size": architecture.config.hidden_size,
                }
        if (job.spec, job.runs_on) not in loadable:
            job.runs_on.check_files(job.spec)
            loadable.add((job.spec, job.runs_on))
        warnings += job.check(inspected[job.spec])
    for warning in dict.fromkeys(warnings):
        warn(warning)
    return facts


def _refuse_another_judge(plan: Plan) -> None:
    """All trials of a paradigm must have been asked again by the same rules, or their compliance would not compare."""
    judged = (shard for shard in plan.held.every("attempts") if shard.notes.judged_with)
    earlier = {shard.key["paradigm"]: shard.notes.judged_with for shard in judged}
    for job in one_of_each(plan.select("collect") if earlier else []):
        before = earlier.get(job.part, {})
        if isinstance(job, TrialJob) and (setting := first_conflict(before, job.judged_with)):
            raise SemlakeError(
                f"{setting} decides which answers in {job.part} are asked for again, and the study has trials that "
                f"were collected with {setting} = {before[setting]!r}. Put it back until all trials are collected, "
                "or give the study a new name."
            )


def _drift_warnings(jobs: Sequence[Job]) -> Iterator[str]:
    """Sampled answers are compared by moving whole runs between dates, and a few runs allow too few arrangements."""
    for job in (job for job in jobs if isinstance(job, TrialJob) and job.model.date):
        stages = job.paradigm.stages(job.subject)
        if stages and stages[0].decoding.temperature and job.paradigm.n_runs < LEAST_RUNS_FOR_DRIFT:
            yield (
                f"{job.part}.{job.paradigm.runs_setting} is {job.paradigm.n_runs}, which may be too few to tell drift "
                f"from sampling noise. Raise it to at least {LEAST_RUNS_FOR_DRIFT}."
            )
