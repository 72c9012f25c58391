"""The commands that put outside files in a lake."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option, Typer

from semlake.cli.options import LakeOption, open_store

if TYPE_CHECKING:
    from semlake.extract.readers.files import InputFile
    from semlake.flows.importing.target import Imported

app = Typer(help="Put outside files in the lake.", no_args_is_help=True)
File = Annotated[Path, Argument(help="The file to read.", callback=lambda path: Path(path).expanduser())]
Files = Annotated[
    Path,
    Argument(help="The file to read, or a folder of such files.", callback=lambda path: Path(path).expanduser()),
]
Study = Annotated[str, Option(metavar="NAME", help="The study to add it to. It is made if it is new.")]
Model = Annotated[str, Option(metavar="LABEL", help="The model that it comes from, or a name such as `people`.")]
Family = Annotated[str | None, Option(help="The model's family. By default its label.")]
Step = Annotated[int | None, Option(min=0, help="The checkpoint's training step.")]
Name = Annotated[str, Option(metavar="REF", help="Its name in the results.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The file's text encoding if it is not Unicode, such as latin-1 or cp1252.")
]
Columns = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="Names the file's columns: all in order if it has no header, as in word1,word2,,rating, which skips "
        "the third; or by their headers, as in rating=Mittel.",
    ),
]


@app.command()
def trials(
    file: Files,
    study: Study,
    model: Model,
    paradigm: Annotated[Literal["forced_choice", "free_association"], Option()],
    lake: LakeOption = None,
    condition: Annotated[str, Option(help="The wording of the prompts.")] = "default",
    asked: Annotated[
        int | None,
        Option(
            min=1,
            help="Words asked for. For written answers, by default 2 picks or 5 associations.",
        ),
    ] = None,
    family: Family = None,
    step: Step = None,
    encoding: Encoding = None,
    columns: Columns = None,
) -> None:
    """A table of a model's or participants' trials."""
    from semlake.extract.paradigms.trials import Series
    from semlake.flows.importing.observations import import_trials

    series, table = Series(study, model, paradigm, condition), _input(file, encoding, columns)
    _import(lake, study, import_trials, table, series, asked, {"family": family, "step": step})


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
    from semlake.flows.importing.whole_files import import_activations

    _import(lake, study, import_activations, file, study, model, strategy, {"family": family, "step": step})


@app.command()
def vectors(file: File, study: Study, name: Name, lake: LakeOption = None, encoding: Encoding = None) -> None:
    """Word vectors in the text format of fastText, word2vec or GloVe, or in word2vec's binary format."""
    from semlake.flows.importing.whole_files import import_vectors

    _import(lake, study, import_vectors, _input(file, encoding), study, name)


@app.command()
def norms(
    file: Files, study: Study, name: Name, lake: LakeOption = None, encoding: Encoding = None, columns: Columns = None
) -> None:
    """Association norms: how often people gave each response to each cue."""
    from semlake.flows.importing.observations import import_reference

    _import(lake, study, import_reference, _input(file, encoding, columns), study, "norms", name)


@app.command()
def ratings(
    file: Files,
    study: Study,
    name: Name,
    lake: LakeOption = None,
    wide: Annotated[bool, Option("--wide", help="Each column beside the two words is one participant's.")] = False,
    encoding: Encoding = None,
    columns: Columns = None,
) -> None:
    """Ratings of pairs of words, as means or by participant."""
    from semlake.flows.importing.observations import import_reference

    _import(lake, study, import_reference, _input(file, encoding, columns), study, "ratings", name, wide)


@app.command()
def properties(
    file: Files,
    study: Study,
    lake: LakeOption = None,
    name: Annotated[str | None, Option(metavar="REF", help="Its name in the study. By default the file's.")] = None,
    encoding: Encoding = None,
    columns: Columns = None,
) -> None:
    """Numbers or classes by word, such as concreteness norms."""
    from semlake.flows.importing.observations import import_reference

    name = name or file.absolute().name.partition(".")[0]
    _import(lake, study, import_reference, _input(file, encoding, columns), study, "properties", name)


@app.command()
def triplets(
    file: Files,
    study: Study,
    name: Annotated[str, Option("--name", "--model", metavar="LABEL", help="Who chose, such as `people`.")],
    lake: LakeOption = None,
    paradigm: Annotated[str, Option(metavar="NAME", help="The paradigm to file them under.")] = "triplets",
    condition: Annotated[str, Option(help="The wording of the task.")] = "default",
    encoding: Encoding = None,
    columns: Columns = None,
) -> None:
    """Odd-one-out choices, with the columns word1, word2, word3 and odd."""
    from semlake.extract.paradigms.trials import Series
    from semlake.flows.importing.observations import import_triplets

    series = Series(study, name, paradigm, condition)
    _import(lake, study, import_triplets, _input(file, encoding, columns), series)


@app.command()
def texts(
    file: File, study: Study, lake: LakeOption = None, encoding: Encoding = None, columns: Columns = None
) -> None:
    """A table of labelled texts."""
    from semlake.flows.importing.whole_files import import_texts

    _import(lake, study, import_texts, _input(file, encoding, columns), study)


def _input(file: Path, encoding: str | None, columns: str | None = None) -> "InputFile":
    from semlake.extract.readers.files import InputFile, check_encoding

    try:
        encoding = encoding and check_encoding(encoding)
    except ValueError as error:
        raise BadParameter(f"{error}.", param_hint="--encoding") from None
    if not columns:
        return InputFile(file, encoding)
    pairs = [[part.strip() for part in each.split("=", 1)] for each in columns.split(",")]
    if len({len(pair) for pair in pairs}) > 1:
        raise BadParameter("give either names in order, or only pairs such as rating=Mittel.", param_hint="--columns")
    return InputFile(file, encoding, dict(pairs) if "=" in columns else [name for [name] in pairs])


def _import(lake: str | None, study: str, put: "Callable[..., Imported]", *arguments: object) -> None:
    store = open_store(lake)
    store.require_room()
    with store.removals.guarding(study):
        imported = put(store, *arguments)
    print(f"{study} now has {imported.what}.\n{imported.read}")
