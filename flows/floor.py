"""Stops a model whose first shards fall below the study's compliance floor."""

import numpy as np
import pyarrow as pa

from semlake.flows.jobs.trials import TrialJob
from semlake.flows.judge import judge
from semlake.flows.planning import Plan
from semlake.flows.settings.models import ModelSettings
from semlake.lake.errors import SemlakeError

FIRST_BLOCKS = 2
N_EXAMPLES = 3


def first_shards(plan: Plan, model: ModelSettings) -> list[dict[str, str]]:
    return [
        job.key
        for job in plan.jobs
        if isinstance(job, TrialJob) and job.model == model and job.kind == "attempts"
        if job.block < FIRST_BLOCKS and job.runs.start == 0
    ]


def check_floor(plan: Plan, model: ModelSettings) -> None:
    """Read from the lake, so a repeated run stops again at no cost. Shards not yet there are skipped."""
    settings = plan.study.settings
    by_series: dict[tuple[str, str], list[pa.Table]] = {}
    for key in first_shards(plan, model):
        tables = by_series.setdefault((key["paradigm"], key["condition"]), [])
        tables.append(plan.study.store.read("attempts", **key))
    for (paradigm, _), tables in by_series.items():
        attempts = pa.concat_tables(tables)
        last_rows = {trial: row for row, trial in enumerate(attempts["trial_id"].to_pylist())}
        if not last_rows:
            continue
        final = attempts.take(list(last_rows.values()))
        is_compliant = judge(final, settings.reask_on)
        if is_compliant.mean() < settings.compliance_floor:
            failed = final.take(np.flatnonzero(~is_compliant)[:N_EXAMPLES]).to_pylist()
            examples = "".join(f"\n  {row['cue']}: {row['output']!r}" for row in failed)
            raise SemlakeError(
                f"{is_compliant.mean():.1%} of its first {len(final)} {paradigm} trials are compliant, below the "
                f"compliance_floor of {settings.compliance_floor:.1%}. For example:{examples}"
            )
