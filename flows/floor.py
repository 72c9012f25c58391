"""Stops a model whose first shards fall below the study's compliance floor."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from semlake.extract.paradigms.trials import Series
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.judge import judge
from semlake.flows.planning import Plan
from semlake.lake.errors import SemlakeError

N_SHARDS = 2
N_EXAMPLES = 3


def first_shards(plan: Plan, jobs: Sequence[Job]) -> dict[Series, list[dict[str, str]]]:
    """The keys of one model's first shards in each paradigm, out of those done and those among `jobs`."""
    mine, found = [job.key for job in jobs], defaultdict(list)
    for job in plan.jobs:
        is_first_run = isinstance(job, TrialJob) and job.kind == "attempts" and job.runs.start == 0
        if is_first_run and job.model == jobs[0].model and (job.key in mine or not job.remaining(plan.shards)):
            assert isinstance(job, TrialJob)
            found[job.series].append(job.key)
    return {series: keys[:N_SHARDS] for series, keys in found.items()}


def check_floor(plan: Plan, shards: dict[Series, list[dict[str, str]]]) -> None:
    """Read from the lake, so a repeated run stops again at no cost."""
    settings = plan.study.settings
    for series, keys in shards.items():
        attempts = pa.concat_tables(plan.study.store.read("attempts", **key) for key in keys)
        last_rows = {trial: row for row, trial in enumerate(attempts["trial_id"].to_pylist())}
        final = attempts.take(list(last_rows.values()))
        is_compliant = judge(final, settings.reask_on)
        if is_compliant.mean() < settings.compliance_floor:
            failed = final.take(np.flatnonzero(~is_compliant)[:N_EXAMPLES]).to_pylist()
            examples = "".join(f"\n  {row['cue']}: {row['output']!r}" for row in failed)
            raise SemlakeError(
                f"{is_compliant.mean():.1%} of its first {len(final)} {series.paradigm} trials are compliant, "
                f"below the compliance_floor of {settings.compliance_floor:.1%}. For example:{examples}"
            )
