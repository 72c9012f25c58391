"""The audits of the models' answers."""

from semlake.analysis.report.charts import Lines
from semlake.analysis.report.exhibits import Exhibit, Section
from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, group, where
from semlake.analysis.report.tables import Table
from semlake.analysis.report.wording import count, describe, listing, percent

_WHO = {"model": "Model", "paradigm": "Paradigm", "condition": "Condition"}


def _read_trials(rows: Rows) -> str:
    totals = [
        f"{sum(row['trials'] for row in same):,.0f} of {describe(same[0], rows, 'paradigm', 'condition')}"
        for same in group(rows, "paradigm", "condition").values()
    ]
    return f"Trials in all: {listing(totals)}."


USABLE = Exhibit(
    "usable-associations",
    "Trials and usable associations",
    "Under the reading that the counts use.",
    """
    select model, paradigm, condition, reading, trials, asked, usable, usable_share, mean_per_cue
    from usable_associations where study = $study and is_counted
    order by all
    """,
    _read_trials,
    Table(
        _WHO
        | {"reading": "Reading", "trials": "Trials", "asked": "Words asked", "usable": "Usable"}
        | {"usable_share": "Share", "mean_per_cue": "Mean a cue"}
    ),
)

COMPLIANCE = Exhibit(
    "compliance",
    "Compliance",
    "The share of trials with a full, valid answer: at the first attempt and at the last under the strict "
    "reading, and at the last with repairs. Scored choice generates no text, so it has no row.",
    """
    select model, paradigm, condition, trials, attempts,
        initial_compliance, final_compliance, repaired_compliance
    from compliance where study = $study
    order by all
    """,
    span("Final strict compliance", "final_compliance", "paradigm", "condition", "model", write=percent),
    Table(
        _WHO
        | {"trials": "Trials", "attempts": "Attempts", "initial_compliance": "At first"}
        | {"final_compliance": "Finally", "repaired_compliance": "With repairs"},
        if_null={"initial_compliance": "undefined (imported)"},
    ),
)

QUALITY = Exhibit(
    "association-quality",
    "Quality of free association",
    "Under the reading that the counts use. Distinct words include the cue.",
    """
    select model, condition, reading, trials, cue_repeat_share, distinct_words, mean_distinct_words_per_cue
    from association_quality where study = $study and is_counted
    order by all
    """,
    span("The share of trials that repeat the cue", "cue_repeat_share", "model", "condition", write=percent),
    Table(
        {"model": "Model", "condition": "Condition", "reading": "Reading", "trials": "Trials"}
        | {"cue_repeat_share": "Repeat the cue", "distinct_words": "Distinct words"}
        | {"mean_distinct_words_per_cue": "Distinct a cue"}
    ),
)


def _read_repairs(rows: Rows) -> str:
    parts = []
    for (reading,), same in group(rows, "reading").items():
        repaired, rejected = (sum(row["n"] for row in where(same, outcome=o)) for o in ("repaired", "rejected"))
        parts.append(f"the {reading} reading repairs {repaired:,.0f} and rejects {rejected:,.0f}")
    return f"In all, {'; '.join(parts)}."


REPAIRS = Exhibit(
    "repairs",
    "Repairs and rejections",
    "By rule, with an example as the model wrote it.",
    """
    select model, paradigm, condition, reading, outcome, rule, n, example
    from repairs where study = $study
    order by model, paradigm, condition, reading, outcome, n desc, rule
    """,
    _read_repairs,
    Table(_WHO | {"reading": "Reading", "outcome": "Outcome", "rule": "Rule", "n": "Times", "example": "Example"}),
)


def _read_bias(rows: Rows) -> str:
    worst = max(rows, key=lambda row: abs(row["pick_rate"] - row["expected_rate"]))
    return (
        f"The largest bias is at position {worst['candidate_position']} for "
        f"{describe(worst, rows, 'paradigm', 'condition', 'model')}: picked in "
        f"{percent(worst['pick_rate'])} of {count(int(worst['offered']), 'offer')}, against "
        f"{percent(worst['expected_rate'])} expected."
    )


POSITION_BIAS = Exhibit(
    "position-bias",
    "Position bias",
    "Candidates are shuffled, so a model that ignores position stays near 1.",
    """
    select paradigm, condition, model, candidate_position, offered, picked, pick_rate, expected_rate,
        pick_rate / nullif(expected_rate, 0) as ratio, 1 as chance,
        if(expected_rate > 0, null, 'no usable pick') as reason
    from position_bias where study = $study
    order by all
    """,
    _read_bias,
    Lines(
        *("candidate_position", "ratio", "position in the list", "picked / expected", ("model",)),
        panels=("paradigm", "condition"),
    ),
)

ANSWERS = Section(
    "answers",
    "The models' answers",
    "The results are only as good as the answers behind them. The strict reading follows the paper's "
    "rule; the repaired one also recovers what the model plainly meant.",
    (USABLE, COMPLIANCE, QUALITY, REPAIRS, POSITION_BIAS),
)
