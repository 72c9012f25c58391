"""Puts outside files in the lake. The same file twice changes nothing; a conflicting one is refused."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Series, Trial
from semlake.extract.readers.activations import read_activations
from semlake.extract.readers.files import InputFile, existing_file
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sets import read_triplets
from semlake.extract.readers.sheet import rows_read
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.trials import read_trials
from semlake.flows.jobs.base import origin
from semlake.flows.jobs.references import (
    covered,
    file_identity,
    file_options,
    items_identity,
    read_reference,
    reference_key,
    warn_of_no_words,
)
from semlake.flows.planning.description import blank_description
from semlake.flows.planning.plan import find_upgrades
from semlake.flows.runtime.progress import say
from semlake.flows.study.paradigms import READY_MADE
from semlake.flows.study.settings.file import RESERVED_NAMES
from semlake.lake.activations import ITEMS_PER_CHUNK, write_activations
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import first_conflict, recorded_identity
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.records import Description, Model
from semlake.lake.runs import recorded_run
from semlake.lake.schemas.raw import ATTEMPTS, MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document, checksum, digest
from semlake.lake.store import Store


class Imported(NamedTuple):
    what: str
    """What the study has gained, such as "20 texts"."""
    read: str
    """A sentence on how much the file had."""


def import_trials(store: Store, path: InputFile, series: Series, n_asked: int | None, facts: Document) -> Imported:
    trials = read_trials(path, series.paradigm, _spellings(store, series.study))
    paradigm = READY_MADE[series.paradigm].model_validate({})
    if trials["participant"].null_count == 0 and trials["parsed"].null_count == 0:
        n_asked = n_asked or max(1, pc.max(pc.list_value_length(trials["parsed"])).as_py())
    return _import_attempts(store, path, trials, series, n_asked or paradigm.n_asked, paradigm.kind, facts)


def import_triplets(store: Store, path: InputFile, series: Series) -> Imported:
    trials = read_triplets(path, _spellings(store, series.study))
    return _import_attempts(store, path, trials, series, 1, {"items": "triplets", "answer_kind": "pick"}, {})


def _words(store: Store, study: str) -> list[str]:
    return [row["word"] for row in Contents.load(store, study, must_exist=False).vocabulary]


def _spellings(store: Store, study: str) -> list[str] | None:
    """Returns the spellings that participants' words are to take, or None if the study tells letter cases apart."""
    return None if (store.find_study(study) or Description(study)).keep_case else _words(store, study)


def _read(file: InputFile | Path, n_rows: int, words: Sequence[str] = (), n_covered: int = 0) -> str:
    """`words` are those that the study had before."""
    if words and not n_covered:
        warn_of_no_words(file, words)
    cover = f", covering {n_covered:,} of the study's {len(words):,} words" * bool(words)
    return f"Read {n_rows:,} {'row' if n_rows == 1 else 'rows'} of {file}{cover}."


