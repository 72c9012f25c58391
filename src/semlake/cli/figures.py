"""The command that draws a figure for a journal."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from semlake.cli.options import LakeOption, NameArgument
from semlake.lake.errors import SemlakeError

app = Typer()
FORMATS = (".pdf", ".svg", ".png", ".tiff", ".tif")


@app.command()
def figure(
    name: NameArgument,
    figure: Annotated[str, Argument(help="Its name in the report's folder `figures`, such as rsa-by-layer.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .pdf, .svg, .png or .tiff file.")],
    models: Annotated[list[str] | None, Option(metavar="LABEL", help="Only these, with commas or repeated.")] = None,
    labels: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Renames one thing. It may be repeated.")
    ] = None,
    width_mm: Annotated[float, Option(help="85 suits one column, and 175 two.")] = 85,
    lake: LakeOption = None,
) -> None:
    """Draw one figure of the report for a journal."""
    from semlake.api import Lake
    from semlake.flows.runtime.progress import warn

    if output.suffix.lower() not in FORMATS:
        raise SemlakeError(f"{output} must end in one of {', '.join(FORMATS)}.")
    if bare := [each for each in labels or () if "=" not in each]:
        raise SemlakeError(f"The label {bare[0]!r} needs the form OLD=NEW, as in --labels gpt2=GPT-2.")
    chosen = [label.strip() for each in models or () for label in each.split(",")]
    renamed = dict(each.split("=", 1) for each in labels or ())
    with warnings.catch_warnings(record=True) as said:
        drawn = Lake(lake).figure(name, figure, models=chosen, labels=renamed, width_mm=width_mm)
        # It is written only once it is whole, so that a failure leaves an earlier file as it was.
        drawn.savefig(content := BytesIO(), format=output.suffix.lower()[1:])
    output.expanduser().write_bytes(content.getvalue())
    for message in dict.fromkeys(str(each.message) for each in said):
        warn(message)
    print(f"Wrote {output}, {width_mm:g} by {drawn.get_figheight() * 25.4:.0f} mm.")
