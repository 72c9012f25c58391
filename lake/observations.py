"""Makes one set of observations of any number of files, whatever their order and however they overlap.

An observation is known by its participant, its item and its trial column. Without that column, it is known by its
place among that participant's repeats in one file. Answers with neither a participant nor a number are known only by
the whole of their file.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake.schemas.raw import NORMS, PROPERTIES, RATINGS, RAW
from semlake.lake.sealed import Document
from semlake.lake.spelling import lower_forms, one_spelling

Known = Collection[str] | None
"""These are the study's own spellings of words. None stands for a study that tells letter cases apart."""


class Form(NamedTuple):
    """A form names the columns that say what an observation is about, what was answered, and which hold words."""

    item: tuple[str, ...]
    answer: tuple[str, ...]
    words: tuple[str, ...]


FORMS = {
    "attempts": Form(("cue", "candidates"), ("output", "parsed"), ("cue", "candidates")),
    "ratings": Form(("word1", "word2"), ("rating",), ("word1", "word2")),
    "properties": Form(("word", "property"), ("number", "value"), ("word",)),
    "norms": Form(("cue",), ("response", "n"), ("cue", "response")),
}


class Merged(NamedTuple):
    rows: pa.Table
    """It has each observation once, in an order that owes nothing to the files. `file` numbers one that has it."""
    disputes: list[list[Document]]
    """Each has the versions of an observation on which files disagree. All of them are among the rows."""
    respelled: dict[str, str]


def merged(kind: str, files: Sequence[pa.Table], known: Known = ()) -> Merged:
    form, rows = FORMS[kind], pa.concat_tables(complete(kind, each) for each in files)
    rows = rows.append_column("file", pa.array(np.repeat(np.arange(len(files)), [len(each) for each in files])))
    # A published table may have both Turkey and turkey, so its rows are known by their exact spelling.
    is_summary = kind in ("properties", "norms") and not has_people(rows) and not is_anonymous(kind, rows).any()
    rows, changes = respelled(kind, rows, None if is_summary else known)
    items = ranks(*rows.select([*form.item, *["response"] * (is_summary and kind == "norms")]).columns)
    answers, is_nobodys = ranks(items, *_answer(kind, rows)), is_anonymous(kind, rows)
    # A model's trial that has an id is known by that alone.
    has_own_id = np.asarray(pc.and_(rows["participant"].is_null(), rows["trial_id"].is_valid()))
    about = np.where(is_nobodys, answers, np.where(has_own_id, 0, items))
    numbers = [pc.utf8_length(rows["trial_id"]), rows["trial_id"], *([rows["run"]] if kind == "attempts" else [])]
    trials = ranks(rows["participant"], *numbers, is_nobodys, about)
    places = place_within(ranks(trials, rows["file"]))
    keys = ranks(trials, np.where(is_nobodys, _contents(rows, answers), -1), places)
    rows, keys, disputes = _united(kind, rows, keys, answers)
    return Merged(_without_renumbered(kind, rows.take(np.argsort(keys, kind="stable"))), disputes, changes)


def merged_reference(kind: str, files: Sequence[pa.Table], known: Known = ()) -> pa.Table:
    """Returns the ratings, each word's mean properties, or the norms' counts."""
    rows = merged(kind, files, known).rows
    if kind == "ratings":
        return rows.select(RATINGS.names)
    if kind == "norms":
        rows = respelled(kind, rows, known)[0]
        sums = rows.group_by(["cue", "response"], use_threads=False).aggregate([("n", "sum")])
        return pa.table([sums["cue"], sums["response"], sums["n_sum"]], schema=NORMS).sort_by(
            [("cue", "ascending"), ("response", "ascending")]
        )
    if not has_people(rows):
        return rows.select(PROPERTIES.names)
    rows = rows.filter(pc.invert(pc.is_in(rows["property"], pa.array(about_people(rows), pa.string()))))
    means = rows.group_by(["word", "property"], use_threads=False).aggregate([("number", "mean")])
    columns = [means["word"], means["property"], means["number_mean"].cast(pa.string()), means["number_mean"]]
    return pa.table(columns, schema=PROPERTIES)


def about_people(rows: pa.Table) -> set[str]:
    """Returns the properties, such as age, in which no participant's number changes from word to word."""
    distinct = [("word", "count_distinct"), ("number", "count_distinct")]
    each = rows.filter(rows["participant"].is_valid()).group_by(["property", "participant"]).aggregate(distinct)
    with_several = (each.filter(pc.field(f"{name}_count_distinct") > 1)["property"].to_pylist() for name, _ in distinct)
    of_several_words, varying = map(set, with_several)
    return of_several_words - varying


def complete(kind: str, rows: pa.Table) -> pa.Table:
    """Returns the rows with just the columns of their kind. Those that they lack are null."""
    present = set(rows.column_names)
    columns = [rows[each.name] if each.name in present else pa.nulls(len(rows), each.type) for each in RAW[kind]]
    return pa.table(columns, schema=RAW[kind])


