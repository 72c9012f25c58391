"""Natural sentences that contain a study's words, from files or a Hugging Face data set."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from semlake.extract.readers.files import FileLike, InputFile, existing_input, read_lines
from semlake.extract.readers.headers import LINES_SEARCHED
from semlake.extract.readers.layouts import Layout, listed
from semlake.extract.readers.prose import WordFinder, split_sentences
from semlake.extract.readers.records import JSON_SUFFIXES, read_records
from semlake.extract.readers.tabular import TABLE_SUFFIXES, read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import SENTENCES

_ADVICE = "Name the column of texts with `field` under [sentences]. If each line is a text, name the file .txt."


def corpus_files(paths: Iterable[FileLike], field: str = "text") -> Iterator[str]:
    """Yields the documents of text files (one a line), and of tables and JSON (one in each `field`)."""
    files = [existing_input(path) for path in paths]  # a misspelt last path should not wait for the rest
    for file in files:
        if not file.path.stat().st_size:
            raise SemlakeError(f"{file} is empty. Write it again, or leave it out of the corpus.")
    return chain.from_iterable(_documents(file, field) for file in files)


def corpus_dataset(
    name: str,
    config: str | None = None,
    split: str = "train",
    revision: str | None = None,
    field: str = "text",
) -> Iterator[str]:
    """Yields the documents of a Hugging Face data set, streamed."""
    try:
        import datasets
    except ImportError:
        raise SemlakeError(f"Reading the data set {name} needs: pip install 'semlake[datasets]'") from None

    try:
        for record in datasets.load_dataset(name, config, split=split, revision=revision, streaming=True):
            yield _text_of(record, field, f"The data set {name}")
    except SemlakeError:
        raise
    except Exception as error:  # the hub, its HTTP client and each file format raise their own kinds
        raise SemlakeError(
            f"The data set {name} cannot be read: {error}\nCheck its name, config and split, and the network."
        ) from error


def find_sentences(
    documents: Iterable[str],
    words: Sequence[str],
    *,
    per_word: int = 50,
    min_words: int = 5,
    max_words: int = 100,
    max_documents: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> pa.Table:
    """Returns the first `per_word` distinct sentences of each word, in the order of `words` and then of the corpus.

    One pass serves all words, and ends once all are full. `progress` is told how many more were kept.
    """
    found: dict[str, dict[str, tuple[int, int]]] = {word: {} for word in words}
    finder = WordFinder(found)
    n_left = per_word * len(found)
    for document in islice(documents, max_documents if n_left > 0 else 0):
        n_kept = 0
        for sentence in split_sentences(unicodedata.normalize("NFC", document)):
            if not min_words <= len(sentence.split()) <= max_words:
                continue
            for word, span in finder.find(sentence):
                n_kept += sentence not in found[word]
                found[word][sentence] = span
                if len(found[word]) == per_word:
                    finder.forget(word)
        if n_kept and progress:
            progress(n_kept)
        if not (n_left := n_left - n_kept):
            break
    rows = [(word, sentence, *span) for word, spans in found.items() for sentence, span in spans.items()]
    return pa.Table.from_pylist([dict(zip(SENTENCES.names, row, strict=True)) for row in rows], SENTENCES)


def _documents(file: InputFile, field: str) -> Iterator[str]:
    """Ids and labels must not enter the sentences, so a file of several columns is never read as plain lines."""
    layout = Layout((field,), aliases={"text": ("sentence", "document")}, has_prose=True, advice=_ADVICE)
    lines = [] if file.suffix in TABLE_SUFFIXES else list(islice(_filled_lines(file), LINES_SEARCHED))
    cells = re.split("[,;\t]", lines[0].replace('"', "")) if lines else []
    if not file.columns and (file.suffix in JSON_SUFFIXES or (lines and all(line[:2] == '{"' for line in lines))):
        for unit, number, record in read_records(file, [layout]):
            where = f"{file}, {unit} {number}"
            if len(names := layout.matches(field, list(record)) or [field]) > 1:
                raise SemlakeError(f"{where} has the fields {listed(names)}. {_ADVICE}")
            yield _text_of(record, names[0], where)
    elif file.suffix in TABLE_SUFFIXES or file.columns or (len(cells) > 1 and not layout.missing(cells)):
        yield from read_sheet(file, [layout])[field].to_pylist()
    elif len(lines) > 1 and all("\t" in line for line in lines):
        yield from _phrases(file)
    else:
        yield from _filled_lines(file)


def _phrases(file: InputFile) -> Iterator[str]:
    """Yields the one column of a file without a header that has several words in a cell, as ids and tags have not."""
    columns: set[int] = set()
    for number, line in enumerate(read_lines(file), 1):
        cells = dict(enumerate(map(str.strip, line.split("\t")), 1))
        if len(columns := columns | {column for column, cell in cells.items() if len(cell.split()) > 1}) > 1:
            raise SemlakeError(
                f"{file} has no header, and by line {number} its columns {min(columns)} and {max(columns)} both hold "
                'text. Choose one under [sentences]: `columns = ["text", ""]` takes the first of two columns.'
            )
        yield from filter(None, map(cells.get, columns))


def _filled_lines(file: InputFile) -> Iterator[str]:
    return filter(None, map(str.strip, read_lines(file)))


def _text_of(record: Mapping[str, Any], field: str, where: str) -> str:
    if field not in record:
        raise SemlakeError(f"{where} has no field `{field}`. Its fields are: {', '.join(record)}.")
    if not isinstance(record[field], str | None):
        raise SemlakeError(f"{where} has a field `{field}` that is not text.")
    return record[field] or ""
