"""The audits of the models' answers."""

from semlake.analysis.report.readings import about, span
from semlake.analysis.report.repairs import REPAIRED
from semlake.analysis.report.rows import Rows, group, select, where
from semlake.analysis.report.topics import Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import forced, listing

TOPIC = Topic(
    "The models' answers",
    "The results are only as good as the answers behind them. The strict reading follows the paper's "
    "rule; the repaired one also recovers what the model plainly meant.",
    place=160,
)


def _read_trials(rows: Rows) -> str:
    totals = [
        say("{n} of {paradigm+condition}", same[0] | {"n": int(sum(row["trials"] for row in same))}, rows)
        for same in group(rows, "paradigm+condition").values()
    ]
    return f"Trials in all: {listing(totals)}."


def _read_compliance(rows: Rows) -> str:
    """A forced answer always complies, so such rows stay out of the range."""
    free, constrained = ([row for row in rows if bool(row["forced_share"]) == wanted] for wanted in (False, True))
    subject = "Where nothing was forced, final strict compliance" if constrained else "Final strict compliance"
    named_by = "paradigm+condition+model"
    sentences = [span(subject, "final_compliance", named_by, ".1%")(free)] if free else []
    if constrained:
        subject = "Where a constraint applied, the share of forced answers"
        sentences.append(span(subject, "forced_share", named_by, ".1%")(constrained))
    return " ".join(sentences)


def _read_repairs(rows: Rows) -> str:
    parts = []
    for (reading,), same in group(rows, "reading").items():
        repaired, rejected = (sum(row["n"] for row in where(same, outcome=o)) for o in ("repaired", "rejected"))
        parts.append(f"the {reading} reading repairs {repaired:,.0f} and rejects {rejected:,.0f}")
    return f"In all, {'; '.join(parts)}."


TOPIC.show(
    "usable-associations",
    "Trials and usable associations",
    "Under the reading that the counts use.",
    select(
        "usable_associations",
        "model, paradigm, condition, reading, trials, asked, usable, usable_share, mean_per_cue",
        "is_counted",
    ),
    _read_trials,
    Table(
        "model | paradigm | condition | reading | trials | asked: Words asked | usable | usable_share: Share | "
        "mean_per_cue: Mean a cue"
    ),
)
TOPIC.show(
    "compliance",
    "Compliance",
    "The share of trials with a full, valid answer: at the first attempt and at the last under the strict "
    "reading, and at the last with repairs. A forced answer was constrained to the candidates, so it complies whatever "
    "the model would have written. Scored choice generates no text, so it has no row.",
    select(
        "compliance",
        "model, paradigm, condition, trials, attempts, initial_compliance, final_compliance, repaired_compliance, "
        "forced_share",
    ),
    _read_compliance,
    Table(
        "model | paradigm | condition | trials | attempts | initial_compliance: At first | "
        "final_compliance: Finally | repaired_compliance: With repairs | forced_share: Forced",
        if_null={"initial_compliance": "undefined (imported)"},
    ),
)
TOPIC.show(
    "association-quality",
    "Quality of free association",
    "Under the reading that the counts use. Distinct words include the cue.",
    select(
        "association_quality",
        "model, condition, reading, trials, cue_repeat_share, distinct_words, mean_distinct_words_per_cue",
        "is_counted",
    ),
    span("The share of trials that repeat the cue", "cue_repeat_share", "model+condition", ".1%"),
    Table(
        "model | condition | reading | trials | cue_repeat_share: Repeat the cue | distinct_words: Distinct words | "
        "mean_distinct_words_per_cue: Distinct a cue"
    ),
)
TOPIC.show(
    "repairs",
    "Repairs and rejections",
    "By rule, with an example as the model wrote it.",
    """
    select model, paradigm, condition, reading, outcome, rule, n, example
    from repairs where study = $study
    order by model, paradigm, condition, reading, outcome, n desc, rule
    """,
    _read_repairs,
    Table("model | paradigm | condition | reading | outcome | rule | n: Times | example"),
)
TOPIC.show(
    "position-bias",
    "Position bias",
    "Where candidates are shuffled, a model that ignores position stays near 1. Read as probabilities, a pick is here "
    "the likeliest word, with no word's mean taken off.",
    """
    select paradigm, condition, model, candidate_position, offered, picked, pick_rate, expected_rate,
        pick_rate / nullif(expected_rate, 0) as ratio, 1 as chance,
        if(expected_rate > 0, null, 'no usable pick') as reason
    from position_bias where study = $study
    order by all
    """,
    about(
        lambda rows: max(rows, key=lambda row: abs(row["pick_rate"] - row["expected_rate"])),
        "The largest bias is at position {candidate_position} for {paradigm+condition+model}: picked in "
        "{pick_rate:.1%} of {offered:offer}, against {expected_rate:.1%} expected.",
    ),
    Lines(
        "ratio",
        "picked / expected",
        "model",
        x="candidate_position",
        x_label="position in the list",
        panels="paradigm+condition",
    ),
)

# Imported trials may be people's, so they are never pooled with a model's.
_USABLE = """
    select paradigm, condition, if(is_imported, model, null) as imported, sum(trials) as trials,
        avg(usable_share) as usable_share, avg(strict_share) as strict_share, avg(forced_share) as forced_share,
        if(bool_or(is_too_noisy), null, avg(reliability)) as reliability
    from usable_associations
    left join (
        select study, model, paradigm, condition, usable_share as strict_share
        from usable_associations where reading = 'strict'
    ) using (study, model, paradigm, condition)
    left join (select study, model, paradigm, condition, forced_share from compliance)
        using (study, model, paradigm, condition)
    left join (select study, model, paradigm, condition, is_imported from paradigms)
        using (study, model, paradigm, condition)
    anti join (from item_choices where valid_mass is not null) using (study, model, paradigm, condition)
    left join (from reliability where measure in ('split_half', 'retest')) using (study, model, paradigm, condition)
    where study = $study and is_counted and usable_share is not null
    group by all
    order by paradigm, condition, imported nulls first"""


@TOPIC.finding(_USABLE, REPAIRED, rank=200)
def quality(rows: Rows, repaired: Rows) -> Statements:
    for row in rows:
        repeat = ", and a repeat of the study would agree with them at about r = {reliability}"
        is_repaired = (
            where(repaired, paradigm=row["paradigm"], condition=row["condition"]) and row["strict_share"] is not None
        )
        yield Statement(
            "In {trials:trial} of {paradigm+condition}{by}, {usable_share:.1%} of the answers asked for were usable"
            "{strictly}{forced}{repeat}.",
            row,
            by=f" by {row['imported']}" if row["imported"] else "",
            strictly=say(" ({strict_share:.1%} under the strict reading)", row) if is_repaired else "",
            forced=forced(row["forced_share"]),
            repeat="" if row["reliability"] is None else say(repeat, row),
        )
