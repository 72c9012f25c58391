"""The commands that check a lake, and take studies out of it."""

import shlex
import sys
from collections import Counter
from typing import Annotated

from typer import Exit, Option, Typer, confirm

from semlake.cli.options import LakeOption, NameArgument, open_store

app = Typer()


@app.command()
def verify(
    lake: LakeOption = None,
    repair: Annotated[bool, Option("--repair", help="Set damaged files aside, for the next run to redo.")] = False,
) -> None:
    """Check every file against its checksum."""
    from semlake.lake import verify

    store = open_store(lake)
    findings = verify.verify(store)
    for path, problem in findings.damage.items():
        print(f"{store.layout.relative(path)} {problem}")
    if not findings.damage:
        print(f"All {findings.n_files:,} files are sound.")
    elif repair:
        if n_mended := verify.restore(store, findings):
            print(f"Restored {n_mended:,} of these from this machine's cache.")
        if findings.damage:
            folder = verify.repair(store, findings)
            print(f"Set aside in {folder}. Repeat `semlake run`, or the imports and `semlake build`.")
    else:
        print(
            "`semlake verify --repair` sets these aside, so that the next run redoes only them.",
            file=sys.stderr,
        )
        raise Exit(1)


@app.command()
def remove(
    name: NameArgument,
    lake: LakeOption = None,
    model: Annotated[str | None, Option(metavar="LABEL", help="Only this model's data.")] = None,
    paradigm: Annotated[str | None, Option(metavar="NAME", help="Only this paradigm's trials.")] = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Only this condition's trials.")] = None,
    strategy: Annotated[str | None, Option(metavar="NAME", help="Only this strategy's states.")] = None,
    reference: Annotated[str | None, Option(metavar="REF", help="Only these vectors, norms or ratings.")] = None,
    intervention: Annotated[
        str | None, Option(metavar="NAME", help="Only this intervention's data, and the conditions that apply it.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a study, or the part of it that fits all the options, with all that was derived from it."""
    from semlake.flows.tables.build import build
    from semlake.lake.contents import Contents
    from semlake.lake.removal import Removal
    from semlake.lake.runs import recorded_run

    given = {"model": model, "paradigm": paradigm, "condition": condition, "strategy": strategy, "reference": reference}
    given["intervention"] = intervention
    store, selection = open_store(lake), {part: value for part, value in given.items() if value is not None}
    removal = Removal.plan(store, name, selection)
    what = " and ".join(f"the {part} {value}" for part, value in selection.items()) or "everything"
    kinds = ", ".join(f"{n} of {kind}" for kind, n in Counter(removal.folders.values()).items()) or "none"
    print(f"From the study {name} in {store.address}, this deletes {what}: {removal.n_bytes / 1e6:,.1f} MB.")
    print(f"Its shards: {kinds}. The study's results and report go too. It cannot be undone.")
    if not yes:
        confirm("Go on?", abort=True)
    removal.carry_out()
    if not selection:
        print(f"Removed {name}.")
        return
    with recorded_run(store, name, "remove"):
        build(store, [Contents.load(store, name)])
    print(f"Removed. For the results of the rest, run `semlake analyze{store.option} {shlex.quote(name)}`.")
