"""Gets the words, texts and files that a study file names."""

import itertools
from pathlib import Path

import pyarrow as pa

from semlake.analysis.facts import MIN_WORDS
from semlake.extract.readers.limits import MAX_TEXTS, check_limit
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.vocabulary import check_words, read_vocabulary
from semlake.extract.stimuli.designs import cross
from semlake.flows.study.settings.sources import Source, TextSettings, VocabularySettings
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document


class DownloadError(SemlakeError):
    pass


def local_file(source: Source) -> Path:
    if source.file:
        return source.file
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(source.url, known_hash=source.sha256, path=pooch.os_cache("semlake")))
    except ValueError:
        raise SemlakeError(f"{source.url} does not have the sha256 that the study gives.") from None
    except OSError as error:
        raise DownloadError(
            f"Cannot download {source.url} ({type(error).__name__}). Run `semlake fetch` where there is a "
            "network, or name a local copy with `file`."
        ) from None


def load_vocabulary(settings: VocabularySettings) -> list[Document]:
    if settings.file or settings.url:
        rows = read_vocabulary(settings.input_file(local_file(settings))).to_pylist()
    else:
        listed = [*settings.words, *itertools.chain(*settings.categories.values())]
        categories = [name for name, words in settings.categories.items() for _ in words]
        pairs = itertools.zip_longest(check_words(listed, "The study file's vocabulary"), categories)
        rows = [{"word": word, "frequency": None, "category": category} for word, category in pairs]
    if len(rows) < (settings.size or 0):
        raise SemlakeError(f"vocabulary.size is {settings.size}, and there are only {len(rows)} words.")
    rows = rows[: settings.size]
    if len(rows) < MIN_WORDS:
        raise SemlakeError(f"The vocabulary has too few words: {len(rows)}, and a study needs at least {MIN_WORDS}.")
    return rows


def load_texts(settings: TextSettings) -> pa.Table | None:
    """Returns None if the study file leaves the texts to `import texts`."""
    if settings.file:
        return read_texts(settings.input_file(settings.file))
    if not settings.design:
        return None
    written = settings.design.instructions
    instructions = {name: written[name][: settings.paraphrases] for name in settings.operators or written}
    contents = dict(itertools.islice(settings.design.contents.items(), settings.contents))
    check_limit(sum(map(len, instructions.values())) * len(contents), MAX_TEXTS, "texts", "texts.design")
    return cross(instructions, contents)