def _import_attempts(
    store: Store, path: InputFile, trials: pa.Table, series: Series, n_asked: int, kind: Document, facts: Document
) -> Imported:
    known_by = digest([checksum(path.path), options]) if (options := file_options(path)) else checksum(path.path)
    key, n_rows = {**vars(series), "shard": f"import-{known_by[:16]}"}, len(trials)
    n_read, known = rows_read(trials), _words(store, series.study)
    identity = {
        **origin(series.model, series.paradigm, "imported"),
        f"models.{series.model}.{series.paradigm}.asked": n_asked,
    }
    conflict = (
        f"has {series.paradigm} trials of {series.model} that were collected, or asked for another number of words"
    )
    target = Target(store, "attempts", key, identity, conflict)
    shards = [shard.read() for shard in store.shards("attempts", **vars(series)) if shard.key != key]
    earlier = pa.concat_tables([ATTEMPTS.empty_table(), *shards], promote_options="default")
    if not trials["participant"].null_count:
        trials = _replaced(trials, "run", _numbered_on(trials["participant"], earlier))
    if kind["items"] != "words" and len(earlier):
        trials = _replaced(trials, "candidate_group", _groups_on(trials, earlier))
    if trials["trial_id"].null_count:
        keys = map(Trial, *(trials[name].to_pylist() for name in ("cue", "run", "candidate_group")))
        trials = _replaced(trials, "trial_id", series.trial_ids(list(keys)))
    if repeated := trials["trial_id"].filter(pc.is_in(trials["trial_id"], earlier["trial_id"].combine_chunks())):
        first = trials.filter(pc.equal(trials["trial_id"], repeated[0])).to_pylist()[0]
        who = f"participant {first['participant']!r}" if first["participant"] else f"run {first['run']}"
        raise SemlakeError(
            f"{len(repeated):,} trials of {path} are in the study already, from another file: first the "
            f"trial {first['trial_id']} (cue {first['cue']!r}, {who}). Number them apart, or "
            "import them under another --model or --condition."
        )
    constants = {
        "n_asked": n_asked,
        "attempt": 1,
        "stage": "imported",
        "n_tokens": None,
        "finish_reason": None,
        "seed": None,
    }
    columns = {name: pa.repeat(value, n_rows) for name, value in constants.items()}
    columns |= series.constant_columns(n_rows) | dict(zip(trials.column_names, trials.columns, strict=True))
    words = pc.unique(
        pc.list_flatten(trials["candidates"]) if kind["items"] == "triplets" else trials["cue"]
    ).to_pylist()
    notes = {"trials": n_rows, "paradigm": kind, "words": words, "is_imported": True}
    target.fill("trials", lambda: store.write("attempts", key, pa.table(columns), identity, **notes), words, facts)
    n_people = len(pc.unique(trials["participant"].drop_null()))
    return Imported(
        f"{n_rows:,} {series.paradigm} trials of {series.model}" + f", from {n_people:,} participants" * bool(n_people),
        _read(path, n_read, known, len(set(known) & set(words))),
    )


def _replaced(trials: pa.Table, name: str, values: object) -> pa.Table:
    return trials.drop_columns(name).append_column(name, pa.array(values))


def _numbered_on(participants: pa.ChunkedArray, earlier: pa.Table) -> list[int]:
    """A participant is a run, and keeps that number from file to file."""
    known = dict(zip(earlier["participant"].to_pylist(), earlier["run"].to_pylist(), strict=True))
    numbers = itertools.count(max(earlier["run"].to_pylist(), default=-1) + 1)
    known |= {name: next(numbers) for name in sorted(set(participants.to_pylist()) - known.keys())}
    return [known[name] for name in participants.to_pylist()]


def _groups_on(trials: pa.Table, earlier: pa.Table) -> pa.ChunkedArray:
    """A cue's lists are numbered on from those of earlier files."""
    last = earlier.group_by("cue").aggregate([("candidate_group", "max")])
    offsets = pc.add(last["candidate_group_max"], 1).take(pc.index_in(trials["cue"], last["cue"])).fill_null(0)
    return pc.add(trials["candidate_group"], offsets)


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
    new_words, known = ([], []) if of_texts else (words, _words(store, study))
    key = {"study": study, "model": model, "strategy": strategy}
    known_by = f"imported, sha256 {checksum(path)[:16]}"
    identity, notes = origin(model, strategy, known_by), {"words": new_words, "weights": known_by, "is_imported": True}
    target = Target(store, ACTIVATIONS, key, identity, f"has other states of {model} under {strategy}")
    blocks = (states[start : start + ITEMS_PER_CHUNK] for start in range(0, len(words), ITEMS_PER_CHUNK))
    write = partial(write_activations, store, key, words, range(states.shape[1]), blocks, identity, lambda _: notes)
    target.fill("activations", write, new_words, facts)
    return Imported(
        f"the states of {len(words):,} {'texts' if of_texts else 'words'} at {states.shape[1]} layers of {model}",
        _read(path, len(words), known, len(set(known) & set(words))),
    )


