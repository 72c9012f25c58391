"""The commands that check a lake, and take studies out of it."""

import shlex
import sys
import unicodedata
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer, confirm

from semlake.cli.options import LakeOption, NameArgument, open_store

if TYPE_CHECKING:
    from semlake.lake.removal import Removal

app = Typer()


@app.command()
def verify(
    lake: LakeOption = None,
    repair: Annotated[bool, Option("--repair", help="Set damaged files aside, for the next run to redo.")] = False,
) -> None:
    """Check every file against its checksum."""
    from semlake.lake import verify
    from semlake.lake.records import PlanPart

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
            for name in store.study_names():
                if lost := store.study(name).lost:
                    series = sorted({" ".join(filter(None, PlanPart.of(each))) or "texts" for each in lost})
                    print(
                        f"The study {name} is incomplete until you import its files for {', '.join(series)} again. "
                        f"To do without them, run `semlake remove{store.option} --set-aside {shlex.quote(name)}`."
                    )
    else:
        print(
            "`semlake verify --repair` sets these aside. The next run then makes only them again, and an imported "
            "file has to be imported again.",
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
    reference: Annotated[str | None, Option(metavar="REF", help="Only the outside data of this name.")] = None,
    intervention: Annotated[
        str | None, Option(metavar="NAME", help="Only this intervention's data, and the conditions that apply it.")
    ] = None,
    participant: Annotated[
        str | None, Option(metavar="ID", help="Only this person's answers, as when they withdraw their consent.")
    ] = None,
    set_aside: Annotated[
        bool, Option("--set-aside", help="Only the imports that `verify --repair` set aside, to do without them.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a study, or the part of it that fits all the options, with all that was derived from it."""
    from semlake.flows.tables.build import build
    from semlake.lake.contents import Contents
    from semlake.lake.errors import SemlakeError
    from semlake.lake.removal import Removal
    from semlake.lake.runs import recorded_run
    from semlake.lake.withdrawal import GivingUp, Withdrawal

    given = {"model": model, "paradigm": paradigm, "condition": condition, "strategy": strategy, "reference": reference}
    given["intervention"] = intervention
    store, selection = open_store(lake), {part: value for part, value in given.items() if value is not None}
    what = [f"the {part} {value}" for part, value in selection.items()]
    removal = Removal(store, name, selection)
    if participant is not None and set_aside:
        raise SemlakeError("Give either --participant or --set-aside.")
    if participant is not None:
        removal = Withdrawal(store, name, selection, unicodedata.normalize("NFC", participant.strip()))
        what.insert(0, "the answers of one participant")
    elif set_aside:
        removal = GivingUp(store, name, selection)
        what.insert(0, "the imports that were set aside")
    _say_what_goes(removal.checked(), " in ".join(what) or "everything")
    if not yes:
        confirm("Go on?", abort=True)
    if not what:
        removal.carry_out()
        print(f"Removed {name}.")
        return

    def rebuild() -> None:
        with recorded_run(store, name, "remove"):
            build(store, [Contents.load(store, name)])

    removal.carry_out(rebuild)
    print(f"Removed. For the results of the rest, run `semlake analyze{store.option} {shlex.quote(name)}`.")


def _say_what_goes(removal: "Removal", what: str) -> None:
    kinds = ", ".join(f"{n:,} of {kind}" for kind, n in Counter(removal.folders.values()).items()) or "none"
    print(f"From the study {removal.study} in {removal.store.address}, this deletes {what}.")
    print(f"The shards that it affects: {kinds} ({removal.n_bytes / 1e6:,.1f} MB).")
    print("The study's results and report go too. It cannot be undone.", *removal.notes(), sep="\n")
