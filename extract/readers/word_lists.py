"""One word a line. Such a file has no header to check, so what is not a word has to be told by its looks."""

import re
from collections.abc import Iterator
from itertools import islice

from semlake.extract.readers import limits
from semlake.extract.readers.files import InputFile, read_lines
from semlake.extract.readers.headers import LINES_SEARCHED
from semlake.extract.readers.records import JSON_SUFFIXES
from semlake.extract.readers.spreadsheets import SPREADSHEET_SUFFIXES, read_worksheets
from semlake.extract.readers.tabular import PARQUET_SUFFIXES
from semlake.lake.errors import SemlakeError

_OUR_HEADER = re.compile(r"words?", re.IGNORECASE)
# "x", "V1" and "0" are what R and pandas call a column that has no name.
_OTHER_HEADER = re.compile(
    r"(?:cue|item|noun|lemma|term|token|target|concept)s?|stimul(?:us|i)|vocab(?:ulary)?|word_?list|x|v1|0"
    r"|wort|wörter|woord|mots?|palabras?|parola|palavra|kelime|слово|λέξη|单词|単語",
    re.IGNORECASE,
)
_HEADING = re.compile(r".+:|[-=_*]{3,}")
_SECOND_COLUMN = re.compile(
    r"(?:\d+[.):]?|[-*•])\s+\S.*|.*\S\s+(?:[\d.]+|[A-Z]{1,4}|\(.*\)|noun|verb|adj)|.*\S(?:\s{2,}|\s*\|\s*)\S.*"
)
_WAY_OUT = 'If each line is a word, save the list as a .csv file whose first line is `word`, or set columns = ["word"].'


def read_word_list(file: InputFile) -> list[str] | None:
    """Returns None if the file is a table, with a header or several columns."""
    if file.columns or file.suffix in (*PARQUET_SUFFIXES, *JSON_SUFFIXES) or (found := _lines(file)) is None:
        return None
    numbered = ((number, line.strip()) for number, line in enumerate(found, 1))
    filled = (each for each in numbered if each[1] not in ("", '""', "#", "\x1a") and not each[1].startswith("# "))
    lines = dict(islice(filled, limits.MAX_WORDS + 1))
    if any(delimiter in line for line in islice(lines.values(), LINES_SEARCHED) for delimiter in ",;\t"):
        return None
    is_from_r = all(line == "NA" or _unquoted(line) != line for line in lines.values())
    words = {number: _unquoted(line) for number, line in lines.items() if not (is_from_r and line == "NA")}
    if not words:
        return []
    if _OUR_HEADER.fullmatch(next(iter(words.values()))) and file.suffix in (".csv", ".tsv", *SPREADSHEET_SUFFIXES):
        return None
    for number, doubt in _doubts(words, file):
        raise SemlakeError(f"{file}, line {number}: {words[number][:80]!r} {doubt} {_WAY_OUT}")
    return list(words.values())


def _lines(file: InputFile) -> Iterator[str] | None:
    if file.suffix not in SPREADSHEET_SUFFIXES:
        return read_lines(file)
    sheets = list(read_worksheets(file, limits.MAX_WORDS).values())
    return iter(sheets[0].lines) if len(sheets) == 1 else None


def _doubts(words: dict[int, str], file: InputFile) -> Iterator[tuple[int, str]]:
    (top, first), *rest = words.items()
    if _OUR_HEADER.fullmatch(first) or _OTHER_HEADER.fullmatch(first):
        yield top, "may be a word, or a header."
    if file.suffix in (".csv", ".tsv"):  # where a header may stand below a title
        headers = (number for number, word in rest[:LINES_SEARCHED] if _OUR_HEADER.fullmatch(word))
        yield from ((number, "may be a word, or a header.") for number in headers)
    if len(wide := [number for number, word in words.items() if _SECOND_COLUMN.fullmatch(word)]) > len(words) / 2:
        yield wide[0], 'looks like two columns. Delete one, or name both, as in columns = ["word", "frequency"].'
    yield from ((number, "looks like a heading.") for number, word in words.items() if _HEADING.fullmatch(word))
    if len(rest) > 1:
        stands_apart = rest[0][0] > top + 1 and rest[-1][0] - rest[0][0] == len(rest) - 1
        parts = first.split()
        names_a_list = any(_OUR_HEADER.fullmatch(part) or _OTHER_HEADER.fullmatch(part) for part in parts)
        is_only_phrase = len(parts) > 1 and not any(" " in word for _, word in rest)
        if stands_apart or (is_only_phrase and (len(parts) > 2 or names_a_list or parts[-1].lower() == "list")):
            yield top, "looks like a title. If it is one, delete it or put `# ` before it."


def _unquoted(word: str) -> str:
    """R and some spreadsheets quote every cell, even in a file of one column."""
    return word[1:-1].replace('""', '"') if len(word) > 2 and word[0] == word[-1] == '"' else word