def import_reference(
    store: Store, path: InputFile, study: str, kind: str, name: str, *, wide: bool = False
) -> Imported:
    if name in RESERVED_NAMES or any(
        row["paradigm"] == name for row in Contents.load(store, study, must_exist=False).series
    ):
        raise SemlakeError(f"The name {name!r} is taken. Choose another --name.")
    words = _words(store, study)
    if kind == "vectors" and not words:
        raise SemlakeError(
            f"Only a study's words are kept of {existing_file(path.path)}, and {study!r} has none yet. Import its "
            "trials or activations first."
        )
    table, key, identity = (
        read_ratings(path, wide=True) if wide else read_reference(kind, path, words),
        reference_key(study, kind, name, words),
        file_identity(kind, name, path),
    )
    write = partial(
        store.write, kind, key, table, identity, sought=words if kind == "vectors" else None, is_imported=True
    )
    Target(store, kind, key, identity, f"has another file as {name!r}").fill(kind, write)
    return Imported(
        f"vectors of {len(table):,} of the {len(words):,} words"
        if kind == "vectors"
        else f"{len(table):,} rows of {kind}",
        _read(path, rows_read(table), words, covered(kind, table, words)),
    )


def import_texts(store: Store, path: InputFile, study: str) -> Imported:
    items = read_texts(path)
    key, identity = {"study": study, "shard": "all"}, items_identity(items)
    Target(store, "items", key, identity, "has other texts").fill(
        "texts", partial(store.write, "items", key, items, identity, is_imported=True)
    )
    labels = ", ".join(dict(items["labels"][0].as_py())) or "(none)"
    return Imported(f"{len(items):,} texts with the columns {labels}", _read(path, len(items)))


class Target:
    """A target is the shard that a file is to become. `conflict` says what the study has, if that bars it."""

    def __init__(self, store: Store, kind: str, key: dict[str, str], identity: Document, conflict: str) -> None:
        self._store, self._key, self._standing = store, key, store.shards(kind, **key)
        self._held = held = Contents.load(store, key["study"], must_exist=False)
        self._upgrades, self._identity = find_upgrades(held, identity), identity
        if first_conflict(recorded_identity(held.name, held.every_stored(), self._upgrades), identity):
            raise SemlakeError(
                f"The study {held.name!r} already {conflict}. Raw data is never replaced: import under another name, "
                "or first take the old data out with `semlake remove`."
            )

    def fill(
        self, what: str, write: Callable[[], object], words: Collection[str] = (), facts: Document | None = None
    ) -> None:
        store, name, before = self._store, self._held.name, self._store.find_study(self._held.name)
        if before and before.vocabulary_source and (unknown := set(words) - {row["word"] for row in before.vocabulary}):
            raise SemlakeError(
                f"{len(unknown)} words of the file, such as {min(unknown)!r}, are not in the vocabulary of {name!r}."
            )
        # A study file may have brought the same file once. As an import, it comes back into the results to stay.
        is_new = not any(map(self._held.is_named, self._standing))
        if self._described(before, facts) == before and not is_new:
            return
        if not before:
            others = store.study_names()
            say(f"Making a new study, {name!r}." + f" The lake's other studies: {', '.join(others)}." * bool(others))
        store.update_study(name, lambda description: self._described(description, facts))
        with recorded_run(store, name, f"import {what}"):
            if is_new:
                store.storage.delete(shard.folder for shard in self._standing)
                write()

    def _described(self, before: Description | None, facts: Document | None) -> Description:
        after = replace(before or blank_description(self._held.name), upgrades=self._upgrades)
        if first_conflict(after.identity, self._identity):  # with what a study file only planned
            after = replace(after, identity=after.identity | self._identity)
        if (model := self._key.get("model")) is None:
            return after
        labels = {*self._held.models, *(shard.key.get("model", "") for shard in self._held.every_stored())}
        if clash := [label for label in labels if label != model and label.casefold() == model.casefold()]:
            raise SemlakeError(
                f"The study has the model {clash[0]!r}. Spell --model the same way, or choose another label."
            )
        known = (model in labels and after.models.get(model)) or Model(model)
        given = {name: value for name, value in (facts or {}).items() if value is not None}
        return replace(after, models=after.models | {model: replace(known, **given)})
