"""Stops a model whose first shards fall below the study's compliance floor."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from semlake.flows.jobs.base import Job
from semlake.flows.jobs.planning import Plan
from semlake.flows.jobs.trials import TrialJob
from semlake.lake.errors import SemlakeError

N_SHARDS = 2
N_EXAMPLES = 3


def first_jobs(plan: Plan, jobs: Sequence[Job]) -> list[list[TrialJob]]:
    """Returns one model's first jobs in each paradigm and condition, out of those done and those among `jobs`."""
    mine, found = {job.name for job in jobs}, defaultdict(list)
    for job in plan.jobs:
        if job.floor_series and job.model == jobs[0].model and (job.name in mine or not job.remaining(plan.held)):
            found[job.floor_series].append(cast(TrialJob, job))
    return [alike[:N_SHARDS] for alike in found.values()]


def check_floor(plan: Plan, first: list[list[TrialJob]]) -> None:
    """Reads the answers from the lake, so that a repeated run stops again at no cost."""
    settings = plan.study.settings
    for jobs in first:
        attempts = pa.concat_tables(plan.study.store.read(job.kind, **job.key) for job in jobs)
        last_rows = {trial: row for row, trial in enumerate(attempts["trial_id"].to_pylist())}
        final = attempts.take(list(last_rows.values()))
        is_compliant = jobs[0].judge(final)
        if is_compliant.mean() < settings.compliance_floor:
            failed = final.take(np.flatnonzero(~is_compliant)[:N_EXAMPLES]).to_pylist()
            examples = "".join(f"\n  {row['cue']}: {row['output']!r}" for row in failed)
            raise SemlakeError(
                f"{is_compliant.mean():.1%} of its first {len(final)} {jobs[0].part} trials are compliant, "
                f"below the compliance_floor of {settings.compliance_floor:.1%}. For example:{examples}"
            )
