"""The audits of the models' answers."""

from semlake.analysis.report.readings import about, by_model, named, span
from semlake.analysis.report.repairs import REPAIRED, SERIES
from semlake.analysis.report.rows import Rows, alike, defined, group, highest, select, where
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import PARADIGMS, listing

TOPIC = Topic(
    "The models' answers",
    "Did the models answer as they were asked? Each written answer is read twice. The strict reading takes only the "
    "exact format, and the repaired one also recovers what the model plainly meant.",
    place=160,
)


def _read_trials(rows: Rows) -> str:
    totals = [
        say("{n:trial} of {paradigm+condition}", same[0] | {"n": int(sum(row["trials"] for row in same))}, rows)
        for same in group(rows, "paradigm+condition").values()
    ]
    return f"These rows cover {listing(totals)}."


def _read_compliance(rows: Rows) -> str:
    """A forced answer always complies, so such rows stay out of the range."""
    rows = named(rows, "{model} in {paradigm+condition}")
    free, constrained = ([row for row in rows if bool(row["forced_share"]) == wanted] for wanted in (False, True))
    subject = "Where nothing was forced, final strict compliance" if constrained else "Final strict compliance"
    sentences = [span(subject, "final_compliance", "name", ".1%")(free)] if free else []
    if constrained:
        subject = "Where a constraint applied, the share of forced answers"
        sentences.append(span(subject, "forced_share", "name", ".1%")(constrained))
    return " ".join(sentences)


def _read_repairs(rows: Rows) -> str:
    parts = []
    for (reading,), same in group(rows, "reading").items():
        repaired, rejected = (sum(row["n"] for row in where(same, outcome=o)) for o in ("repaired", "rejected"))
        also = "" if reading == "strict" else f" and repairs {repaired:,.0f}"
        parts.append(f"the {reading} reading rejects {rejected:,.0f}{also}")
    return f"Of the words in all rows, {'; '.join(parts)}."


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
        "mean_per_cue: Mean a cue or text",
        if_null={"mean_per_cue": "–"},
    ),
)
TOPIC.show(
    "compliance",
    "Compliance",
    "The share of trials whose answer has the format that was asked for: at the first attempt and at the last under "
    "the strict reading, and at the last with repairs. In free association the strict reading allows repeats, so one "
    "word five times complies. A forced answer was constrained to the candidates, so it complies whatever the model "
    "would have written. Scored choice generates no text, so it has no row.",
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
        "The largest gap is in {paradigm+condition}, where {model} picked position {candidate_position} in "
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
    evidence=Evidence("the positions in {paradigm+condition} of {model}", "ratio", n="offered", unit="offer"),
)

# Imported trials may be people's, so they are never told together with a model's.
_USABLE = """
    select paradigm, condition, if(is_imported, model, null) as imported, model, trials, usable_share, strict_share,
        forced_share
    from usable_associations
    left join (
        select study, model, paradigm, condition, usable_share as strict_share
        from usable_associations where reading = 'strict'
    ) using (study, model, paradigm, condition)
    left join (select study, model, paradigm, condition, forced_share from compliance)
        using (study, model, paradigm, condition)
    left join (select study, model, paradigm, condition, is_imported, is_text from paradigms)
        using (study, model, paradigm, condition)
    where study = $study and is_counted and usable_share is not null and is_text is not false
    order by paradigm, condition, imported nulls first, model"""


@TOPIC.finding(_USABLE, REPAIRED, per="paradigm+condition+imported", rank=200)
def quality(rows: Rows, repaired: Rows) -> Statements:
    sentence = "In {n:trial} of {paradigm+condition}, the usable share of the {asked} asked for was {usable}."
    slots = {"n": sum(row["trials"] for row in rows), "usable": by_model(rows, "usable_share", ".1%")}
    slots["asked"] = "words" if rows[0]["paradigm"] in PARADIGMS else "responses"
    leaning = [row for row in defined(rows, "strict_share") if alike(repaired, row, SERIES)]
    if leaning:
        sentence += " Without repairs it was {strictly}."
        slots["strictly"] = by_model(leaning, "strict_share", ".1%")
    if forced := [row for row in rows if row["forced_share"]]:
        sentence += " A constraint forced the answer in " + "up to " * (len(forced) > 1) + "{forced:.1%} of the trials"
        sentence += ", for {most}." if rows[1:] else "."
        most = highest(forced, "forced_share")
        slots |= {"forced": most["forced_share"], "most": most["model"]}
    yield Statement(sentence, rows[0] | slots)
