"""The columns that files of participants' answers have, whatever the task."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.readers.cells import null_if_empty, word_column
from semlake.extract.readers.layouts import name_key
from semlake.extract.readers.sheet import Sheet

PARTICIPANT = {"participant": ("participant_id", "subject", "subject_id", "prolific_pid", "worker_id", "rater")}
TRIAL_COLUMNS = {
    "session": ("session",),
    "run": ("run",),
    "block": ("block",),
    "trial": ("trial", "trial_id", "trial_number", "trial_index", "trials.thisN"),
}
"""These tell a participant's answers to one item apart. Of each part's names, the first that a file has is used."""
DETAILS = pa.map_(pa.string(), pa.string())
# How the Small World of Words marks that a participant gave no usable word: in English, and in its Chinese norms.
NO_RESPONSE = ("no more responses", "unknown word", "#missing", "#unknown", "#repeat", "#symbol", "#long")


def responses_in(cell: str) -> list[str]:
    """Returns a cell's words, which have commas between them. A number such as 1,000 is one word."""
    words = (word.strip() for word in re.split(r"(?<!\d),|,(?!\d{3}\b)|[，、،]", cell))
    return ["" if word.lower() in NO_RESPONSE else word for word in words]


def is_trial_column(name: str) -> bool:
    return any(name_key(name) in map(name_key, names) for names in TRIAL_COLUMNS.values())


def who(sheet: Sheet) -> dict[str, pa.Array]:
    """Returns `participant`, and a `trial_id` such as "run=1,trial=12". Each is null if the file has no such column."""
    nothing, parts = pa.nulls(len(sheet), pa.string()), []
    if "participant" not in sheet:
        return {"participant": nothing, "trial_id": nothing}
    headers = {name_key(name): name for name in sheet.cells.column_names}
    for part, names in TRIAL_COLUMNS.items():
        if found := [headers[key] for key in map(name_key, names) if key in headers]:
            # Saving a file again can turn 001 into 1, and 1 into 1.0.
            cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(sheet[found[0]]), r"^0*(\d+)([.,]0+)?$", r"\1")
            parts.append(pc.if_else(pc.equal(cells, ""), "", pc.binary_join_element_wise(f",{part}=", cells, "")))
    trials = null_if_empty(pc.utf8_ltrim(pc.binary_join_element_wise(*parts, ""), ",")) if parts else nothing
    return {"participant": word_column(sheet, "participant"), "trial_id": trials}


def of_people(sheet: Sheet, used: Collection[str]) -> dict[str, pa.Array]:
    """Returns `participant`, and as `details` the columns that are not `used`. With no participants, both are null."""
    if "participant" not in sheet:
        return {"participant": pa.nulls(len(sheet), pa.string()), "details": pa.nulls(len(sheet), DETAILS)}
    others = sheet.cells.select([name for name in sheet.cells.column_names if name not in (*used, "participant")])
    rows = others.to_pylist() if others.num_columns else [{}] * len(sheet)
    details = [[(name, value) for name, value in row.items() if value] for row in rows]
    return {"participant": word_column(sheet, "participant"), "details": pa.array(details, DETAILS)}
