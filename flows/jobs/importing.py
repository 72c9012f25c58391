"""Puts outside files in the lake. The same file twice changes nothing; a conflicting one is refused."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Series, Trial
from semlake.extract.readers.activations import read_activations
from semlake.extract.readers.files import existing_file
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.trials import read_trials
from semlake.flows.jobs.base import origin
from semlake.flows.jobs.description import blank_description
from semlake.flows.jobs.planning import find_upgrades
from semlake.flows.jobs.references import file_identity, items_identity, read_reference, reference_key
from semlake.flows.runtime.progress import say
from semlake.flows.study.paradigms import READY_MADE
from semlake.flows.study.settings.file import RESERVED_NAMES
from semlake.lake.activations import ITEMS_PER_CHUNK, write_activations
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import first_conflict, recorded_identity
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.runs import recorded_run
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document, checksum
from semlake.lake.store import Store


def import_trials(store: Store, path: Path, series: Series, n_asked: int | None, facts: Document) -> str:
    trials, paradigm = read_trials(path, series.paradigm), READY_MADE[series.paradigm].model_validate({})
    has_lists = "{candidates}" in paradigm.slots
    key = {**vars(series), "shard": f"import-{checksum(path)[:16]}"}
    n_rows, n_asked = len(trials), n_asked or paradigm.n_asked
    if not has_lists:
        keys = map(Trial, trials["cue"].to_pylist(), trials["run"].to_pylist())
        trials = trials.drop_columns("trial_id").append_column("trial_id", [series.trial_ids(list(keys))])
    identity = {
        **origin(series.model, series.paradigm, "imported"),
        f"models.{series.model}.{series.paradigm}.asked": n_asked,
    }
    conflict = (
        f"has {series.paradigm} trials of {series.model} that were collected, or asked for another number of words"
    )
    target = Target(store, "attempts", key, identity, conflict)
    earlier = [shard for shard in store.shards("attempts", **vars(series)) if shard.key != key]
    for shard in earlier:
        known = shard.read()
        if repeated := trials["trial_id"].filter(pc.is_in(trials["trial_id"], known["trial_id"])):
            first = trials.filter(pc.equal(trials["trial_id"], repeated[0])).to_pylist()[0]
            raise SemlakeError(
                f"{len(repeated):,} trials of {path} are in the study already, from another file: first the "
                f"trial {first['trial_id']} (cue {first['cue']!r}, run {first['run']}). Number them apart, or "
                "import them under another --model or --condition."
            )
    if earlier and has_lists:
        # A cue's lists are numbered on from those of earlier files.
        trials = _number_on(trials, pa.concat_tables(shard.read() for shard in earlier))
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
    notes = {"trials": n_rows, "answer_kind": paradigm.answer_kind, "words": pc.unique(trials["cue"]).to_pylist()}
    target.fill(
        "trials", lambda: store.write("attempts", key, pa.table(columns), identity, notes), notes["words"], facts
    )
    return f"{n_rows:,} {series.paradigm} trials of {series.model}"


def _number_on(trials: pa.Table, earlier: pa.Table) -> pa.Table:
    last = earlier.group_by("cue").aggregate([("candidate_group", "max")])
    offsets = pc.add(last["candidate_group_max"], 1).take(pc.index_in(trials["cue"], last["cue"])).fill_null(0)
    groups = pc.add(trials["candidate_group"], offsets)
    return trials.drop_columns("candidate_group").append_column("candidate_group", groups)


def import_activations(store: Store, path: Path, study: str, model: str, strategy: str, facts: Document) -> str:
    if strategy.removesuffix(MASKED) in TEXT_STRATEGIES:
        raise SemlakeError(f"{strategy!r} is a strategy of texts. Give the states of words another name.")
    words, states = read_activations(path)
    key = {"study": study, "model": model, "strategy": strategy}
    identity = origin(model, strategy, f"imported, sha256 {checksum(path)[:16]}")
    target = Target(store, ACTIVATIONS, key, identity, f"has other states of {model} under {strategy}")
    blocks = (states[start : start + ITEMS_PER_CHUNK] for start in range(0, len(words), ITEMS_PER_CHUNK))
    write = partial(
        write_activations, store, key, words, range(states.shape[1]), blocks, identity, lambda: {"words": words}
    )
    target.fill("activations", write, words, facts)
    return f"the states of {len(words):,} words at {states.shape[1]} layers of {model}"


def import_reference(store: Store, path: Path, study: str, kind: str, name: str) -> str:
    if name in RESERVED_NAMES:
        raise SemlakeError(f"The name {name!r} is taken. Choose another --name.")
    words = [row["word"] for row in Contents.load(store, study, must_exist=False).vocabulary]
    if kind == "vectors" and not words:
        raise SemlakeError(
            f"Only a study's words are kept of {existing_file(path)}, and {study!r} has none yet. Import its "
            "trials or activations first."
        )
    table, key, identity = (
        read_reference(kind, path, words),
        reference_key(study, kind, name, words),
        file_identity(kind, name, path),
    )
    write = partial(store.write, kind, key, table, identity, {"sought": words} if kind == "vectors" else {})
    Target(store, kind, key, identity, f"has another file as {name!r}").fill(kind, write)
    return (
        f"vectors of {len(table):,} of the {len(words):,} words"
        if kind == "vectors"
        else f"{len(table):,} rows of {kind}"
    )


def import_texts(store: Store, path: Path, study: str) -> str:
    items = read_texts(path)
    key, identity = {"study": study, "shard": "all"}, items_identity(items)
    Target(store, "items", key, identity, "has other texts").fill(
        "texts", partial(store.write, "items", key, items, identity)
    )
    return f"{len(items):,} texts with the columns {', '.join(dict(items['labels'][0].as_py())) or '(none)'}"


class Target:
    """The shard that a file is to become. `conflict` says what the study has, if that bars it."""

    def __init__(self, store: Store, kind: str, key: dict[str, str], identity: Document, conflict: str) -> None:
        self._store, self._key, self._is_new = store, key, not store.layout.shard(kind, key).exists()
        self._held = held = Contents.load(store, key["study"], must_exist=False)
        self._upgrades, self._identity = find_upgrades(held, identity), identity
        if first_conflict(recorded_identity(held.name, held.every(), self._upgrades), identity):
            raise SemlakeError(
                f"The study {held.name!r} already {conflict}. Raw data is never replaced: import under another name, "
                "or first take the old data out with `semlake remove`."
            )

    def fill(
        self, what: str, write: Callable[[], object], words: Collection[str] = (), facts: Document | None = None
    ) -> None:
        store, name, before = self._store, self._held.name, self._held.description
        if before.get("vocabulary_source") and (unknown := set(words) - {row["word"] for row in before["vocabulary"]}):
            raise SemlakeError(
                f"{len(unknown)} words of the file, such as {min(unknown)!r}, are not in the vocabulary of {name!r}."
            )
        if self._described(before, facts) == before and not self._is_new:
            return
        if not before:
            others = store.study_names()
            say(f"Making a new study, {name!r}." + f" The lake's other studies: {', '.join(others)}." * bool(others))
        store.update_study(name, lambda description: self._described(description, facts))
        with recorded_run(store, name, f"import {what}"):
            if self._is_new:
                write()

    def _described(self, before: Document | None, facts: Document | None) -> Document:
        after, model = {**(before or blank_description(self._held.name))}, self._key.get("model")
        if self._upgrades:
            after["upgrades"] = self._upgrades
        if first_conflict(after.get("identity", {}), self._identity):  # with what a study file only planned
            after["identity"] = after["identity"] | self._identity
        if model is not None:
            if clash := [
                label for label in self._held.models if label != model and label.casefold() == model.casefold()
            ]:
                raise SemlakeError(
                    f"The study has the model {clash[0]!r}. Spell --model the same way, or choose another label."
                )
            given = {name: value for name, value in (facts or {}).items() if value is not None}
            known = after["models"].get(model, {}) if model in self._held.models else {}
            after["models"] = {**after["models"], model: {"family": model, **known, **given}}
        return after