def has_people(rows: pa.Table) -> bool:
    return rows["participant"].null_count < len(rows)


def is_anonymous(kind: str, rows: pa.Table) -> np.ndarray:
    """Marks the single answers that have no participant and no number. A count or a mean is known by its item."""
    if kind == "norms":
        return np.asarray(pc.and_(rows["participant"].is_null(), rows["is_answer"].fill_null(False)))
    if kind != "attempts":
        return np.zeros(len(rows), bool)
    return np.all([np.asarray(rows[name].is_null()) for name in ("participant", "trial_id", "run")], axis=0)


def _answer(kind: str, rows: pa.Table) -> list[pa.ChunkedArray]:
    if kind == "properties":  # 4.5 and 4,50 are one number
        return [rows["number"], pc.if_else(rows["number"].is_null(), rows["value"], "")]
    return rows.select(FORMS[kind].answer).columns


def _contents(rows: pa.Table, answers: np.ndarray) -> np.ndarray:
    """Gives the rows of two files the same number if the files have the same answers, in any order."""
    files, numbers = rows["file"].to_numpy(), dict[bytes, int]()
    # An earlier release also stored the trials that had no answer.
    is_given = (
        np.asarray(pc.not_equal(as_text(rows["parsed"]), "").fill_null(True))
        if "parsed" in rows.schema.names
        else files >= 0
    )
    starts = np.searchsorted(files[is_given], np.arange(1, files.max(initial=0) + 1))
    each_file = (np.sort(own).tobytes() for own in np.split(answers[is_given], starts))
    return np.array([numbers.setdefault(content, len(numbers)) for content in each_file])[files]


def _united(
    kind: str, rows: pa.Table, keys: np.ndarray, answers: np.ndarray
) -> tuple[pa.Table, np.ndarray, list[list[Document]]]:
    """Returns one row for each key, and the keys. Only where files disagree does a key keep several rows."""
    if np.bincount(keys).max(initial=0) <= 1:
        return rows, keys, []
    others = [rows[name] for name in ("details", "n_asked", "value") if name in rows.schema.names]
    firsts = np.unique(ranks(keys, answers, *others), return_index=True)[1]
    rows, keys = rows.take(firsts), keys[firsts]
    differs = np.bincount(keys)[keys] > 1
    joined = {
        key: _joined(kind, [row for _, row in versions])
        for key, versions in groupby(
            zip(keys[differs], rows.filter(differs).to_pylist(), strict=True), key=lambda each: each[0]
        )
    }
    added = pa.Table.from_pylist([row for own in joined.values() for row in own], rows.schema)
    keys = np.concatenate([keys[~differs], np.array([key for key, own in joined.items() for _ in own], np.int64)])
    return pa.concat_tables([rows.filter(~differs), added]), keys, [own for own in joined.values() if len(own) > 1]


def _joined(kind: str, versions: list[Document]) -> list[Document]:
    """Files may each have some positions of one answer, or more of its other columns. That is no disagreement."""

    def fullest(row: Document) -> tuple[int, int]:
        first_position = next((place for place, word in enumerate(row.get("parsed") or ()) if word), 0)
        return first_position, -len(row.get("details") or ())

    form, joined = FORMS[kind], list[Document]()
    for row in sorted(versions, key=fullest):
        names = [
            name
            for name in (*form.item, *form.answer)
            if name != ("value" if row.get("number") is not None else "parsed")
        ]
        for kept in joined:
            pairs = list(zip_longest(kept.get("parsed") or (), row.get("parsed") or (), fillvalue=""))
            words_agree = all(not one or not other or one.lower() == other.lower() for one, other in pairs)
            if words_agree and all(kept[name] == row[name] for name in names):
                if kind == "attempts":
                    kept["parsed"] = [max(pair) for pair in pairs] or kept["parsed"]
                    kept["n_asked"] = max(kept["n_asked"] or 0, row["n_asked"] or 0) or None
                break
        else:
            joined.append(row)
    return joined


