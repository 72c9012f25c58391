"""People's reading times or brain potentials, matched to the words of a study's texts and averaged over people."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import integer_column, normalize_word, normalize_words, number_column, word_column
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout, name_key
from semlake.extract.readers.people import PARTICIPANT
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import N_SPLITS, READINGS

_NAMES_OF_PEOPLE = {*map(name_key, ("participant", *PARTICIPANT["participant"]))}


@dataclass(frozen=True)
class Keys:
    """These columns say who read which word."""

    id: tuple[str, ...] = ()
    position: str = "position"
    word: str = "word"
    participant: str | None = None

    @property
    def of_text(self) -> tuple[str, ...]:
        return self.id or ("item",)

    @property
    def layout(self) -> Layout:
        return Layout(
            (self.word, *self.of_text, self.position, *filter(None, [self.participant])),
            aliases={} if self.id else {"item": ("id",)},
            has_prose=True,
            advice="Under [[readings]], `id`, `position`, `word` and `participant` say what these columns are called.",
        )


def read_readings(file: FileLike, keys: Keys, texts: Mapping[str, str | None], needed: Collection[str]) -> pa.Table:
    """Returns each word's mean in every column of numbers. A cell that is no number is refused in those `needed`."""
    try:
        sheet = read_sheet(file, [keys.layout])
    except SemlakeError:
        # With a word in each row, a tab-separated file may open a quotation in one row and end it in another.
        sheet = read_sheet(file, [replace(keys.layout, has_bare_quotes=True)])
    words = [(item, place, word) for item, text in texts.items() for place, word in enumerate((text or "").split(), 1)]
    places = _match(sheet, keys, texts, [word for *_, word in words])
    people = _people(sheet, keys)
    who = {keys.participant: normalize_words(sheet[keys.participant])} if keys.participant else {}
    items = pa.array([item for item, *_ in words]).take(places)
    sheet.refuse_repeats(
        who | {"/".join(keys.of_text): items, keys.position: integer_column(sheet, keys.position)},
        "Keep one row for each participant and word."
        if who
        else "If each participant has a row, name their column as `participant` under [[readings]].",
    )
    read, codes = np.unique(places, return_inverse=True)
    shown = dict(zip(("item", "position", "word"), zip(*(words[place] for place in read), strict=True), strict=True))
    rng, n_people = np.random.default_rng(0), people.max() + 1
    splits = [(rng.permutation(n_people) % 2).astype(np.int8)[people] for _ in range(N_SPLITS * (n_people > 1))]
    tables = [READINGS.empty_table()]
    for name, values in _numbers(sheet, keys, people, needed):
        has = ~np.isnan(values)
        means, counts = _means(values[has], codes[has], len(read))
        halves = [_means(values[has], 2 * codes[has] + half[has], 2 * len(read))[0].reshape(-1, 2) for half in splits]
        columns = {
            "measure": pa.repeat(name, len(read)),
            "mean": means,
            "n_participants": counts if keys.participant else pa.nulls(len(read)),
            "halves": list(np.hstack(halves)) if halves else pa.nulls(len(read)),
        }
        tables.append(pa.table(shown | columns).cast(READINGS).filter(counts > 0))
    return pa.concat_tables(tables)


