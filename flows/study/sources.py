"""Gets the words, texts and files that a study file names."""

import itertools
from collections import Counter
from pathlib import Path

import pyarrow as pa

from semlake.analysis.facts import MIN_WORDS
from semlake.extract.readers.files import InputFile
from semlake.extract.readers.limits import MAX_TEXTS, check_limit
from semlake.extract.readers.texts import Assembly, read_texts
from semlake.extract.readers.vocabulary import check_words, read_vocabulary
from semlake.extract.stimuli.designs import cross
from semlake.flows.study.downloads import local_file
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.study.settings.sources import VocabularySettings
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document, digest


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


def load_texts(study: StudyFile) -> pa.Table | None:
    """Returns None if the study has no texts, or its file leaves them to `import texts`."""
    if not (settings := study.texts):
        return None
    if named := settings.file or settings.url:
        files = [local_file(each, keeps_name=True) for each in settings.downloads] or _text_files(settings.file or [])
        asked = tuple(dict.fromkeys(slot for each in study.own_paradigms.values() for slot in each.text_slots))
        names_files = isinstance(settings.sha256, dict) if settings.url else files != [named]
        how = Assembly(tuple(settings.id), settings.templates, settings.parts, asked, study.measures_texts, names_files)
        return read_texts(list(map(settings.input_file, files)), how)
    if not settings.design:
        return None
    written = settings.design.instructions
    instructions = {name: written[name][: settings.paraphrases] for name in settings.operators or written}
    contents = dict(itertools.islice(settings.design.contents.items(), settings.contents))
    check_limit(sum(map(len, instructions.values())) * len(contents), MAX_TEXTS, "texts", "texts.design")
    return cross(instructions, contents)


def items_identity(items: pa.Table) -> Document:
    has_regions = items["regions"].null_count < len(items)
    rows = items.select(["item", "text", "instruction", "labels", *["regions"] * has_regions]).to_pylist()
    return {"texts": f"{len(rows)} texts, digest {digest(rows)[:16]}"}


def _text_files(named: Path | list[Path]) -> list[Path]:
    files = []
    for path in named if isinstance(named, list) else [named]:
        if path.exists() or not (wild := [place for place, part in enumerate(path.parts) if {"*", "?"} & {*part}]):
            files.append(path)
        elif found := sorted(Path(*path.parts[: wild[0]]).glob(str(Path(*path.parts[wild[0] :])))):
            files += [each for each in found if not each.name.startswith((".", "~$"))]
        else:
            raise SemlakeError(f"No file matches {path}.")
    stems = Counter(InputFile(path).stem for path in files)
    if twice := [stem for stem, n in stems.items() if n > 1]:
        raise SemlakeError(f"Two files under [texts] have the name {twice[0]!r}. Take one out, or rename it.")
    return files
