"""Serves a study as a Prefect deployment, which goes on after a reboot.

A run that falls due during another is dropped. A lock on a file decides that, because a lock ends with its holder.
Prefect's own concurrency limit does not: a server that restarts forgets the lease that would free a dead run's slot.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import available_timezones

import httpx
import prefect
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.runtime import deployment
from prefect.schedules import Cron
from prefect.states import Cancelled, Crashed, State
from prefect.types.entrypoint import EntrypointType

from semlake.flows import pipeline
from semlake.flows.planning.plan import make_plan
from semlake.flows.runtime.cluster import Cluster
from semlake.flows.runtime.progress import say, warn
from semlake.flows.runtime.reporting import reporting_to
from semlake.flows.runtime.server import named_api
from semlake.flows.study.settings.file import find_study_file
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest
from semlake.lake.store import Store

RETRY_SECONDS = 15
# A run that is about to be dropped has no lock either, so one that is younger than this may be alive.
START_LIMIT = timedelta(minutes=10)


@prefect.flow(name="semlake-schedule", flow_run_name=pipeline.name_of_run, persist_result=False)
def scheduled_run(study: str, lake: str, workers: int = 1, scheduler: str | None = None) -> State | None:
    """Reads the study file again, and does what is new."""
    with _alone(name := str(deployment.name)) as is_alone:
        if not is_alone:
            return Cancelled(message="An earlier run of this schedule is still going, so this one is dropped.")
        _mark_dead_runs(name, before=datetime.now(UTC) - START_LIMIT)
        pipeline.flow.fn(study, lake, workers=workers, scheduler=scheduler)
    return None


def schedule(study: str | os.PathLike[str], store: Store, cron: str, timezone: str, cluster: Cluster) -> None:
    if timezone not in available_timezones():
        raise SemlakeError(f"There is no time zone {timezone!r}. Give a name such as UTC or Europe/Berlin.")
    try:
        when = Cron(cron, timezone=timezone)
    except ValueError:
        raise SemlakeError(f"{cron!r} is no schedule. Use cron's form, such as '0 3 * * *'.") from None
    if not (url := named_api()):
        raise SemlakeError(
            "Schedules need a Prefect server, and none is named. Run `prefect server start`, then set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api."
        )
    path = find_study_file(study).absolute()
    study_name = make_plan(path, store).study.name
    # Prefect bars some characters from names. The digest keeps different studies and lakes apart.
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', study_name).strip('-')}-{digest([study_name, store.address])[:6]}"
    with reporting_to(url):
        _recover(name)
    say(f"Serving {study_name} as semlake-schedule/{name}, on {cron!r} ({timezone}). Ctrl-C stops it.")
    while True:
        try:
            return scheduled_run.serve(
                name=name,
                schedule=when,
                parameters={"study": str(path), "lake": store.address, **vars(cluster)},
                entrypoint_type=EntrypointType.MODULE_PATH,
                print_starting_message=False,
            )
        except Exception as error:  # Prefect's runner gives up on a server that is down for half a minute
            warn(f"The schedule was interrupted ({error}). It goes on as soon as the server at {url} answers.")
        while True:
            time.sleep(RETRY_SECONDS)
            with suppress(httpx.HTTPError):
                _recover(name)
                break


@contextmanager
def _alone(name: str) -> Iterator[bool]:
    """Yields whether no run of the deployment is going on this machine, and if so keeps others from starting."""
    with ExitStack() as held:
        lock = FileLock(user_cache_path("semlake") / "schedules" / f"{name}.lock", blocking=False)
        with suppress(Timeout):
            held.enter_context(lock)
        yield lock.is_locked


def _recover(name: str) -> None:
    with _alone(name) as is_alone:
        if is_alone:
            _mark_dead_runs(name, before=datetime.max.replace(tzinfo=UTC))


def _mark_dead_runs(name: str, before: datetime) -> None:
    """Marks as crashed the runs that the server takes to be going. The caller holds the lock, so they are not."""
    going = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    crashed: State = Crashed(message="Its process was killed, as by a reboot. The next run does what it left.")
    with prefect.get_client(sync_client=True) as client:
        for run in client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [scheduled_run.name]}}),
            deployment_filter=DeploymentFilter.model_validate({"name": {"any_": [name]}}),
            flow_run_filter=FlowRunFilter.model_validate(going),
        ):
            if run.state and run.state.timestamp < before:
                tasks = TaskRunFilter.model_validate(going | {"flow_run_id": {"any_": [run.id]}})
                for task in client.read_task_runs(task_run_filter=tasks):
                    client.set_task_run_state(task.id, crashed.fresh_copy(), force=True)
                client.set_flow_run_state(run.id, crashed.fresh_copy(), force=True)
