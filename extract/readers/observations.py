"""The front end of every import of answers: a file or a folder, without the rows that hold no observation."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers import limits
from semlake.extract.readers.files import FileLike, InputFile, as_input
from semlake.extract.readers.layouts import OTHERS, STIMULUS, Layout, MissingColumnsError, listed
from semlake.extract.readers.people import is_trial_column
from semlake.extract.readers.records import as_text
from semlake.extract.readers.sheet import Sheet, Tally, with_tally
from semlake.extract.readers.tabular import TABLE_SUFFIXES, read_sheet
from semlake.lake.errors import SemlakeError

# jsPsych and PsychoPy write a word where nobody answered. It means that only beside a column that they add themselves.
_NULLS = {"trial_type": "null", "trial_index": "null", "time_elapsed": "null", "psychopyversion": "None"}
_NUMBERING = re.compile(r"\d+|first|second|third|fourth|fifth|one|two|three|four|five", re.IGNORECASE)
_NOT_TYPED = r"-(keyboard|button|slider)-response$"
_NO_ITEM = r"^\s*$|<\w[^>]*>"  # an instruction screen has a page of HTML as its stimulus


class Observations(NamedTuple):
    sheets: list[Sheet]
    """There is one for each file that has an observation, in the order of the files' names."""
    tally: Tally


def read_observations(source: FileLike, layouts: Sequence[Layout]) -> Observations:
    """Reads a table, or each table in a folder. Rows that lack their layout's `item` or `answer` are only counted."""
    source = as_input(source)
    files, sheets, lacking, n_rows = table_files(source), [], [], 0
    for file in files:
        try:
            sheets.append(read_sheet(file, layouts))
        except MissingColumnsError as error:
            lacking.append((file, error))
        else:
            limits.check_limit(n_rows := n_rows + len(sheets[-1]), limits.MAX_TABLE_ROWS, "rows", source)
    if not sheets:
        raise lacking[0][1]
    columns = {name for sheet in sheets for name in sheet.cells.column_names}
    n_rows += sum(_rows_before_any_trial(file, sheets[0].layout, columns, error) for file, error in lacking)
    with_item = [_where_any(_without_nulls(sheet), sheet.layout.item, _NO_ITEM) for sheet in sheets]
    answered = [_answered(sheet) for sheet in with_item]
    for sheet in answered if STIMULUS in columns else ():
        if len(sheet) and STIMULUS in sheet.header and STIMULUS not in sheet:
            raise SemlakeError(
                f"{sheet.path} has only `{STIMULUS}` for its items, and other files have a column beside that. "
                f"Name the right one, as in `--columns {sheet.layout.item[0]}=cue`."
            )
    n_with_item, n_answered = sum(map(len, with_item)), sum(map(len, answered))
    if not n_answered:
        item, answer = listed(sheets[0].layout.item), listed(answer_columns(sheets[0]))
        lack = f"an answer in {answer}" if n_with_item else f"a plain word in {item}"
        raise SemlakeError(f"{source} has no row with {lack}. If another column holds it, name that with `--columns`.")
    unread = set(_entries(source)) - {file.path for file in files}
    endings = Counter("folder" if path.is_dir() else path.suffix or "without an ending" for path in unread)
    others = ", ".join(f"{n:,} {ending}" for ending, n in sorted(endings.items()))
    tally = Tally(n_rows, len(files), n_rows - n_with_item, n_with_item - n_answered, others)
    return Observations([sheet for sheet in answered if len(sheet)], tally)


def read_each(source: FileLike, layouts: Sequence[Layout], read: Callable[[Sheet], pa.Table]) -> pa.Table:
    """Joins what `read` makes of each file's observations. The column `file` numbers the files from 0."""
    sheets, tally = read_observations(source, layouts)
    tables = (table.append_column("file", pa.repeat(n, len(table))) for n, table in enumerate(map(read, sheets)))
    return with_tally(pa.concat_tables(tables), tally)


def table_files(source: InputFile) -> list[InputFile]:
    """Returns the file itself, or the tables in a folder. PsychoPy's .log and .psydat files are no tables."""
    if not source.path.is_dir():
        return [source]
    if files := [file for path in _entries(source) if (file := replace(source, path=path)).suffix in TABLE_SUFFIXES]:
        return files
    raise SemlakeError(f"The folder {source} has no table, such as a .csv, .tsv, .json or .xlsx file.")


