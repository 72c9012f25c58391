"""The command for working on a prompt."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from semlake.cli.options import StudyArgument
from semlake.cli.output import cell

if TYPE_CHECKING:
    from semlake.flows.trying import Tried

app = Typer()
MOST_OPTIONS_SHOWN = 12


@app.command("try")
def try_study(
    study: StudyArgument,
    items: Annotated[int, Option(min=1, max=1000, help="How many of each paradigm's first items to ask.")] = 5,
    model: Annotated[str | None, Option(metavar="LABEL", help="By default, each paradigm's first model.")] = None,
    paradigm: Annotated[str | None, Option(metavar="NAME", help="Only this paradigm.")] = None,
    lake: Annotated[
        str | None, Option("--lake", metavar="LAKE", help="It is read only if the items were imported into it.")
    ] = None,
) -> None:
    """Show a few prompts as the model gets them, with its answers. Nothing is saved."""
    from semlake.flows import trying
    from semlake.flows.runtime.progress import warn

    for tried in trying.try_study(study, lake, items, model, paradigm, warn):
        print(f"--- {cell(tried.title)}", *map(cell, tried.prompt.split("\n")), *_outcome(tried), sep="\n", end="\n\n")


def _outcome(tried: "Tried") -> list[str]:
    if not tried.options:
        verdict = f"counts as: {', '.join(tried.counted)}" if tried.counted else "gives no word that counts"
        verdict += f", and fails as {tried.failure}" if tried.failure else ""
        return [f">>> It wrote {tried.written!r}.", f">>> That {cell(verdict)}."]
    mass, likeliest = sum(tried.options.values()), sorted(tried.options, key=tried.options.__getitem__, reverse=True)
    shown = (name for name in tried.options if name in likeliest[:MOST_OPTIONS_SHOWN])
    shares = ", ".join(f"{cell(name)} {tried.options[name] / mass:.1%}" for name in shown)
    return [
        f">>> Among the options: {shares}{', and others' * (len(likeliest) > MOST_OPTIONS_SHOWN)}.",
        f">>> Together they have {mass:.1%} of the probability. Left free, it begins {tried.written!r}.",
    ]
