"""Checks that the jobs can be done, before the lake is touched and before any weights are downloaded."""

from collections.abc import Iterator, Sequence

from semlake.extract.backends.adapters import check_adapter, has_adapter
from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.flows.jobs import budget
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.jobs.planning import Plan
from semlake.flows.jobs.trials import TrialJob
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
    for job in {(job.spec, job.backend_kind): job for job in jobs if job.spec}.values():
        _check_backend(job, runs_here)
    shapes = {label: (each["n_layers"], each["hidden_size"]) for label, each in facts.items()}
    if needs_disk:
        budget.check_disks(plan, jobs, shapes, runs_here=runs_here, analyses=analyses)
    return facts


def inspect(plan: Plan, jobs: Sequence[Job], warn: Warn) -> dict[str, Document]:
    """The checks whose outcome is the same on any machine."""
    inspected: dict[ModelSpec, Inspected] = {}
    loadable: set[ModelSpec] = set()
    facts, warnings = {}, list[str]()
    warnings += english_prompt_warnings(plan.study.settings) if jobs else []
    warnings += _drift_warnings(jobs)
    _refuse_another_judge(plan)
    for job in {(job.title, job.key.get("condition"), job.kind): job for job in jobs}.values():
        job.read_inputs()
        if job.spec is None or job.backend_kind == "http" or job.spec.commit is None:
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
        if job.backend_kind == "vllm" and has_adapter(job.spec):
            raise SemlakeError(f"{job.spec.id} holds an adapter, which only the transformers back end applies.")
        # vLLM has its own ways to load a quantised model.
        if job.backend_kind == "transformers" and job.spec not in loadable:
            inspected[job.spec].architecture.check_quantiser()
            check_adapter(job.spec)
            loadable.add(job.spec)
        warnings += job.check(inspected[job.spec])
    for warning in dict.fromkeys(warnings):
        warn(warning)
    return facts


def _check_backend(job: Job, runs_here: bool) -> None:
    assert job.spec
    if job.model and job.backend_kind == "http":
        from semlake.extract.backends.http import HttpBackend

        HttpBackend(job.spec, job.study.needs(job.model)).close()  # asks whether it samples and keeps to a constraint
    elif job.model and job.backend_kind == "vllm":
        from semlake.extract.backends.vllm import check_needs

        check_needs(job.spec, job.study.needs(job.model))
    if runs_here and job.backend_kind != "http":
        from semlake.extract.backends.local.devices import place
        from semlake.extract.backends.local.loading import loaded_bytes

        is_ours = job.backend_kind == "transformers"
        place(job.spec, loaded_bytes(job.spec) if is_ours else Architecture.of(job.spec).weight_bytes(job.spec.dtype))


def _refuse_another_judge(plan: Plan) -> None:
    """All trials of a paradigm must have been asked again by the same rules, or their compliance would not compare."""
    shards = [shard for shard in plan.held.shards["attempts"] if shard.notes.get("judged_with")]
    earlier = {shard.key["paradigm"]: shard.notes["judged_with"] for shard in shards}
    for job in plan.jobs:
        if not isinstance(job, TrialJob) or not (before := earlier.get(job.part)):
            continue
        if (setting := first_conflict(before, job.judged_with)) and job.remaining(plan.held):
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