def _entries(source: InputFile) -> list[Path]:
    # Excel keeps a lock file, whose name begins with ~$, beside each open workbook.
    paths = sorted(source.path.iterdir()) if source.path.is_dir() else []
    return [path for path in paths if not path.name.startswith((".", "~$"))]


def _rows_before_any_trial(file: InputFile, layout: Layout, known: set[str], error: SemlakeError) -> int:
    """Counts the rows of someone who left during the instructions, whose log has only some of the others' columns."""
    given = {name: (theirs,) for name, theirs in file.columns.items()} if isinstance(file.columns, dict) else {}
    try:
        sheet = read_sheet(replace(file, columns=None), [Layout((), layout.columns, {**layout.aliases, **given})])
    except SemlakeError:
        raise error from None
    has_trials = not layout.item or all(name in sheet for name in {*layout.item, *layout.answer[:1]} - {*OTHERS})
    if has_trials or not known.issuperset(sheet.cells.column_names):
        raise error
    return len(sheet)


def _without_nulls(sheet: Sheet) -> Sheet:
    nulls = pa.array({null for column, null in _NULLS.items() if column in sheet}, pa.string())
    for name in sheet.cells.column_names if len(nulls) else ():
        sheet = sheet.with_column(name, pc.if_else(pc.is_in(sheet[name], nulls), "", sheet[name]))
    return sheet


def answer_columns(sheet: Sheet) -> list[str]:
    if sheet.layout.answer != OTHERS:
        return [name for name in sheet.layout.answer if name in sheet]
    others = [name for name in sheet.cells.column_names if name not in sheet.layout.columns]
    # Beside its response and what its user names, a log has only the clocks and settings of its program.
    chosen = [name for name in others if name in ("response", *map(str.lower, sheet.path.columns or ()))]
    if chosen and any(name in sheet for name in ("time_elapsed", "trial_index", "psychopyversion")):
        return chosen
    return [name for name in others if not ("participant" in sheet and is_trial_column(name))]


def _answered(sheet: Sheet) -> Sheet:
    if sheet.layout.is_typed and "trial_type" in sheet:
        sheet = sheet.where(pc.invert(pc.match_substring_regex(sheet["trial_type"], _NOT_TYPED)))
    for name in (names := answer_columns(sheet)):
        distinct = pc.unique(sheet[name])
        if sheet.layout.is_typed and (mixed := next(filter(_has_other_questions, distinct.to_pylist()), None)):
            sheet.refuse(
                pc.equal(sheet[name], mixed),
                name,
                f"whose questions {listed(json.loads(mixed))} may not all ask for associations. Keep only those that "
                "do, under names that differ only by a number, such as Q0 and Q1.",
            )
        answers = map(_plain_answer, distinct.to_pylist())
        plain = pa.array(["" if each.strip().lower() in sheet.layout.no_answer else each for each in answers], "string")
        sheet = sheet.with_column(name, plain.take(pc.index_in(sheet[name], distinct)))
    return _where_any(sheet, names, r"^\s*$")


def _has_other_questions(cell: str) -> bool:
    """Says whether the cell is jsPsych's JSON of a page whose questions' names differ by more than a number."""
    try:
        return cell.lstrip().startswith("{") and len({_NUMBERING.sub("", name) for name in json.loads(cell)}) > 1
    except (ValueError, RecursionError):
        return False


def _where_any(sheet: Sheet, names: Sequence[str], nothing: str) -> Sheet:
    is_nothing = [np.asarray(pc.match_substring_regex(sheet[name], nothing)) for name in names]
    return sheet.where(~np.all(is_nothing, axis=0)) if names else sheet


def _plain_answer(cell: str) -> str:
    """Returns jsPsych's JSON of a page's answers as their values, with commas between them. Other text stays."""
    if not cell.lstrip().startswith(("{", "[")):
        return cell
    try:
        value = json.loads(cell, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        return cell
    answers = list(map(as_text, value.values() if isinstance(value, dict) else value))
    return ", ".join(answers) if "".join(answers).strip() else ""
