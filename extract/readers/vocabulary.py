"""A study's words, from a list or a table."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from semlake.extract.readers import limits
from semlake.extract.readers.cells import (
    CONTROL_CHARACTER,
    normalize_word,
    null_if_empty,
    number_column,
    refuse_total,
    word_column,
)
from semlake.extract.readers.files import FileLike, InputFile
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.properties import property_rows
from semlake.extract.readers.sheet import Sheet
from semlake.extract.readers.tabular import read_sheet, table_file
from semlake.extract.readers.word_lists import read_word_list
from semlake.lake.errors import SemlakeError

LAYOUT = Layout(("word",), ("frequency", "category"), {"word": ("words",), "frequency": ("freq",)})
SCHEMA = pa.schema({"word": pa.string(), "frequency": pa.float64(), "category": pa.string()})


def read_vocabulary(path: FileLike) -> pa.Table:
    """Returns `word`, `frequency` and `category`, in the file's order. What the file lacks is null.

    If it has other columns, they follow as `properties`.
    """
    file = table_file(path)
    words = read_word_list(file)
    columns = _read_table(file) if words is None else {"word": words}
    columns["word"] = check_words(columns["word"], str(file))
    nothing = pa.nulls(len(columns["word"]))
    table = pa.table({name: columns.get(name, nothing) for name in SCHEMA.names}).cast(SCHEMA)
    return table.append_column("properties", [columns["properties"]]) if "properties" in columns else table


def check_words(words: Sequence[str], where: str) -> list[str]:
    """Returns the words in NFC, stripped. `where` names their source in a message."""
    limits.check_limit(len(words), limits.MAX_WORDS, "words", where)
    cleaned = [normalize_word(word) for word in words]
    if not cleaned:
        raise SemlakeError(f"{where} has no words.")
    for number, word in enumerate(cleaned, 1):
        if not word:
            raise SemlakeError(f"{where}: word {number} is empty. Remove it.")
        if "," in word or len(word.splitlines()) > 1:
            raise SemlakeError(
                f"{where}: the word {word[:80]!r} has a comma or a line break, "
                "which separate words in prompts and answers. Split or remove it."
            )
        if re.search(CONTROL_CHARACTER, word):
            raise SemlakeError(f"{where}: the word {word[:80]!r} has a control character. Remove it.")
        limits.check_limit(len(word), limits.MAX_WORD_CHARACTERS, "characters", f"{where}: word {number}")
    if repeated := [word for word, count in Counter(cleaned).items() if count > 1]:
        more = f" and {len(repeated) - 10:,} more" if len(repeated) > 10 else ""
        named = ", ".join(map(repr, repeated[:10]))
        raise SemlakeError(f"{where} has duplicate words: {named}{more}. Keep one of each.")
    return cleaned


def _read_table(path: InputFile) -> dict:
    sheet = read_sheet(path, [LAYOUT], limits.MAX_WORDS)
    columns = {"word": word_column(sheet, "word").to_pylist()}
    refuse_total(sheet, "word")
    if "frequency" in sheet:
        columns["frequency"] = _frequencies(sheet)
    if "category" in sheet:
        columns["category"] = null_if_empty(word_column(sheet, "category", may_be_empty=True))
    if others := [name for name in sheet.cells.column_names if name not in SCHEMA.names]:
        by_word: dict[str, list] = {word: [] for word in columns["word"]}
        for row in property_rows(sheet, others, {}, strictly=False).to_pylist():
            by_word[row.pop("word")].append(row)
        columns["properties"] = [by_word[word] for word in columns["word"]]
    return columns


def _frequencies(sheet: Sheet) -> pa.Array:
    # Beside whole numbers, 12.345 may be a count. In a column of its like, it is a rate or a Zipf value.
    has_counts = any(cell.strip().isdigit() for cell in sheet["frequency"].to_pylist())
    values = number_column(sheet, "frequency", may_be_empty=True, counts=has_counts)
    sheet.refuse(values < 0, "frequency", "but it cannot be negative. Give counts, not their logarithm.")
    return pa.array(values, from_pandas=True)
