"""Minimal pairs, over all the pairs of a study."""

from dataclasses import replace

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, select
from semlake.analysis.report.several import by_verdict, shared, spread
from semlake.analysis.report.topics import Dots, Evidence, Statement, Statements, Topic
from semlake.analysis.steps.minimal_pairs import MinimalPairs

TOPIC = Topic(
    "Acceptable and unacceptable texts",
    "Does a model find an acceptable text more probable than a like one that is not? Two such texts are a minimal "
    "pair. Each token makes a text less probable, so the one with fewer tokens has a head start.",
    steps=(MinimalPairs,),
    place=21,
)
TOPIC.method(
    MinimalPairs,
    "A minimal pair was scored as correct if its acceptable text had the lower total surprisal, and as half "
    "correct if the two were equal or the texts were the same. Where no start token was used, pairs whose first tokens "
    "differ were left out. The baseline preferred the text with fewer tokens, with ties scored as half. Intervals are "
    "Wilson's 95% intervals, with Kish's effective number of pairs where pairs were repeated. Accuracy was tested "
    "against 0.5 by a two-sided binomial test, and against the baseline by McNemar's test with a continuity "
    "correction.",
)
ABOVE_CHANCE = Evidence(
    "the minimal pairs of {model+subset}", "accuracy", n="n_pairs", unit="pair", against=0.5, sign=0, p_value="p_value"
)
ABOVE_BASELINE = replace(ABOVE_CHANCE, against="baseline_accuracy", sign=1, p_value="baseline_p_value")
_TOTALS = select("minimal_pairs", where="subset is null and measure = 'total'")
BASELINE = "The baseline prefers the text with fewer tokens, and chance is 0.5."


def with_baseline(query: str) -> str:
    """Returns a query in which the baseline has rows of its own, and so a mark."""
    return f"""
    with pairs as ({query})
    select model, measure, subset, 'accuracy' as scored, accuracy, accuracy_low, accuracy_high, n_pairs, reason
    from pairs
    union all
    select model, measure, subset, 'baseline', baseline_accuracy, null, null, n_pairs, null
    from pairs where baseline_accuracy is not null
    order by all"""


TOPIC.show(
    "minimal-pairs",
    "Minimal pairs",
    f"How often the acceptable text of a pair is the less surprising one, with 95% intervals. {BASELINE}",
    with_baseline(select("minimal_pairs", where="subset is null")),
    span("Accuracy", "accuracy", "model+measure", scored="accuracy"),
    Dots("accuracy", "accuracy", "model", "measure", "scored"),
    evidence=ABOVE_CHANCE,
)


@TOPIC.finding(_TOTALS, evidence=ABOVE_CHANCE, rank=102)
def minimal_pairs(rows: Rows) -> Statements:
    sides = {
        "above": "above",
        "below": "below",
        "unclear": "not clearly different from",
        "untested": "untested against",
    }
    for verdict, same in by_verdict(ABOVE_CHANCE, rows):
        yield shared(
            "For {whose}, the acceptable text is the less surprising one in {share} of the pairs, which is {side} "
            "chance{allowing}.",
            same,
            share=spread(same, "accuracy", ".1%"),
            side=sides[verdict],
        )
    for row in rows:
        result = "{accuracy:.1%} of {n_pairs:pair}"
        yield Statement("", row, summary=("minimal pairs", result, "{baseline_accuracy:.1%} by fewer tokens"))


@TOPIC.finding(_TOTALS, evidence=ABOVE_BASELINE, rank=102)
def baseline(rows: Rows) -> Statements:
    for verdict, same in by_verdict(ABOVE_BASELINE, rows):
        yield shared(
            "Simply preferring the text with fewer tokens is right in {share} of the pairs, and {whose} {do} "
            "{better}{allowing}.",
            same,
            share=spread(same, "baseline_accuracy", ".1%"),
            do="do" if same[1:] else "does",
            better="better" if verdict == "above" else "not clearly do better",
        )


@TOPIC.finding(_TOTALS)
def doubtful_pairs(rows: Rows) -> Statements:
    if n_equal := max(row["n_equal"] or 0 for row in rows):
        yield Statement("The two texts are the same in {n:pair}, and such a pair counts as half.", {"n": n_equal})
    for row in rows:
        if row["n_left_out"]:
            yield Statement(
                "Warning: for {model}, the accuracy leaves out {n_left_out} of {n_all:pair}. Either a text has no "
                "surprisal, or the two begin with different tokens, which have no probability without a start token. "
                "The setting `start` under [texts.surprisal] puts one first.",
                row,
                n_all=row["n_pairs"] + row["n_left_out"],
                is_warning=True,
            )
