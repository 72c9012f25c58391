"""What comes between a plan and its first job: the checks, and then the study's description and its record."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.flows.jobs.base import Job, one_of_each
from semlake.flows.jobs.readings import ReadingsJob
from semlake.flows.jobs.references import FileJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning import preflight
from semlake.flows.planning.description import description
from semlake.flows.planning.plan import Plan
from semlake.flows.planning.remaking import say_what_is_left_out, set_aside
from semlake.flows.runtime.progress import say, warn
from semlake.lake.contents import Contents
from semlake.lake.records import Description
from semlake.lake.runs import recorded_run
from semlake.lake.schemas.raw import rating_name
from semlake.lake.sealed import Document
from semlake.lake.status import refuse_replaced


def begin(plan: Plan, jobs: Sequence[Job], command: str, *, runs_here: bool) -> AbstractContextManager[None]:
    """The first write to the lake comes here, after every check. Returns the context in which to do the jobs."""
    limits.check_settings(ahead := analysis_facts(plan))
    if command == "run":
        limits.check_memory(ahead)
    facts = preflight.check(plan, jobs, warn, runs_here=runs_here, analyses=command == "run")
    if not jobs and command != "run" and is_described(plan):
        say_what_is_left_out(plan.held)
        return nullcontext()
    describe(plan, facts)
    # An intervention makes the states that it needs, if they are not there.
    intervened = {job.key["model"] for job in jobs if getattr(job, "intervening", None)}
    needed = [job for job in plan.jobs if job.stage == "extract" and job.key.get("model") in intervened]
    sentences = set_aside(plan.held, {job.plan_part.as_named for job in (*jobs, *needed)})
    for sentence in sentences:
        say(sentence)
    say_what_is_left_out(Contents.load(plan.study.store, plan.study.name) if sentences else plan.held)
    return _recorded(plan, jobs, command)


@contextmanager
def _recorded(plan: Plan, jobs: Sequence[Job], command: str) -> Iterator[None]:
    store = plan.study.store
    with recorded_run(store, plan.study.name, command, plan.study.file["text"]) as record:
        try:
            yield
        finally:
            ran = (shard.notes.device for job in jobs if job.spec for shard in store.shards(job.kind, **job.key))
            record["device"] = "; ".join(sorted(set(filter(None, ran)))) or None


def describe(plan: Plan, facts: dict[str, Document]) -> None:
    """Records the study file in the lake, and with it the settings that every new shard must have."""
    store, name, planned = plan.study.store, plan.study.name, plan.held.description

    def change(_: Description | None) -> Description:
        # Another command may have committed shards since the plan was made.
        held = Contents.load(store, name, must_exist=False)
        after = description(plan.study, plan.jobs, held, facts, planned.identity, planned.upgrades)
        return replace(after, upgrade=planned.upgrade)

    store.update_study(name, change)


def is_described(plan: Plan) -> bool:
    return plan.held.description == plan.study.store.find_study(plan.study.name)


def collected(plan: Plan) -> Contents:
    """Returns what the lake has now. Raises if that is no longer under this plan's settings."""
    held = Contents.load(plan.study.store, plan.study.name)
    ours = {name: getattr(plan.held.description, name) for name in ("named", *plan.study.settings.changeable())}
    refuse_replaced(replace(held.description, **ours), held.description, "report")
    return held


def analysis_facts(plan: Plan) -> Facts:
    """Returns what the analysis will meet once the plan is done."""
    jobs, ratings, files = one_of_each(plan.jobs), [], {}
    for job in jobs:
        if isinstance(job, TrialJob) and (job.row["items"], job.row["answer_kind"]) == ("words", "number"):
            ratings.append(rating_name(job.part, job.subject.series.condition))
        elif isinstance(job, FileJob) and job.kind == "properties" and job.remaining(plan.held):
            files[job.part] = job.table
    planned = [(job.kind, job.key) for job in jobs]
    asked = [
        job.row | {"paradigm": job.part, "options": list(getattr(job.paradigm, "spellings", ()))}
        for job in jobs
        if isinstance(job, TrialJob)
    ]
    readings = {job.part: job.table for job in jobs if isinstance(job, ReadingsJob) and job.remaining(plan.held)}
    return Facts.of(plan.held, planned, plan.study.items, ratings, files, asked, readings=readings)


def say_what_holds(plan: Plan) -> None:
    preflight.inspect(plan, [], warn)
    say_what_is_left_out(plan.held)
