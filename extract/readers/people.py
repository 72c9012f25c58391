"""The columns that files of participants' answers have, whatever the task."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from semlake.extract.readers.cells import word_column
from semlake.extract.readers.tabular import Sheet

PARTICIPANT = {"participant": ("participant_id", "subject", "subject_id", "prolific_pid", "worker_id", "rater")}
DETAILS = pa.map_(pa.string(), pa.string())


def of_people(sheet: Sheet, used: Collection[str]) -> dict[str, pa.Array]:
    """`participant`, and as `details` the columns that are not `used`. Both are null in a file with no participants."""
    if "participant" not in sheet:
        return {"participant": pa.nulls(len(sheet), pa.string()), "details": pa.nulls(len(sheet), DETAILS)}
    others = sheet.cells.select([name for name in sheet.cells.column_names if name not in (*used, "participant")])
    rows = others.to_pylist() if others.num_columns else [{}] * len(sheet)
    details = [[(name, value) for name, value in row.items() if value] for row in rows]
    return {"participant": word_column(sheet, "participant"), "details": pa.array(details, DETAILS)}


def place_within(groups: np.ndarray) -> np.ndarray:
    """Each row's place among the rows of its group, from 0."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
