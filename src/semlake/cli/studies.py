"""The commands that run a study, whole or a stage at a time."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from semlake.cli.drift import FailOnDrift, exit_if_drifted
from semlake.cli.options import LakeOption, NameArgument, StudyArgument, open_store
from semlake.lake.errors import SemlakeError

if TYPE_CHECKING:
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
    from semlake.flows.launch import run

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
def fetch(study: StudyArgument, lake: LakeOption = None) -> None:
    """Download all that the study needs, for nodes with no network."""
    from semlake.flows.stages import fetch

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
    """Serve the study as a deployment on the server that $PREFECT_API_URL or Prefect's profile names."""
    from semlake.flows.runtime.cluster import Cluster
    from semlake.flows.schedule import schedule

    schedule(study, open_store(lake), cron, timezone, Cluster(workers, scheduler))


def _run_stage(stage: str, study: str, lake: str | None, model: str | None, share: str) -> None:
    from semlake.flows.stages import run_stage

    parts = re.fullmatch(r"(\d+)/([1-9]\d*)", share)
    if not parts or int(parts[1]) > int(parts[2]):
        raise SemlakeError(f"--shard is {share!r}. Give I/N with I at most N, such as 2/8.")
    n_shards = run_stage(study, open_store(lake), stage, model, (int(parts[1]), int(parts[2])))
    print(f"Finished {n_shards} shard(s)." if n_shards else "Nothing is left to do.")


def _print_outcome(outcome: "Outcome") -> None:
    from semlake.cli.output import print_rows

    if outcome.summary:
        print_rows(outcome.summary)
        print()
    print(*outcome.headlines, f"Report: {outcome.report}", sep="\n")
