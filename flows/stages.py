"""What `run`, `collect`, `extract` and `fetch` do without Prefect."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar

from semlake.extract.backends.hub import model_folder
from semlake.flows.executing import Failures, execute_here
from semlake.flows.planning import budget, preflight
from semlake.flows.planning.beginning import begin, is_described, say_what_holds
from semlake.flows.planning.plan import make_plan
from semlake.flows.results import Outcome, current_report
from semlake.flows.runtime.cluster import Cluster
from semlake.flows.runtime.progress import say, warn
from semlake.flows.study.resolved import StudySource
from semlake.flows.study.settings.file import find_study_file
from semlake.flows.study.settings.toml import read_toml
from semlake.flows.tables import dbt, own_project
from semlake.lake.errors import BucketError, RemovedError, SemlakeError
from semlake.lake.runs import record_refusal
from semlake.lake.store import Store

run_under_way: ContextVar["Run | None"] = ContextVar("run_under_way", default=None)
"""A run that began before its flow is handed over here, so that the flow's parameters stay those of a user."""


class Run:
    """A run covers a whole study. Making it plans the study, and changes none of its data."""

    def __init__(self, study: StudySource, store: Store, cluster: Cluster) -> None:
        self.study, self.store, self.cluster = study, store, cluster
        with _refusal_recorded(study, store, "run"):
            self.plan = make_plan(study, store)
            self.name, self.jobs = self.plan.study.name, self.plan.select()
            self.earlier_outcome = self._outcome_if_finished()
        self.failures = Failures(self.plan)

    def _outcome_if_finished(self) -> Outcome | None:
        project = self.plan.study.settings.dbt_project
        if self.jobs or not is_described(self.plan) or (project and not own_project.is_built(self.store, project)):
            return None
        if outcome := current_report(self.store, self.name):
            say_what_holds(self.plan)
            say("Nothing is left to do, and the results are up to date.")
        return outcome

    @contextmanager
    def begun(self) -> Iterator[None]:
        """Checks the study and records the run, unless that has been done."""
        with ExitStack() as stack:
            if run_under_way.get() is not self:
                stack.enter_context(dbt.started_ahead() if self.jobs else nullcontext())
                with _refusal_recorded(self.study, self.store, "run"):
                    stack.enter_context(begin(self.plan, self.jobs, "run", runs_here=not self.cluster.scheduler))
                stack.callback(run_under_way.reset, run_under_way.set(self))
            yield


def run_stage(study: StudySource, store: Store, stage: str, model: str | None, share: tuple[int, int]) -> int:
    """Does `collect` or `extract`, and returns the number of shards that were left to do."""
    with _refusal_recorded(study, store, stage):
        plan = make_plan(study, store)
        recorded = begin(plan, jobs := plan.select(stage, model, share), stage, runs_here=True)
    with recorded:
        execute_here(plan, jobs)
    return len(jobs)


def fetch(study: StudySource, store: Store) -> None:
    """Downloads the models, pins their commits, and puts words, sentences and references in the lake."""
    with _refusal_recorded(study, store, "fetch"):
        plan = make_plan(study, store)
        jobs = plan.select()
        preflight.inspect(plan, [job for job in jobs if job.spec], warn)
        budget.check_disks(plan, jobs, {}, runs_here=True, analyses=False)
        downloads = [job for job in jobs if not job.model and not job.spec]
        recorded = begin(plan, downloads, "fetch", runs_here=False)
    with recorded:
        for spec in dict.fromkeys(job.spec for job in jobs if job.spec and not job.runs_on.is_served):
            model_folder(spec, weights=True)
        execute_here(plan, downloads)


def name_in(study: StudySource) -> str | None:
    """Returns the study's name if it can be read, whatever else is wrong with the study."""
    with suppress(SemlakeError):
        name = (study if isinstance(study, Mapping) else read_toml(find_study_file(study))).get("name")
        return name if isinstance(name, str) else None
    return None


@contextmanager
def _refusal_recorded(study: StudySource, store: Store, command: str) -> Iterator[None]:
    """A refusal creates neither a lake nor a study, so it is recorded only with a study that is there."""
    store.require_room()
    name = name_in(study)
    try:
        with store.removals.guarding(*filter(None, [name])):
            yield
    except (BucketError, RemovedError):
        raise
    except SemlakeError:
        with suppress(SemlakeError, OSError):
            if name and name in store.study_names():
                record_refusal(store, name, command)
        raise
