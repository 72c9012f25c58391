"""A user's table of items. A row, or several with one id, becomes a text with its labels."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers import limits
from semlake.extract.readers.cells import normalize_words, null_if_empty, refuse_total
from semlake.extract.readers.files import FileLike, InputFile
from semlake.extract.readers.layouts import Layout, listed
from semlake.extract.readers.prose import find_target
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.suites import find_suite, suite_items
from semlake.extract.readers.tabular import read_sheet, table_file
from semlake.extract.stimuli.templates import Filled, fill_row, join_parts, slots_of
from semlake.lake.errors import SemlakeError
from semlake.lake.items import SUITE
from semlake.lake.schemas.raw import ITEMS

log = logging.getLogger(__name__)

FILE, VERSION, ROW = "file", "version", "row"
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ADVICE = (
    "Under [texts] in a study file, `text` builds each text from other columns, as in "
    '`text = "{context} {question}"`, or for two texts in one row `text = { good = "{good}", bad = "{bad}" }`. '
    + Layout.advice
)


@dataclass(frozen=True)
class Assembly:
    """An assembly says how rows become items. By default each row is one, whose text is its column `text`."""

    id: tuple[str, ...] = ()
    templates: dict[str, str] = field(default_factory=dict)
    """Each version of a row has a template. A lone template has the name ""."""
    parts: str | None = None
    asked: tuple[str, ...] = ()
    """Prompts and options have these slots."""
    needs_text: bool = True
    names_files: bool = False

    @property
    def is_versioned(self) -> bool:
        return any(self.templates)

    @property
    def layout(self) -> Layout:
        made = {"n", *[FILE] * self.names_files, *(VERSION, ROW) * self.is_versioned, *["text"] * bool(self.templates)}
        named = [*slots_of(*self.templates.values()), *(name for name in self.asked if name not in made)]
        named += [name for name in (*self.id, self.parts) if name and name not in made]
        named += ["text"] * (not self.templates and (self.needs_text or bool(self.parts) or not named))
        needed = tuple(dict.fromkeys(named))
        optional = tuple(name for name in ("text", "instruction", *["item"] * (not self.id)) if name not in needed)
        aliases = {} if self.id or "id" in needed else {"item": ("id",)}
        advice = "Each slot of a prompt or an option, such as {question}, names a column." if self.asked else _ADVICE
        return Layout(needed, optional, aliases, has_prose=True, advice=advice)


class _Row(NamedTuple):
    sheet: Sheet
    number: int
    cells: dict[str, str | None]

    def __str__(self) -> str:
        return f"{self.sheet.path}, {self.sheet.place(self.number)}"


def read_texts(files: FileLike | Sequence[FileLike], how: Assembly | None = None) -> pa.Table:
    """Returns the items. A column `text` is kept exactly as written, also where it is empty or comes again."""
    how, sheets = how or Assembly(), list[Sheet]()
    inputs = [table_file(file) for file in (files if isinstance(files, list | tuple) else [files])]
    if suites := _suites(inputs, how):
        return pa.Table.from_pylist(suites, ITEMS)
    for file in inputs:
        sheets.append(read_sheet(file, [how.layout], limits.MAX_TEXTS))
        limits.check_limit(sum(map(len, sheets)), limits.MAX_TEXTS, "rows", f"[texts], up to {file},")
    by_id = _by_id([row for sheet in sheets for row in _rows(sheet, how)], how)
    labels, items = _label_names(sheets, by_id, how), []
    for number, (name, rows) in enumerate(by_id.items(), start=1):
        cells = rows[0].cells
        own = {label: cells.get(label) for label in labels}
        for version, template in (how.templates or {"": ""}).items():
            text, regions = _text(rows, template, how.parts) if template or how.parts else (cells.get("text"), None)
            items.append(
                {
                    "item": f"{name}/{version}" if version else name,
                    "text": text,
                    "instruction": None if "instruction" in slots_of(template) else cells.get("instruction"),
                    "labels": own | {VERSION: version, ROW: str(number)} if version else own,
                    "regions": regions,
                }
            )
    return pa.Table.from_pylist(items, ITEMS)


def find_targets(items: pa.Table, column: str, offset_column: str | None) -> dict[str, tuple[int, int]]:
    """Returns the span of each text's target, by item. A text is left out if it names none, or lacks that word."""
    found = {}
    for row in items.to_pylist():
        labels = dict(row["labels"])
        if unknown := {column, offset_column} - {None, *labels}:
            raise SemlakeError(
                f"[texts] names the column {unknown.pop()!r}, and the texts have: {', '.join(labels) or 'none'}."
            )
        try:
            if labels[column] and (span := find_target(row["text"] or "", labels[column], labels.get(offset_column))):
                found[row["item"]] = span
        except ValueError as error:
            raise SemlakeError(f"The text {row['item']!r} {error}.") from None
    if not found:
        raise SemlakeError(f"No text has, as a whole word, the target that its column {column!r} names.")
    return found


