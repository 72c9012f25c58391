"""The commands that run a study, whole or a stage at a time."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from semlake.cli.drift import FailOnDrift, exit_if_drifted
from semlake.cli.options import LakeOption, NameArgument, StudyArgument, open_store
from semlake.lake.errors import SemlakeError

if TYPE_CHECKING:
    from semlake.flows.jobs.budget import Disk
    from semlake.flows.results import Outcome

app = Typer()
Workers = Annotated[int, Option(help="Run shards on a local Dask cluster of this many workers, one a GPU.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run shards on this Dask scheduler's workers.")]
Model = Annotated[str | None, Option(metavar="LABEL", help="Only this model.")]
Share = Annotated[str, Option(metavar="I/N", help="Only share I of N of the whole plan. Count from 0 or from 1.")]


@app.command()
def run(
    study: StudyArgument,
    lake: LakeOption = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    fail_on_drift: FailOnDrift = False,
) -> None:
    """Collect, extract, build, analyse and report. Repeat it to resume."""
    from semlake.flows.pipeline import run

    _print_outcome(outcome := run(study, lake, workers=workers, scheduler=scheduler))
    if fail_on_drift:
        exit_if_drifted(open_store(lake), outcome.study)


@app.command()
def init(preset: Annotated[str, Argument(help="The preset to start from.")], lake: LakeOption = None) -> None:
    """Print a commented study file to edit."""
    from semlake.flows.study.settings.file import find_study_file, preset_names

    if preset not in preset_names():
        raise SemlakeError(f"There is no preset {preset!r}. The presets: {', '.join(preset_names())}.")
    print(find_study_file(preset).read_text(encoding="utf-8"), end="")


@app.command()
def plan(study: StudyArgument, lake: LakeOption = None) -> None:
    """Show the prompts, the work that is left, and the disk space and memory it needs. Loads no weights."""
    from semlake.analysis import limits
    from semlake.extract.backends.keys import key_notice
    from semlake.flows.jobs.estimate import Estimate
    from semlake.flows.jobs.planning import make_plan
    from semlake.flows.jobs.remaking import withheld_notes
    from semlake.flows.pipeline import analysis_facts
    from semlake.flows.runtime.progress import warn

    store, warnings = open_store(lake), list[str]()
    planned = make_plan(study, store, offline=warnings.append)
    estimate, facts = Estimate(planned, warnings), analysis_facts(planned)
    limits.check_settings(facts)
    parts = estimate.rows()
    warnings += withheld_notes(planned.held)
    for model in (model for model in planned.study.settings.models if model.system_prompt):
        print(f"--- the system prompt of {model.label}, which comes before each prompt\n{model.system_prompt}\n")
    for name, prompt in estimate.prompts().items():
        print(f"--- {name}\n{prompt}\n")
    _print_rows(parts)
    if costs := estimate.hosted_costs():
        _print_rows(costs, "Left to ask of servers")
        print(
            "Input tokens are estimated at four bytes each, "
            "and output tokens are at their limit. Both count first attempts, "
            "and “most requests” is what asking again could bring. "
            "Answers that an interrupted run kept are counted too, and are not asked for again. "
            "Checking a server takes up to 60 short requests a run."
        )
        for model in (model for model in planned.study.settings.models if model.backend == "http"):
            print(key_notice(model.base_url))
    total = sum(row["bytes"] for row in parts) / 1e9
    print(f"\nThe study's data will take about {total:,.2f} GB in all.")
    for disk in (disks := estimate.disks()):
        _print_disk(disk)
    if models := estimate.gpu_memory():
        _print_gpu_memory(models)
    print(f"\nMemory: the analysis will take about {limits.peak_memory(facts) / 1e9:,.1f} GB at its peak.")
    for warning in filter(None, (*warnings, *(disk.shortage for disk in disks), limits.memory_shortage(facts))):
        warn(warning)


@app.command()
def check(study: StudyArgument, lake: LakeOption = None) -> None:
    """Load each model, compare the fast path with plain transformers, and time a little of each kind of work."""
    import pyarrow as pa

    from semlake.cli.output import print_table
    from semlake.flows.jobs import preflight
    from semlake.flows.jobs.planning import make_plan
    from semlake.flows.jobs.rehearsal import rehearse
    from semlake.flows.runtime.progress import warn

    planned, parts = make_plan(study, open_store(lake)), []
    preflight.check(planned, planned.jobs, warn, runs_here=True, needs_disk=False)
    for model, own in rehearse(planned):
        print("{name} takes the {path} path on {device}, in {dtype}.".format(**model), end=" ")
        print(f"Its peak memory was {model['peak_bytes'] / 1e9:.1f} GB.")
        for part, error, allowed in model["differences"]:
            print(f"  Its {part} differ from plain transformers' by {error:.1e}, where rounding allows {allowed:.1e}.")
        parts += own
    if parts:
        print_table(
            pa.Table.from_pylist(
                [{k: round(v, 1) if isinstance(v, float) else v for k, v in row.items()} for row in parts]
            ),
            "Rates",
        )
    minutes = sum(part["seconds"] or 0 for part in parts) / 60
    print(f"\nThe work left for these models takes about {minutes:,.1f} minutes on one such device.")
    if any(part["per second"] is None for part in parts):
        print("That leaves out `averaged`, which can be timed only once `semlake fetch` has found its sentences.")
    if others := [model.label for model in planned.study.settings.models if model.backend != "transformers"]:
        print(f"The answers of {', '.join(others)} come from another back end, and were not timed.")


@app.command()
def fetch(study: StudyArgument, lake: LakeOption = None) -> None:
    """Download all that the study needs, for nodes with no network."""
    from semlake.flows.pipeline import fetch

    fetch(study, open_store(lake))
    print("The study can now run without a network.")


@app.command()
def collect(study: StudyArgument, lake: LakeOption = None, model: Model = None, shard: Share = "1/1") -> None:
    """Run the trials only."""
    _run_stage("collect", study, lake, model, shard)


@app.command()
def extract(study: StudyArgument, lake: LakeOption = None, model: Model = None, shard: Share = "1/1") -> None:
    """Take the hidden states and the references only."""
    _run_stage("extract", study, lake, model, shard)


@app.command()
def build(lake: LakeOption = None) -> None:
    """Bring the tables up to date with the raw data."""
    from semlake.flows.tables.build import build_lake

    n_parts = build_lake(open_store(lake))
    print(f"Rebuilt {n_parts} part(s) of the tables." if n_parts else "The tables are up to date.")


@app.command()
def analyze(
    name: NameArgument,
    lake: LakeOption = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Take count_with and [analysis] from this file.")
    ] = None,
) -> None:
    """Compute the results, building the study's tables first if they are out of date."""
    from semlake.flows.results import analyze

    analyze(open_store(lake), name, config)
    print(f"The results of {name} are in the lake.")


