"""What comes between a plan and its first job: the checks, and then the study's description and its record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.flows.jobs import preflight
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.description import describe, description
from semlake.flows.jobs.planning import Plan
from semlake.flows.jobs.remaking import set_aside, withheld_notes
from semlake.flows.runtime.progress import say, warn
from semlake.flows.study.leftovers import leftovers
from semlake.lake.contents import Contents
from semlake.lake.removal import series_of
from semlake.lake.runs import recorded_run
from semlake.lake.store import Store


def analysis_facts(plan: Plan) -> Facts:
    """What the analysis will meet once the plan is done."""
    study, planned = plan.study, [(job.kind, job.key) for job in plan.jobs]
    return Facts.of(
        plan.held,
        description(plan, plan.held, {}),
        planned,
        study.items,
        (name for job in plan.jobs for name in job.provides),
    )


@contextmanager
def begun(plan: Plan, jobs: Sequence[Job], command: str, *, runs_here: bool) -> Iterator[None]:
    """The first write to the lake comes here, after every check."""
    store, name = plan.study.store, plan.study.name
    limits.check_settings(ahead := analysis_facts(plan))
    if command == "run":
        limits.check_memory(ahead)
    facts = preflight.check(plan, jobs, warn, runs_here=runs_here, analyses=command == "run")
    if not jobs and command != "run" and is_described(plan):
        _say_leftovers(store, name)
        yield
        return
    describe(plan, facts)
    # An intervention makes the states that it needs, if they are not there.
    intervened = {job.key["model"] for job in jobs if getattr(job, "intervening", None)}
    needed = [job for job in plan.jobs if job.stage == "extract" and job.key.get("model") in intervened]
    for sentence in set_aside(plan.held, [series_of(job.key) for job in (*jobs, *needed)]):
        say(sentence)
    _say_leftovers(store, name)
    with recorded_run(store, name, command, plan.study.file["text"]) as record:
        try:
            yield
        finally:
            ran = (shard.notes.get("device") for job in jobs if job.spec for shard in store.shards(job.kind, **job.key))
            record["device"] = "; ".join(sorted(set(filter(None, ran)))) or None


def is_described(plan: Plan) -> bool:
    return description(plan, plan.held, {}) == plan.study.store.find_study(plan.study.name)


def say_what_holds(plan: Plan) -> None:
    preflight.inspect(plan, [], warn)
    _say_leftovers(plan.study.store, plan.study.name)


def _say_leftovers(store: Store, name: str) -> None:
    held = Contents.load(store, name)
    for sentence in leftovers(held) + withheld_notes(held):
        say(sentence)
