"""Columns that several tables of results share. Each step of the analysis declares its own tables."""

import pyarrow as pa

from semlake.lake.schemas.columns import LAYER, MODEL, STRATEGY, STUDY, flag, integer, number, table, text

REFERENCE = text("reference", "A paradigm, `consensus`, `bert`, or the name of a file of references.")
R = number("r", "Pearson's r between the two sides' similarities, over all pairs of words or texts.")
N_WORDS = integer("n_words", "The words used.")
REASON = text("reason", "Why the value is null.")
LABEL = text("label", "The column of the texts, or the property of the words.")
IS_MASKED = flag("is_masked", "Whether a placeholder stood in for the instruction.")
IS_BEST = flag("is_best", "Whether it cannot be told from the best layer, by simultaneous 95% intervals.")
AT_LAYER = (MODEL, STRATEGY, LAYER)


def interval(name: str, unit: str = "word") -> tuple[pa.Field, pa.Field]:
    return (
        number(f"{name}_low", f"Lower end of the 95% interval, from leaving out one {unit} at a time."),
        number(f"{name}_high", "Its upper end."),
    )


def strict(name: str, null_for: str = "") -> pa.Field:
    also = f", and {null_for}" if null_for else ""
    return number(f"strict_{name}", f"`{name}` under the strict reading. Null if that leaves too little{also}.")


def result(one_row: str, *columns: pa.Field) -> pa.Schema:
    is_complete = flag(
        "is_complete", "False if part of the study's plan was missing, or if its data or settings have changed since."
    )
    return table(one_row, STUDY, *columns, is_complete)


RSA = (R, *interval("r"), N_WORDS, REASON)
