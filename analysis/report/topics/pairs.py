"""Minimal pairs, over all the pairs of a study."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, select, where
from semlake.analysis.report.topics import Dots, Statement, Statements, Topic
from semlake.analysis.steps.minimal_pairs import MinimalPairs

TOPIC = Topic(
    "Acceptable and unacceptable texts",
    "A minimal pair is two texts that differ in little, of which only one is acceptable. A model passes if it finds "
    "that one less surprising. Each token adds surprisal, so a text with fewer tokens has a head start.",
    steps=(MinimalPairs,),
    place=21,
)
TOPIC.method(
    MinimalPairs,
    "A minimal pair was scored as correct if its acceptable text had the lower total surprisal, and as half "
    "correct if the two were equal or the texts were the same. Where no start token was used, pairs whose first tokens "
    "differ were left out. The baseline preferred the text with fewer tokens, with ties scored as half. Intervals are "
    "Wilson's 95% intervals, with Kish's effective number of pairs where pairs were repeated.",
)
PAIRS = select("minimal_pairs", "* exclude (study, subset, is_complete)", "subset is null")

TOPIC.show(
    "minimal-pairs",
    "Minimal pairs",
    "How often the acceptable text of a pair is the less surprising one, with 95% intervals. Chance is 0.5.",
    PAIRS,
    span("Accuracy", "accuracy", "model+measure"),
    Dots("accuracy", "accuracy", "model", "measure"),
)


@TOPIC.finding(PAIRS, rank=102)
def minimal_pairs(rows: Rows) -> Statements:
    for row in where(rows, measure="total"):
        if row["accuracy"] is not None:
            is_ahead = row["accuracy_low"] > max(0.5, row["baseline_accuracy"] or 0)
            yield Statement(
                "{model} finds the acceptable text less surprising in {accuracy:.1%} of {n_pairs:pair}"
                "{accuracy_interval:.1%}. Preferring the text with fewer tokens gives {baseline_accuracy:.1%}"
                + ("." if is_ahead else ", and guessing 50%. The model is not clearly ahead of both.")
                + " The two texts are the same in {n_equal:pair}, and such a pair counts as half."
                * bool(row["n_equal"]),
                row,
                summary=("minimal pairs of {model}", "{accuracy:.1%}", "{baseline_accuracy:.1%} by fewer tokens"),
            )
        if row["n_left_out"]:
            yield Statement(
                "Warning: for {model}, the accuracy leaves out {n_left_out} of {n_all:pair}. Either a text has no "
                "surprisal, or the two begin with different tokens, which have no probability without a start token. "
                "The setting `start` under [texts.surprisal] puts one first.",
                row,
                n_all=row["n_pairs"] + row["n_left_out"],
                is_warning=True,
            )
