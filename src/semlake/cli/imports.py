"""The commands that put outside files in a lake."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from semlake.cli.options import LakeOption, open_store

app = Typer(help="Put outside files in the lake.", no_args_is_help=True)
File = Annotated[Path, Argument(help="The file to read.", callback=lambda path: Path(path).expanduser())]
Study = Annotated[str, Option(metavar="NAME", help="The study to add it to. It is made if it is new.")]
Model = Annotated[str, Option(metavar="LABEL", help="The model that it comes from, or a name such as `people`.")]
Family = Annotated[str | None, Option(help="The model's family. By default its label.")]
Step = Annotated[int | None, Option(min=0, help="The checkpoint's training step.")]
Name = Annotated[str, Option(metavar="REF", help="Its name in the results.")]


@app.command()
def trials(
    file: File,
    study: Study,
    model: Model,
    paradigm: Annotated[Literal["forced_choice", "free_association"], Option()],
    lake: LakeOption = None,
    condition: Annotated[str, Option(help="The wording of the prompts.")] = "default",
    asked: Annotated[int | None, Option(min=1, help="Words asked for. By default 2 picks, or 5 associations.")] = None,
    family: Family = None,
    step: Step = None,
) -> None:
    """A model's or participants' trials, as CSV or Parquet."""
    from semlake.extract.paradigms.trials import Series
    from semlake.flows.jobs.importing import import_trials

    series = Series(study, model, paradigm, condition)
    _done(import_trials(open_store(lake), file, series, asked, {"family": family, "step": step}), study)


@app.command()
def activations(
    file: File,
    study: Study,
    model: Model,
    strategy: Annotated[str, Option(help="How the states were taken, such as `meaning`.")],
    lake: LakeOption = None,
    family: Family = None,
    step: Step = None,
) -> None:
    """An .npz with `words` (or the `items` of texts) and `states[word, layer, dim]`, layer 0 the embedding."""
    from semlake.flows.jobs.importing import import_activations

    _done(
        import_activations(open_store(lake), file, study, model, strategy, {"family": family, "step": step}),
        study,
    )


def _add_reference_command(kind: str, summary: str) -> None:
    @app.command(kind, help=summary)
    def command(file: File, study: Study, name: Name, lake: LakeOption = None) -> None:
        from semlake.flows.jobs.importing import import_reference

        _done(import_reference(open_store(lake), file, study, kind, name), study)


_add_reference_command("vectors", "Word vectors in fastText, word2vec or GloVe text format.")
_add_reference_command("norms", "Association norms.")


@app.command()
def ratings(
    file: File,
    study: Study,
    name: Name,
    lake: LakeOption = None,
    wide: Annotated[bool, Option("--wide", help="Each column beside the two words is one participant's.")] = False,
) -> None:
    """Ratings of pairs of words, as means or by participant."""
    from semlake.flows.jobs.importing import import_reference

    _done(import_reference(open_store(lake), file, study, "ratings", name, wide=wide), study)


@app.command()
def properties(
    file: File,
    study: Study,
    lake: LakeOption = None,
    name: Annotated[str | None, Option(metavar="REF", help="Its name in the study. By default the file's.")] = None,
) -> None:
    """Numbers or classes by word, such as concreteness norms."""
    from semlake.flows.jobs.importing import import_reference

    _done(import_reference(open_store(lake), file, study, "properties", name or file.name.partition(".")[0]), study)


@app.command()
def triplets(
    file: File,
    study: Study,
    name: Annotated[str, Option("--name", "--model", metavar="LABEL", help="Who chose, such as `people`.")],
    lake: LakeOption = None,
    paradigm: Annotated[str, Option(metavar="NAME", help="The paradigm to file them under.")] = "triplets",
    condition: Annotated[str, Option(help="The wording of the task.")] = "default",
) -> None:
    """Odd-one-out choices, with the columns word1, word2, word3 and odd."""
    from semlake.extract.paradigms.trials import Series
    from semlake.flows.jobs.importing import import_triplets

    _done(import_triplets(open_store(lake), file, Series(study, name, paradigm, condition)), study)


@app.command()
def texts(file: File, study: Study, lake: LakeOption = None) -> None:
    """Labelled texts, as CSV or JSON Lines."""
    from semlake.flows.jobs.importing import import_texts

    _done(import_texts(open_store(lake), file, study), study)


def _done(what: str, study: str) -> None:
    print(f"{study} now has {what}.")
