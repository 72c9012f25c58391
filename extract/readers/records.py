"""JSON in each shape that holds a table."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from semlake.extract.readers import limits
from semlake.extract.readers.files import InputFile, read_blocks, read_lines
from semlake.extract.readers.headers import named
from semlake.extract.readers.layouts import Layout, find_layout
from semlake.lake.errors import SemlakeError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_records(file: InputFile, layouts: Sequence[Layout]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yields each row by its columns' names, after its place, such as "line" and 3. Numbers keep their spelling.

    Rows that are lists take their names from the first, or from the user. A bare text is a row of one column.
    """

    def are_columns(keys: list[str]) -> bool:
        return bool(find_layout(layouts, named(file, keys)))

    names = [name or " " * place for place, name in enumerate(file.columns)] if isinstance(file.columns, list) else []
    for unit, number, row in _values(file, are_columns):
        if isinstance(row, dict):
            yield unit, number, row
        elif isinstance(row, str) and len(layouts[0].needed) == 1:
            yield unit, number, {layouts[0].needed[0]: row}
        elif isinstance(row, list) and (not names or row == file.columns):
            names = names or list(map(as_text, row))
        elif isinstance(row, list) and len(row) == len(set(names)):
            yield unit, number, dict(zip(names, row, strict=False))
        else:
            raise SemlakeError(f"{file}, {unit} {number} is neither a JSON object nor a list with a value a column.")


def is_json_lines(file: InputFile) -> bool:
    """A suffix cannot tell, since many files named .json have a value a line."""
    start = b"".join(islice(read_blocks(file), limits.MAX_LINE_CHARACTERS // 2**20)).lstrip()
    first, _, rest = start.partition(b"\n")
    return first[:1] + first.rstrip()[-1:] in (b"{}", b"[]", b'""') and bool(rest.strip())


def _values(file: InputFile, are_columns: Callable[[list[str]], bool]) -> Iterator[tuple[str, int, Any]]:
    """Yields the rows of JSON Lines, which are read one by one, or of a single document."""
    if is_json_lines(file):
        lines = read_lines(file, longest=limits.MAX_TABLE_BYTES)
        yield from (("line", n, _parsed(line, file, n)) for n, line in enumerate(lines, 1) if not line.isspace())
    else:
        yield from (("row", n, row) for n, row in enumerate(_rows_of(read_document(file), are_columns, file), 1))


def read_document(file: InputFile) -> Any:
    """Returns the file's one JSON value, or an empty list for an empty file. Numbers keep their spelling."""
    if sum(block.count(b",") for block in read_blocks(file)) > limits.MAX_JSON_VALUES:
        raise SemlakeError(
            f"{file} has more than the limit of {limits.MAX_JSON_VALUES:,} values in one JSON document. "
            "Save it as JSON Lines, CSV or Parquet."
        )
    text = "".join(read_lines(file, longest=limits.MAX_TABLE_BYTES))
    return _parsed(text, file) if text.strip() else []


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _parsed(text: str, file: InputFile, number: int | None = None) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        line, cause = number or getattr(error, "lineno", 1), getattr(error, "msg", "too deep a value")
        raise SemlakeError(f"{file}, line {line} is not valid JSON ({cause}). Write the file again.") from None


# Python writes pandas's missing values as NaN.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda name: None if name == "NaN" else name)


def _rows_of(document: Any, are_columns: Callable[[list[str]], bool], file: InputFile) -> list[Any]:
    """The shapes are those of pandas's `to_json` and `to_dict`, and a list of rows under a key."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if are_columns(list(document)):
        if not any(all(isinstance(value, kind) for value in values) for kind in (list, dict)):
            return [document]
        columns = {
            name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in document.items()
        }
        index = dict.fromkeys(chain(*columns.values()))
        if any(len(cells) != len(index) for cells in columns.values()):
            raise SemlakeError(f"{file} has columns of different lengths. Give each column a value for each row.")
        return [{name: cells[key] for name, cells in columns.items()} for key in index]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    if len(lists := [value for value in values if isinstance(value, list)]) == 1 and (
        len(values) == 1 or all(isinstance(row, dict) for row in lists[0])
    ):
        return lists[0]
    is_by_row = all(isinstance(value, dict) for value in values) and values and are_columns(list(values[0]))
    return values if is_by_row else [document]
