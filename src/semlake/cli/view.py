"""The command that shows the lake in a browser."""

from typing import Annotated

from typer import Option, Typer

from semlake.cli.options import LakeOption, open_store

app = Typer()


@app.command()
def view(
    lake: LakeOption = None,
    port: Annotated[int, Option(min=0, max=65535, show_default=False, help="By default, any free one.")] = 0,
) -> None:
    """Look at studies, trials, words and texts in a browser. It changes nothing."""
    store = open_store(lake).require()
    from semlake.viewer.server import serve

    serve(store, port, lambda address: print(f"Open {address}\nPress Ctrl-C to stop.", flush=True))
