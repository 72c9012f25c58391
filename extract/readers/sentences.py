"""Natural sentences that contain a study's words, from files or a Hugging Face data set."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from semlake.extract.readers.files import (
    JSON_LINES_SUFFIXES,
    existing_file,
    format_suffix,
    read_json_lines,
    read_lines,
)
from semlake.extract.readers.prose import WordFinder, split_sentences
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import SENTENCES


def corpus_files(paths: Iterable[str | Path]) -> Iterator[str]:
    """The documents of text files (one a line) and JSON Lines files (the field `text`)."""
    files = [existing_file(path) for path in paths]  # a misspelt last path should not wait for the rest
    for file in files:
        if not file.stat().st_size:
            raise SemlakeError(f"{file} is empty. Write it again, or leave it out of the corpus.")
    return chain.from_iterable(map(_documents, files))


def corpus_dataset(
    name: str,
    config: str | None = None,
    split: str = "train",
    revision: str | None = None,
    field: str = "text",
) -> Iterator[str]:
    """The documents of a Hugging Face data set, streamed."""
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
    """The first `per_word` distinct sentences of each word, in the order of `words` and then of the corpus.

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


def _documents(path: Path) -> Iterator[str]:
    if format_suffix(path) in JSON_LINES_SUFFIXES:
        for number, record in read_json_lines(path):
            yield _text_of(record, "text", f"{path}, line {number}")
    else:
        yield from filter(None, map(str.strip, read_lines(path)))


def _text_of(record: Mapping[str, Any], field: str, where: str) -> str:
    if field not in record:
        raise SemlakeError(f"{where} has no field `{field}`. Its fields are: {', '.join(record)}.")
    if not isinstance(record[field], str | None):
        raise SemlakeError(f"{where} has a field `{field}` that is not text.")
    return record[field] or ""
