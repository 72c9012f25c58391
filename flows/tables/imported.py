"""Gives imported trials what depends on all of a series: their runs, list numbers, ids and the words asked for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Series, Trial, shuffled
from semlake.flows.study.paradigms import READY_MADE
from semlake.lake.imports import rows_of
from semlake.lake.observations import Known, complete, merged, place_within, ranks
from semlake.lake.shards import Shard


def imported_attempts(shards: Sequence[Shard], known: Known) -> pa.Table:
    """Takes the shards of one series, and returns its rows of `attempts`."""
    series = Series(**{part: name for part, name in shards[0].key.items() if part != "shard"})
    trials = merged("attempts", [rows_of("attempts", shard) for shard in shards], known).rows
    is_person, has_run, has_id = (np.asarray(trials[name].is_valid()) for name in ("participant", "run", "trial_id"))
    is_of_words = shards[0].notes.paradigm["items"] == "words"
    runs = trials["run"].fill_null(0).to_numpy().copy()
    if is_of_words and len(anonymous := np.flatnonzero(~is_person & ~has_run)):
        # The rows are sorted by their answers. Unshuffled, equal answers would be dealt evenly to the split halves.
        anonymous = anonymous[shuffled(len(anonymous), "anonymous trials")]
        runs[anonymous] = place_within(ranks(trials["cue"])[anonymous])
    # A participant is a run. Only a series of an earlier release can also have other runs.
    runs[is_person] = ranks(trials["participant"])[is_person] + runs[~is_person].max(initial=-1) + 1
    groups = place_within(ranks(trials["cue"], runs) if is_of_words else ranks(trials["cue"]))
    ids = trials["trial_id"]
    if not (keeps_id := has_id & ~is_person & (place_within(ranks(ids)) == 0)).all():
        keys = list(map(Trial, trials["cue"].to_pylist(), runs.tolist(), groups.tolist()))
        ids = pc.if_else(keeps_id, ids, pa.array(series.trial_ids(keys)))
    least = READY_MADE[series.paradigm].model_validate({}).n_asked if is_of_words and has_run.any() else 1
    numbers = {"run": runs, "candidate_group": groups, "trial_id": ids, "n_asked": _words_asked(trials, least)}
    return complete("attempts", pa.table(dict(zip(trials.column_names, trials.columns, strict=True)) | numbers))


def answer_lengths(trials: pa.Table) -> np.ndarray:
    """Counts the words of each parsed answer."""
    is_word = np.asarray(pc.not_equal(pc.list_flatten(trials["parsed"]), ""))
    return np.bincount(np.asarray(pc.list_parent_indices(trials["parsed"]))[is_word], minlength=len(trials))


def _words_asked(trials: pa.Table, least: int) -> pa.Array:
    """Without --asked, it is as many words as a tenth of the answers reach, or the trial's own if that is more."""
    lengths = answer_lengths(trials)
    usual = max(least, int(np.quantile(lengths, 0.9, method="higher")))
    return pc.coalesce(trials["n_asked"], pa.array(np.maximum(lengths, usual)))