@app.command()
def report(name: NameArgument, lake: LakeOption = None) -> None:
    """Write the HTML report, and each figure as PDF and CSV."""
    from semlake.flows.results import report

    _print_outcome(report(open_store(lake), name))


@app.command()
def schedule(
    study: StudyArgument,
    cron: Annotated[str, Option(metavar="EXPR", help="When to run, such as '0 3 * * *'.")],
    lake: LakeOption = None,
    timezone: Annotated[str, Option(help="Of the cron expression.")] = "UTC",
    workers: Workers = 1,
    scheduler: Scheduler = None,
) -> None:
    """Serve the study as a deployment on the Prefect server at $PREFECT_API_URL."""
    from semlake.flows.runtime.environment import quiet_libraries

    quiet_libraries()
    from semlake.flows.runtime.cluster import Cluster
    from semlake.flows.schedule import schedule

    schedule(study, open_store(lake), cron, timezone, Cluster(workers, scheduler))


def _run_stage(stage: str, study: str, lake: str | None, model: str | None, share: str) -> None:
    from semlake.flows.pipeline import run_stage

    parts = re.fullmatch(r"(\d+)/([1-9]\d*)", share)
    if not parts or int(parts[1]) > int(parts[2]):
        raise SemlakeError(f"--shard is {share!r}. Give I/N with I at most N, such as 2/8.")
    n_shards = run_stage(study, open_store(lake), stage, model, (int(parts[1]), int(parts[2])))
    print(f"Finished {n_shards} shard(s)." if n_shards else "Nothing is left to do.")


def _print_disk(disk: "Disk") -> None:
    rows = [{"for": need.what, "GB": _gb(need.n_bytes), "in": str(need.folder)} for need in disk.needs]
    _print_rows(rows, "Still to write to one disk")
    unknown = ", beside what is unknown" * any(need.n_bytes is None for need in disk.needs)
    print(f"Disk: about {_gb(disk.needed)} GB to go{unknown}, and {disk.free / 1e9:,.1f} GB free.")


def _print_gpu_memory(models: dict[str, tuple[int, int] | None]) -> None:
    import torch

    gpus = [torch.cuda.get_device_properties(gpu).total_memory for gpu in range(torch.cuda.device_count())]
    rows = []
    for label, sizes in models.items():
        parts = (*sizes, sum(sizes)) if sizes else (None,) * 3
        rows.append({"model": label, **dict(zip(("weights", "working room", "in all"), map(_gb, parts), strict=True))})
        if gpus:
            rows[-1]["fits here"] = _fit(*sizes, gpus) if sizes else "unknown"
    _print_rows(rows, "GPU memory in GB, for one model at a time")
    if gpus:
        print(f"This machine's GPUs have {' + '.join(f'{size / 1e9:.0f}' for size in gpus)} GB.")
    else:
        print("This machine has no CUDA GPU. Here a model needs about as much of the machine's own memory.")


def _fit(weights: int, working: int, gpus: list[int]) -> str:
    from semlake.extract.backends.local.devices import WEIGHTS_SHARE

    for where, room in (("on one GPU", max(gpus)), ("over several GPUs", sum(gpus))):
        if weights <= WEIGHTS_SHARE * room:
            return where if weights + working <= room else f"{where}, in small batches"
    return "no"


def _gb(n_bytes: int | None) -> str:
    return "unknown" if n_bytes is None else f"{n_bytes / 1e9:,.2f}"


def _print_rows(rows: list[dict], title: str | None = None) -> None:
    import pyarrow as pa

    from semlake.cli.output import print_table

    print_table(
        pa.Table.from_pylist([{k: f"{v:,}" if isinstance(v, int) else v for k, v in row.items()} for row in rows]),
        title,
    )


def _print_outcome(outcome: "Outcome") -> None:
    if outcome.summary:
        _print_rows(outcome.summary)
        print()
    print(*outcome.headlines, f"Report: {outcome.report}", sep="\n")
