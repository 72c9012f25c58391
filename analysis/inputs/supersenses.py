"""WordNet's supersenses: the lexicographer file of a noun's first sense."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from semlake.lake.errors import SemlakeError

DEBIAN_FOLDER = Path("/usr/share/wordnet")

# Debian ships no `lexnames` file. These are files 0 to 28 of lexnames(5WN), which cover all nouns.
_NOUN_FILES = (
    "Tops act animal artifact attribute body cognition communication event feeling food group location "
    "motive object person phenomenon plant possession process quantity relation shape state substance time"
)
_LEXNAMES = ["adj.all", "adj.pert", "adv.all", *(f"noun.{name}" for name in _NOUN_FILES.split())]
_HOW_TO_GET = "Get it with `apt install wordnet-base` or `python -m nltk.downloader wordnet`."


def find_supersenses(words: Sequence[str], folder: Path | None = None) -> dict[str, str]:
    """Returns pairs such as {"dogs": "noun.animal"}. A word with no noun sense is absent. Nothing is downloaded."""
    import nltk

    if folder is None and (DEBIAN_FOLDER / "data.noun").is_file():
        folder = DEBIAN_FOLDER
    if folder is None:
        return _look_up(words, _find_in_nltk_data())
    if not (folder / "data.noun").is_file():
        raise SemlakeError(f"{folder} is not a WordNet folder: it has no data.noun. {_HOW_TO_GET}")
    # NLTK reads a corpus only from a folder that is registered on its data path.
    root = str(folder.resolve())
    nltk.data.path.append(root)
    try:
        return _look_up(words, root)
    finally:
        nltk.data.path.pop()


def wordnet_files(folder: str | None) -> list[Path]:
    """Returns every file that `find_supersenses` may read, whether or not it is there."""
    names = ("index.noun", "data.noun", "noun.exc")
    if folder or (DEBIAN_FOLDER / "data.noun").is_file():
        return [Path(folder or DEBIAN_FOLDER, name) for name in names]
    import nltk

    corpora = [Path(root, "corpora") for root in nltk.data.path]
    folders = [DEBIAN_FOLDER, *(root / "wordnet" for root in corpora)]
    return [*(each / name for each in folders for name in names), *(root / "wordnet.zip" for root in corpora)]


def _find_in_nltk_data() -> Any:
    import nltk

    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(name)
        except LookupError:
            continue
    raise SemlakeError(f"WordNet is not installed. {_HOW_TO_GET}")


def _look_up(words: Sequence[str], root: Any) -> dict[str, str]:
    from nltk.corpus.reader.wordnet import WordNetCorpusReader, WordNetError

    class NounReader(WordNetCorpusReader):
        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} {name} 0\n" for number, name in enumerate(_LEXNAMES)))
            return super().open(file) if "noun" in file else io.StringIO()

        def map_wn(self, version: str = "wordnet") -> None:
            """The mapping serves other languages only, and would need NLTK's own copy of WordNet."""

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The multilingual functions")
            reader = NounReader(root, None)
        senses = {word: reader.synsets("_".join(word.split()), "n") for word in words}
    except (OSError, WordNetError) as error:
        raise SemlakeError(f"The WordNet in {root} cannot be read ({error}). {_HOW_TO_GET}") from None
    return {word: synsets[0].lexname() for word, synsets in senses.items() if synsets}