def _suites(files: list[InputFile], how: Assembly) -> list[dict[str, Any]]:
    """Returns the items of SyntaxGym's suites, and none if the files are tables."""
    items, sources, tables = list[dict[str, Any]](), dict[str, InputFile](), []
    for file in files:
        if not (suite := find_suite(file)):
            tables.append(file)
            continue
        if how.id or how.templates or how.parts or file.columns:
            raise SemlakeError(
                f"{file} is a suite of SyntaxGym, which says itself how its texts are built. Take `id`, `text`, "
                "`parts` and `columns` out of [texts]."
            )
        own = suite_items(file, suite)
        if (first := sources.setdefault(name := own[0]["labels"][SUITE], file)) is not file:
            raise SemlakeError(f"{first} and {file} are both the suite {name!r}. Change `name` under `meta` in one.")
        for item in own if how.names_files else ():
            item["labels"][FILE] = file.stem
        if unknown := [slot for slot in how.asked if slot not in ("item", "text", *own[0]["labels"])]:
            raise SemlakeError(f"{file} has no column `{unknown[0]}` for a prompt's slot. Its sentence is {{text}}.")
        items += own
        limits.check_limit(len(items), limits.MAX_TEXTS, "texts", f"[texts], up to {file},")
    if items and tables:
        raise SemlakeError(f"{tables[0]} is no suite of SyntaxGym, and other files are. Give each kind its own study.")
    return items


def _rows(sheet: Sheet, how: Assembly) -> Iterator[_Row]:
    refuse_total(sheet, sheet.cells.column_names[0])
    if how.is_versioned and (taken := [name for name in (VERSION, ROW) if name in sheet]):
        raise SemlakeError(f"{sheet.path} has a column `{taken[0]}`, which the versions of `text` need. Rename it.")
    # Labels are trimmed, since a stray space would make a class of its own.
    columns = {name: null_if_empty(normalize_words(sheet[name])) for name in sheet.cells.column_names}
    for name in {"text", *slots_of(*how.templates.values()), *how.asked} & {*columns}:
        columns[name] = null_if_empty(pc.utf8_trim_whitespace(sheet[name]))
    if "text" in sheet and not how.templates:
        columns["text"] = sheet["text"]
    if "instruction" in sheet:
        columns["instruction"] = null_if_empty(sheet["instruction"])
    if how.names_files and FILE not in sheet:
        columns[FILE] = pa.repeat(sheet.path.stem, len(sheet))
    for name in {*(how.id or ["item"]), how.parts} & {*sheet.cells.column_names}:
        sheet.refuse(pc.is_null(columns[name]), name, "but each text needs an id. Or delete the column.")
    return (_Row(sheet, index, cells) for index, cells in enumerate(pa.table(columns).to_pylist()))


def _by_id(rows: list[_Row], how: Assembly) -> dict[str, list[_Row]]:
    """Rows that repeat an id must repeat all that a model is shown of it."""
    has_ids = ["item" in row.cells for row in rows]
    if not how.id and any(has_ids) and not all(has_ids):
        raise SemlakeError(f"{rows[has_ids.index(False)].sheet.path} has no column `item`, and other files have one.")
    if how.parts and not how.id and not any(has_ids):
        raise SemlakeError("`parts` under [texts] needs an `id`, the columns that say which rows are one text.")
    shown = [*(slots_of(*how.templates.values()) or ["text"]), "instruction", *how.asked]
    found, firsts = dict[str, list[_Row]](), dict[tuple[str, str | None], _Row]()
    for number, row in enumerate(rows, start=1):
        name = "/".join(str(row.cells.get(column, number)) for column in how.id or ["item"])
        found.setdefault(name, []).append(row)
        if (first := firsts.setdefault((name, how.parts and row.cells[how.parts]), row)) is row:
            continue
        if differing := next((each for each in shown if row.cells.get(each) != first.cells.get(each)), None):
            raise SemlakeError(
                f"{row} repeats the id {name!r} of {first}, with another `{differing}`. Give each text an id of its "
                'own. Under [texts], `id` can name several columns that do so together, as in id = ["item", '
                '"condition"], and `parts` can name the column that orders the parts of one text.'
            )
    return found


def _label_names(sheets: list[Sheet], by_id: dict[str, list[_Row]], how: Assembly) -> list[str]:
    """A label belongs to a whole item, so a column that varies within one is none."""
    used = {"instruction"} - {*slots_of(*how.templates.values())}
    used |= {*["item"] * (not how.id), *["text"] * (not how.templates)}
    names = [*itertools.chain(*(sheet.cells.column_names for sheet in sheets)), *[FILE] * how.names_files]
    labels, repeats = [], [(rows[0], row) for rows in by_id.values() for row in rows[1:]]
    for name in (name for name in dict.fromkeys(names) if name not in used):
        other = next((row for first, row in repeats if row.cells.get(name) != first.cells.get(name)), None)
        if other is None:
            labels.append(name)
        elif name in how.asked:
            raise SemlakeError(f"{other}: `{name}` differs between the parts of one text, so it cannot fill a slot.")
    if not how.parts and (varying := [name for name in dict.fromkeys(names) if name not in {*labels, *used}]):
        shown = listed(varying[:5]) + f" and {len(varying) - 5} more" * (len(varying) > 5)
        log.warning("These columns vary between the rows of one text, so they are no labels: %s.", shown)
    return labels


def _text(rows: list[_Row], template: str, parts: str | None) -> Filled:
    def filled(row: _Row) -> Filled:
        values = {name: (row.cells[name] or "").strip() for name in slots_of(template or "{text}")}
        return fill_row(template or "{text}", values)

    if not parts:
        return filled(rows[0])
    texts = {str(row.cells[parts]): filled(row).text for row in rows}
    numbered = [name for name in texts if _NUMBER.fullmatch(name)]
    order = sorted(numbered, key=float)
    if len(order) < len(texts) and order != numbered:
        row = next(row for row in rows if row.cells[parts] not in numbered)
        raise SemlakeError(f"{row}: `{parts}` is {row.cells[parts]!r}, but the text's other parts go by their numbers.")
    return join_parts((name, texts[name]) for name in (order if len(order) == len(texts) else texts))
