"""Stops a model whose first shards fall below the study's compliance floor."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from semlake.flows.jobs.base import Job
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.plan import Plan
from semlake.lake.errors import SemlakeError

N_SHARDS = 2
N_EXAMPLES = 3


def first_jobs(plan: Plan, jobs: Sequence[Job]) -> dict[str, list[list[TrialJob]]]:
    """Returns by model the first jobs of each paradigm and condition, out of those done and those among `jobs`."""
    if not plan.study.settings.compliance_floor:
        return {}
    to_do, by_part, by_model = {job.name for job in jobs}, defaultdict(list), defaultdict(list)
    for job in (job for job in plan.jobs if isinstance(job, TrialJob) and job.kind == "attempts"):
        if job.work.runs.start == 0 and not job.applied and (job.name in to_do or not job.remaining(plan.held)):
            by_part[job.plan_part].append(job)
    for alike in by_part.values():
        by_model[alike[0].model.label].append(alike[:N_SHARDS])
    return by_model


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
            examples = "".join(
                f"\n  {row['cue'] or row['item'] or ', '.join(row['candidates'])}: {row['output']!r}" for row in failed
            )
            raise SemlakeError(
                f"{is_compliant.mean():.1%} of its first {len(final)} {jobs[0].part} trials are compliant, "
                f"below the compliance_floor of {settings.compliance_floor:.1%}. For example:{examples}"
            )
