"""A user's own labelled texts."""

import pyarrow as pa

from semlake.extract.readers import limits
from semlake.extract.readers.cells import normalize_words, null_if_empty, refuse_total
from semlake.extract.readers.files import FileLike
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.prose import find_target
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import ITEMS

LAYOUT = Layout(("text",), ("item", "instruction"), {"item": ("id",)}, has_prose=True)
RESERVED = ("study", "labels")


def read_texts(path: FileLike) -> pa.Table:
    """Returns the texts exactly as written, empty and repeated ones too. Every further column is a label."""
    sheet = read_sheet(path, [LAYOUT], limits.MAX_TEXTS)
    for name in RESERVED:
        if name in sheet:
            raise SemlakeError(f"{sheet.path} has a column `{name}`, which `items` uses itself. Rename it.")
    refuse_total(sheet, sheet.cells.column_names[0])
    instructions = null_if_empty(sheet["instruction"]) if "instruction" in sheet else [None] * len(sheet)
    return pa.table([_ids(sheet), sheet["text"], instructions, _labels(sheet)], schema=ITEMS)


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
            if labels[column] and (span := find_target(row["text"], labels[column], labels.get(offset_column))):
                found[row["item"]] = span
        except ValueError as error:
            raise SemlakeError(f"The text {row['item']!r} {error}.") from None
    if not found:
        raise SemlakeError(f"No text has, as a whole word, the target that its column {column!r} names.")
    return found


def _ids(sheet: Sheet) -> list[str]:
    if "item" not in sheet:
        return [str(number) for number in range(1, len(sheet) + 1)]
    ids = normalize_words(sheet["item"]).to_pylist()
    sheet.refuse([not item for item in ids], "item", "but each text needs an id. Or delete the column.")
    sheet.refuse_repeats({"id": ids}, "Give each text an id of its own, or rename the column to make it a label.")
    return ids


def _labels(sheet: Sheet) -> list[dict[str, str | None]]:
    """Labels are trimmed, since a stray space would make a class of its own."""
    names = [name for name in sheet.cells.column_names if name not in ITEMS.names]
    columns = {name: null_if_empty(normalize_words(sheet[name])) for name in names}
    return pa.table(columns).to_pylist() if columns else [{}] * len(sheet)