def _without_renumbered(kind: str, rows: pa.Table) -> pa.Table:
    """A participant's answers may have come both with and without a trial column. The better numbered ones stay."""
    numbering = pc.replace_substring_regex(rows["trial_id"], "=[^,]*", "").fill_null("")
    if not has_people(rows) or len(pc.unique(numbering)) == 1:
        return rows
    items = ranks(*rows.select(FORMS[kind].item).columns)
    answers = ranks(*(pc.utf8_lower(as_text(column)) for column in _answer(kind, rows)))
    by_person: dict[str, dict[str, dict[int, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row, (person, columns) in enumerate(zip(rows["participant"].to_pylist(), numbering.to_pylist(), strict=True)):
        by_person[person][columns][items[row]].append(row)
    is_kept = np.ones(len(rows), bool)
    for own in by_person.values():
        is_kept[list(_copies([own[each] for each in sorted(own, key=lambda each: (-len(each), each))], answers))] = (
            False
        )
    return rows.filter(is_kept)


def _copies(numberings: list[dict[int, list[int]]], answers: np.ndarray) -> Iterator[int]:
    """Rows under another numbering are copies if they agree on every item. Otherwise they are another session."""
    seen: dict[int, Counter[int]] = defaultdict(Counter)
    for by_item in numberings:
        given = {item: Counter(answers[rows]) for item, rows in by_item.items()}
        agrees = all(own <= seen[item] or own >= seen[item] for item, own in given.items())
        for item, rows in by_item.items():
            shared = given[item] & seen[item] if agrees else Counter()
            seen[item] += given[item] - shared
            for row in reversed(rows):
                if shared[answers[row]]:
                    shared[answers[row]] -= 1
                    yield row


def respelled(kind: str, rows: pa.Table, known: Known) -> tuple[pa.Table, dict[str, str]]:
    """Gives one spelling to the words that differ only in letter case. Also returns the changes."""
    if known is None:
        return rows, {}
    names = list(FORMS[kind].words)
    if kind == "attempts":
        known = {*known, *exact_cues(rows)}
        # A written answer is read against the candidates as they were shown.
        names = ["cue"] if rows["parsed"].null_count else names
    if changes := one_spelling(spellings(rows, names), known):
        for name in [*names, "parsed"] if "candidates" in names and not rows["candidates"].null_count else names:
            rows = _with(rows, name, pa.chunked_array(_changed(chunk, changes) for chunk in rows[name].chunks))
    return rows, changes


def spellings(rows: pa.Table, names: Sequence[str]) -> Counter[str]:
    """Counts the participants who had each spelling, which no overlap of files can change."""
    seen = []
    for name in names:
        words, people = rows[name], rows["participant"]
        if pa.types.is_list(words.type):
            words, people = pc.list_flatten(words), people.take(pc.list_parent_indices(words))
        seen.append(pa.table({"word": words, "participant": people}))
    distinct = pa.concat_tables(seen).group_by(["word", "participant"]).aggregate([])
    return Counter(distinct["word"].drop_null().to_pylist())


def exact_cues(trials: pa.Table) -> set[str]:
    """A model's cues keep their spelling if it chose among them in writing, or if one run had two letter cases."""
    numbered = trials.filter(pc.and_(trials["participant"].is_null(), trials["run"].is_valid()))
    by_form = defaultdict(set)
    for cue in pc.unique(numbered["cue"]).to_pylist():
        by_form[lower_forms(cue)[0]].add(cue)
    exact = set[str]()
    for cues in (cues for cues in by_form.values() if len(cues) > 1):
        own = (
            numbered.filter(pc.is_in(numbered["cue"], pa.array(cues))).group_by("run").aggregate([("cue", "distinct")])
        )
        exact.update(cue for together in own["cue_distinct"].to_pylist() if len(together) > 1 for cue in together)
    is_written_choice = pc.and_(trials["participant"].is_null(), trials["trial_id"].is_valid())
    return exact | set(pc.unique(trials["cue"].filter(is_written_choice)).to_pylist())


def _changed(words: pa.Array, changes: dict[str, str]) -> pa.Array:
    if pa.types.is_list(words.type):
        return (
            pa.ListArray.from_arrays(words.offsets, _changed(words.values, changes)) if not words.null_count else words
        )
    return pc.coalesce(pa.array(changes.values()).take(pc.index_in(words, pa.array(changes.keys()))), words)


def _with(rows: pa.Table, name: str, values: Any) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), rows.schema.field(name), values)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns each cell as one string, also a list or a map."""
    if pa.types.is_map(column.type):
        entries = ((each.offsets, pc.binary_join_element_wise(each.keys, each.items, "\x1e")) for each in column.chunks)
        column = pa.chunked_array([pa.ListArray.from_arrays(*each) for each in entries], pa.list_(pa.string()))
    return pc.binary_join(column, "\x1f") if pa.types.is_list(column.type) else column.cast(pa.string())


def ranks(*columns: Any) -> np.ndarray:
    """Numbers the distinct rows of these columns from 0, in sorted order."""
    found = np.zeros(len(columns[0]), np.int64)
    for each in columns:
        column = pa.chunked_array([each]) if isinstance(each, np.ndarray) else each
        if column.null_count < len(column):
            own = pc.rank(as_text(column) if pa.types.is_nested(column.type) else column, tiebreaker="dense").to_numpy()
            found = np.unique(found * len(found) + own.astype(np.int64), return_inverse=True)[1]
    return found


def place_within(groups: np.ndarray) -> np.ndarray:
    """Returns each row's place among the rows of its group, from 0."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
