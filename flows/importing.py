"""Puts outside files in the lake. The same file twice changes nothing; a conflicting one is refused."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Series, Trial
from semlake.extract.readers.activations import read_activations
from semlake.extract.readers.files import existing_file
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.trials import read_trials
from semlake.flows.description import blank_description
from semlake.flows.identity import recorded_identity
from semlake.flows.jobs.base import origin
from semlake.flows.jobs.references import file_identity, items_identity, read_reference, reference_key
from semlake.flows.settings.study import RESERVED_NAMES
from semlake.lake.activations import ITEMS_PER_CHUNK, write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document, checksum
from semlake.lake.store import Store

N_ASKED = {"forced_choice": 2, "free_association": 5}


def import_trials(store: Store, path: Path, series: Series, n_asked: int | None, facts: Document) -> str:
    trials = read_trials(path, series.paradigm)
    key = {**vars(series), "shard": f"import-{checksum(path)[:16]}"}
    n_rows, n_asked = len(trials), n_asked or N_ASKED[series.paradigm]
    if series.paradigm == "free_association":
        keys = map(Trial, trials["cue"].to_pylist(), trials["run"].to_pylist())
        trials = trials.drop_columns("trial_id").append_column("trial_id", [series.trial_ids(list(keys))])
    identity = {
        **origin(series.model, series.paradigm, "imported"),
        f"models.{series.model}.{series.paradigm}.asked": n_asked,
    }
    _refuse_conflict(
        store,
        series.study,
        identity,
        f"has {series.paradigm} trials of {series.model} that were collected, or asked for another number of words",
    )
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
    if earlier and series.paradigm == "forced_choice":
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
    store.layout.shard("attempts", key)
    _register(store, series.study, pc.unique(trials["cue"]).to_pylist(), series.model, facts)
    store.write("attempts", key, pa.table(columns), identity, {"trials": n_rows})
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
    _refuse_conflict(store, study, identity, f"has other states of {model} under {strategy}")
    store.layout.shard(ACTIVATIONS, key)
    _register(store, study, words, model, facts)
    blocks = (states[start : start + ITEMS_PER_CHUNK] for start in range(0, len(words), ITEMS_PER_CHUNK))
    write_activations(store, key, words, range(states.shape[1]), blocks, identity)
    return f"the states of {len(words):,} words at {states.shape[1]} layers of {model}"


def import_reference(store: Store, path: Path, study: str, kind: str, name: str) -> str:
    if name in RESERVED_NAMES:
        raise SemlakeError(f"The name {name!r} is taken. Choose another --name.")
    words = [row["word"] for row in (store.find_study(study) or {}).get("vocabulary", [])]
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
    _refuse_conflict(store, study, identity, f"has another file as {name!r}")
    store.layout.shard(kind, key)
    _register(store, study)
    store.write(kind, key, table, identity, {"sought": words} if kind == "vectors" else {})
    return (
        f"vectors of {len(table):,} of the {len(words):,} words"
        if kind == "vectors"
        else f"{len(table):,} rows of {kind}"
    )


def import_texts(store: Store, path: Path, study: str) -> str:
    items = read_texts(path)
    _refuse_conflict(store, study, items_identity(items), "has other texts")
    _register(store, study)
    store.write("items", {"study": study, "shard": "all"}, items, items_identity(items))
    return f"{len(items):,} texts with the columns {', '.join(dict(items['labels'][0].as_py())) or '(none)'}"


def _refuse_conflict(store: Store, study: str, identity: Document, what: str) -> None:
    recorded = recorded_identity(study, store.study_shards(study))
    if any(recorded.get(setting, value) != value for setting, value in identity.items()):
        raise SemlakeError(
            f"The study {study!r} already {what}. Raw data is never replaced: import under another name."
        )


def _register(
    store: Store,
    study: str,
    words: Collection[str] = (),
    model: str | None = None,
    facts: Document | None = None,
) -> None:
    """An imported study's vocabulary grows with its files. A study file's is fixed."""

    def change(before: Document | None) -> Document:
        after = {**(before or blank_description(study))}
        after["imported_words"] = sorted({*after["imported_words"], *words})
        if not after.get("vocabulary_source"):
            after["vocabulary"] = [{"word": word} for word in after["imported_words"]]
        elif unknown := set(words) - {row["word"] for row in after["vocabulary"]}:
            raise SemlakeError(
                f"{len(unknown)} words of the file, such as {min(unknown)!r}, are not in the vocabulary of {study!r}."
            )
        if model is not None:
            if clash := [label for label in after["models"] if label != model and label.casefold() == model.casefold()]:
                raise SemlakeError(
                    f"The study has the model {clash[0]!r}. Spell --model the same way, or choose another label."
                )
            given = {name: value for name, value in (facts or {}).items() if value is not None}
            after["models"] = {
                **after["models"],
                model: {"family": model, **after["models"].get(model, {}), **given},
            }
        return after

    store.update_study(study, change)
