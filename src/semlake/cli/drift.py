"""The command that shows how a dated model changes."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from semlake.cli.options import LakeOption, NameArgument, open_store
from semlake.lake.errors import SemlakeError

if TYPE_CHECKING:
    from semlake.lake.store import Store

app = Typer()
DRIFTED = 3
"""This exit status is free, since 1 is a failure and 2 a wrong command."""
FailOnDrift = Annotated[
    bool, Option("--fail-on-drift", help="Exit with status 3 if a model's newest date has drifted.")
]


@app.command()
def drift(name: NameArgument, lake: LakeOption = None, fail_on_drift: FailOnDrift = False) -> None:
    """Show how the answers of a model with {date} in its label have changed, against their noise."""
    from semlake.analysis.drift import CHANGES, MOVED_CUES, UNANSWERED
    from semlake.analysis.report.finding import name_withheld, tell
    from semlake.analysis.report.rows import Source
    from semlake.analysis.report.topics.drift import drift
    from semlake.analysis.steps import result_schemas
    from semlake.cli.output import print_table
    from semlake.flows.results import analyze, is_current
    from semlake.lake.sql import Snapshot

    store = open_store(lake)
    if not any(model.date for model in store.study(name).models.values()):
        raise SemlakeError(f'The study {name!r} watches no model. Give one a label such as "hosted-{{date}}".')
    if not is_current(store, name, "results"):
        analyze(store, name)
    source = Source(Snapshot.of_study(store, name, result_schemas).sql, name)
    for row in source.rows(UNANSWERED):
        print(f"{row['model']} has no answers, so it is not tested.")
    if not len(changes := source.table(CHANGES)):
        print("No two dates have answers so far. Drift is tested from the second on.")
        return
    print_table(
        changes.drop_columns(["date", "is_first", "is_latest"]), "Each date against the first and the one before"
    )
    print_table(source.table(MOVED_CUES), "The cues that moved most on the newest date")
    told = tell(source, drift)
    print("", *told.sentences, *name_withheld(told.withheld), sep="\n")
    if fail_on_drift:
        exit_if_drifted(store, name)


def exit_if_drifted(store: "Store", name: str) -> None:
    from semlake.analysis.drift import NEWEST
    from semlake.analysis.steps import result_schemas
    from semlake.lake.sql import Snapshot

    if (
        Snapshot.of_study(store, name, result_schemas)
        .sql(f"from ({NEWEST}) where has_drifted", {"study": name})
        .fetchall()
    ):
        raise Exit(DRIFTED)
