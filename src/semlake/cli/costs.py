"""The commands that say what a study will cost, before it runs."""

from typing import TYPE_CHECKING

from typer import Typer

from semlake.cli.options import LakeOption, StudyArgument, open_store
from semlake.cli.output import print_rows

if TYPE_CHECKING:
    from semlake.flows.planning.budget import Disk

app = Typer()


@app.command()
def plan(study: StudyArgument, lake: LakeOption = None) -> None:
    """Show the prompts, the work that is left, and the disk space and memory it needs. Loads no weights."""
    from semlake.analysis import limits
    from semlake.extract.backends.keys import key_notice
    from semlake.flows.planning.beginning import analysis_facts
    from semlake.flows.planning.estimate import Estimate
    from semlake.flows.planning.plan import make_plan
    from semlake.flows.planning.remaking import withheld_notes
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
    print_rows(parts)
    if costs := estimate.hosted_costs():
        print_rows(costs, "Left to ask of servers")
        print(
            "Input tokens are estimated at four bytes each, "
            "and output tokens are at their limit. Both count first attempts, "
            "and “most requests” is what asking again could bring. "
            "Answers that an interrupted run kept are counted too, and are not asked for again. "
            "Checking a server takes up to 60 short requests a run."
        )
        for model in (model for model in planned.study.settings.models if model.runs_on.is_served):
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
    from semlake.flows.planning import preflight
    from semlake.flows.planning.plan import make_plan
    from semlake.flows.planning.rehearsal import rehearse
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
    if others := [model.label for model in planned.study.settings.models if not model.runs_on.is_own_engine]:
        print(f"The answers of {', '.join(others)} come from another back end, and were not timed.")


def _print_disk(disk: "Disk") -> None:
    rows = [{"for": need.what, "GB": _gb(need.n_bytes), "in": str(need.folder)} for need in disk.needs]
    print_rows(rows, "Still to write to one disk")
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
    print_rows(rows, "GPU memory in GB, for one model at a time")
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
