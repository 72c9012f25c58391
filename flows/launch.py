"""Starts the flow, for a user who need not have a Prefect server."""

import gc
import os
from contextlib import ExitStack

from semlake.flows.executing import load_first_model
from semlake.flows.results import Outcome
from semlake.flows.runtime.cluster import Cluster
from semlake.flows.runtime.server import named_api, private_api
from semlake.flows.stages import Run
from semlake.flows.study.resolved import StudySource
from semlake.lake.store import Store


def run(
    study: StudySource, lake: str | os.PathLike[str] | None = None, *, workers: int = 1, scheduler: str | None = None
) -> Outcome:
    """Collects, extracts, builds, analyses and reports, doing only what the lake lacks.

    `study` is a preset's name, a TOML file, or a dict of what such a file holds. `workers` starts a local
    Dask cluster, and `scheduler` is the address of a running one. If a model fails, the rest is finished
    before `SemlakeError` is raised.
    """
    store, cluster = Store(lake), Cluster(workers, scheduler)
    if url := named_api():
        return _run_flow(url, study, store, cluster)
    # Nobody can look at a private server, so the run begins without it, and needs none if nothing is left to do.
    ahead = Run(study, store, cluster)
    if ahead.earlier_outcome:
        return ahead.earlier_outcome
    with private_api() as wait_for_url, ahead.begun(), ExitStack() as undo:
        import semlake.flows.pipeline  # noqa: F401

        if not gc.get_freeze_count():  # releasing a model would search all that was imported for garbage
            gc.freeze()
            undo.callback(gc.unfreeze)
        if cluster.is_this_process:
            load_first_model(ahead.jobs)
        return _run_flow(wait_for_url(), study, store, cluster)


def _run_flow(url: str, study: StudySource, store: Store, cluster: Cluster) -> Outcome:
    from semlake.flows.pipeline import flow
    from semlake.flows.runtime.reporting import reporting_to

    given = os.fspath(study) if isinstance(study, str | os.PathLike) else dict(study)
    with reporting_to(url):
        return flow(given, store.address, workers=cluster.workers, scheduler=cluster.scheduler)
