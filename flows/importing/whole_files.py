"""Imports states, vectors and texts, each of which is one whole file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from semlake.analysis.report.wording import count, layer_set
from semlake.extract.readers.activations import read_activations
from semlake.extract.readers.files import InputFile, existing_file
from semlake.extract.readers.sheet import Tally, tally_of
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.vectors import read_vectors
from semlake.flows.importing.target import Imported, Target, refuse_taken_name, what_was_read
from semlake.flows.jobs.base import origin
from semlake.flows.jobs.references import covered, file_identity, reference_key
from semlake.flows.prose import code, describes
from semlake.flows.study.sources import items_identity
from semlake.lake.activations import ITEMS_PER_CHUNK, write_activations
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document, checksum
from semlake.lake.shards import Shard
from semlake.lake.store import Store


def import_activations(store: Store, path: Path, study: str, model: str, strategy: str, facts: Document) -> Imported:
    ids = store.read("items", study=study)["item"].to_pylist()
    of_texts = strategy.removesuffix(MASKED) in TEXT_STRATEGIES and (bool(ids) or strategy != "target")
    if of_texts and strategy.startswith("generated"):
        raise SemlakeError(
            "The states of generated tokens cannot be imported. Give their mean, under the strategy `mean`."
        )
    if of_texts and not ids:
        raise SemlakeError(
            f"{strategy!r} is a strategy of texts. Import the texts first, or give the states of words another name."
        )
    words, states = read_activations(path, of_texts=of_texts)
    if of_texts and (len(set(words)) < len(words) or set(words) - set(ids)):
        raise SemlakeError(f"{path} must name each text once, by its id in the study, such as {ids[0]!r}.")
    held = Contents.load(store, study, must_exist=False)
    new_words, known = ([], []) if of_texts else (words, held.words)
    key = {"study": study, "model": model, "strategy": strategy}
    known_by = f"imported, sha256 {checksum(path)[:16]}"
    identity, notes = origin(model, strategy, known_by), {"words": new_words, "weights": known_by, "is_imported": True}
    target = Target(held, ACTIVATIONS, key, identity, f"has other states of {model} under {strategy}")
    blocks = (states[start : start + ITEMS_PER_CHUNK] for start in range(0, len(words), ITEMS_PER_CHUNK))
    write = partial(write_activations, store, key, words, range(states.shape[1]), blocks, identity, lambda _: notes)
    target.fill_once("activations", write, new_words, facts)
    return Imported(
        f"the states of {len(words):,} {'texts' if of_texts else 'words'} at {states.shape[1]} layers of {model}",
        what_was_read(path, Tally(len(words)), known, len(set(known) & set(words))),
    )


def import_vectors(store: Store, path: InputFile, study: str, name: str) -> Imported:
    held = Contents.load(store, study, must_exist=False)
    refuse_taken_name(held, name)
    if not (words := held.words):
        raise SemlakeError(
            f"Only a study's words are kept of {existing_file(path.path)}, and {study!r} has none yet. Import its "
            "trials or activations first."
        )
    table = read_vectors(path, words)
    key, identity = reference_key(study, "vectors", name, words), file_identity("vectors", name, path)
    write = partial(store.write, "vectors", key, table, identity, sought=words, is_imported=True)
    Target(held, "vectors", key, identity, f"has another file as {name!r}").fill_once("vectors", write)
    return Imported(
        f"vectors of {len(table):,} of the {len(words):,} words",
        what_was_read(path, tally_of(table), words, covered("vectors", table, words)),
    )


def import_texts(store: Store, path: InputFile, study: str) -> Imported:
    items, held = read_texts(path), Contents.load(store, study, must_exist=False)
    key, identity = {"study": study, "shard": "all"}, items_identity(items)
    write = partial(store.write, "items", key, items, identity, is_imported=True)
    Target(held, "items", key, identity, "has other texts").fill_once("texts", write)
    labels = ", ".join(dict(items["labels"][0].as_py())) or "(none)"
    return Imported(f"{len(items):,} texts with the columns {labels}", what_was_read(path, tally_of(items)))


@describes("Hidden states", ACTIVATIONS, imported=True, place=2)
def describe_imported_states(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for shard in shards:
        items = count(shard.notes.rows, "text" if study.is_of_texts(shard) else "word")
        yield (
            f"The states of {code(shard.key['model'])} under the strategy {code(shard.key['strategy'])} were "
            f"imported, for {items} at {layer_set(shard.notes.layers)}."
        )


@describes("Materials", "items", "vectors", imported=True)
def describe_imported_files(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for name, shard in {each.key.get("reference"): each for each in shards}.items():
        if name:
            yield f"The vectors {code(name)} were imported ({code(study.used_identity[f'references.{name}'])})."
        else:
            yield f"There were {count(shard.notes.rows, 'imported text')}."