def _means(values: np.ndarray, codes: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(codes, minlength=n)
    return np.bincount(codes, values, n) / np.where(counts, counts, np.nan), counts


def _people(sheet: Sheet, keys: Keys) -> np.ndarray:
    """Numbers the participants in an order that owes nothing to that of the rows."""
    if not keys.participant:
        return np.zeros(len(sheet), int)
    names = word_column(sheet, keys.participant)
    order = sorted(pc.unique(names).to_pylist(), key=lambda name: sha256(_plain_id(name).encode()).digest())
    return np.asarray(pc.index_in(names, pa.array(order)))


def _numbers(sheet: Sheet, keys: Keys, people: np.ndarray, needed: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """A column that never varies within a participant, such as an age or a second id, describes people and no word."""
    for name in sheet.cells.column_names:
        if name in keys.layout.needed or name_key(name) in _NAMES_OF_PEOPLE:
            continue
        # Eye trackers' software and SPSS write a point for a missing value.
        cells = pc.if_else(pc.equal(pc.utf8_trim_whitespace(sheet[name]), "."), "", sheet[name])
        try:
            values = number_column(sheet.with_column(name, cells), name, may_be_empty=True)
        except SemlakeError:
            if name in needed:
                raise
            continue
        has, one_each = ~np.isnan(values), np.zeros(people.max() + 1)
        one_each[people[has]] = values[has]
        if (values != one_each[people])[has].any():
            yield name, values


def _plain_id(name: str) -> str:
    """Saving a file again can turn 001 into 1, and 1 into 1.0."""
    return "/".join(re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", part) for part in name.split("/"))


def _texts_of_rows(sheet: Sheet, keys: Keys, items: list[str]) -> np.ndarray:
    ids = pc.binary_join_element_wise(*(normalize_words(sheet[name]) for name in keys.of_text), "/")
    n_alike = Counter(map(_plain_id, items))
    numbers = {plain: number for number, plain in enumerate(map(_plain_id, items)) if n_alike[plain] == 1}
    exact, distinct = {item: number for number, item in enumerate(items)}, pc.unique(ids)
    known = [exact.get(name, numbers.get(_plain_id(name), -1)) for name in distinct.to_pylist()]
    if (found := np.array(known)[np.asarray(pc.index_in(ids, distinct))]).min() < 0:
        row = int(found.argmin())
        raise SemlakeError(
            f"{sheet.path}, {sheet.place(row)} is about the text {ids[row].as_py()[:80]!r}, and the study has no text "
            f"with that id. Its ids are such as {items[0]!r}. Check `id` under [[readings]] and [texts], or delete the "
            "rows of texts that the study lacks, such as those for practice."
        )
    return found


def _plain_quotes(words: pa.Array) -> pa.Array:
    """A word processor or a spreadsheet may have curled the quotation marks of only one of the files."""
    return pc.replace_substring_regex(pc.replace_substring_regex(words, "[‘’]", "'"), "[“”]", '"')


def _match(sheet: Sheet, keys: Keys, texts: Mapping[str, str | None], words: Sequence[str]) -> np.ndarray:
    """Returns each row's place among the `words` of all texts."""
    numbers, written = _texts_of_rows(sheet, keys, list(texts)), normalize_words(sheet[keys.word])
    lengths = np.array([len((text or "").split()) for text in texts.values()])
    starts, positions = (lengths.cumsum() - lengths)[numbers], integer_column(sheet, keys.position)
    theirs, tried = _plain_quotes(pa.array([*map(normalize_word, words), None], pa.string())), []
    for first in (1, 0):
        is_inside = (first <= positions) & (positions - first < lengths[numbers])
        places = np.where(is_inside, starts + positions - first, len(words))
        is_wrong = ~np.asarray(pc.equal(theirs.take(places), _plain_quotes(written)).fill_null(False))
        if not is_wrong.any():
            return places
        tried.append((first, places, is_wrong))
    first, places, is_wrong = min(tried, key=lambda each: each[2].sum())
    row = int(is_wrong.argmax())
    there = f"has {words[places[row]][:80]!r}" if places[row] < len(words) else "has no word"
    raise SemlakeError(
        f"{sheet.path}, {sheet.place(row)} has the word {written[row].as_py()[:80]!r} at position {positions[row]} of "
        f"the text {list(texts)[numbers[row]]!r}, which {there} there, counting from {first}. In all, "
        f"{is_wrong.sum():,} of {len(sheet):,} rows do not match. A word is what stands between spaces, with its "
        "capitals and punctuation. Make both files say what the readers saw, or delete those rows. If this file has "
        f'every word, [texts] can take the texts from it, with text = "{{{keys.word}}}" and parts = "{keys.position}".'
    )
