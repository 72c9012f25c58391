"""How a model that is asked on many dates changes."""

from operator import itemgetter

from semlake.analysis.drift import CHANGES, MOVED_CUES, NEWEST
from semlake.analysis.report.readings import about, span
from semlake.analysis.report.repairs import REPAIRED, SERIES, Strictly, strictly
from semlake.analysis.report.rows import Row, Rows, defined, group, lowest, where
from semlake.analysis.report.topics import Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.wording import count, listing, reasons
from semlake.analysis.steps.drift import Drift

TOPIC = Topic(
    "Over time",
    "A hosted model can change without notice. Each date's answers are compared with the first date's and with the "
    "latest before it. They have drifted if they differ by more than the noise between two runs explains.",
    steps=(Drift,),
    place=10,
)


def _read_dates(rows: Rows) -> str:
    flagged, tested = group(where(rows, has_drifted=True), "date"), group(defined(rows, "has_drifted"), "date")
    dates = listing([date for (date,) in sorted(flagged)[-5:]])
    named = f": {dates} are the latest" if len(flagged) > 5 else f": {dates}" if flagged else ""
    return f"There is drift on {len(flagged)} of {count(len(tested), 'tested date')}{named}."


TOPIC.show(
    "drift-by-day",
    "Agreement with the first date",
    "For sampled answers, agreement is the correlation between the two dates' similarities of cues. For greedy "
    "ones it is the share of equal answers. The dashed line is what noise alone would leave of it.",
    f"""
            select family, paradigm, condition, changes.date::date - first.date::date as day,
                agreement, if_unchanged, reason
            from ({CHANGES}) as changes
            join (select model as other_model, family, date from models where study = $study) as first
                using (other_model)
            where is_first
            order by all
            """,
    span("Agreement", "agreement", "paradigm+condition+family+day"),
    Lines(
        "agreement",
        "agreement",
        "family",
        x="day",
        x_label="days since the first date",
        blocks="family",
        panels="paradigm+condition",
    ),
)
TOPIC.show(
    "drift",
    "Each date's test",
    "Of dates on which nothing changed, about 1 in 100 is flagged. Compliance is the share of usable answers, "
    "with any that a constraint forced.",
    "select *, case when has_drifted then 'drifted' when not has_drifted "
    f"then 'no drift' end as verdict from ({CHANGES})",
    _read_dates,
    Table(
        "model | paradigm | condition | other_model: Against | agreement | if_unchanged: If unchanged | p_value | "
        "verdict | compliance | forced_share: Forced | reason: Untested because"
    ),
)
TOPIC.show(
    "drift-cues",
    "The cues that moved most on the newest date",
    "With their commonest responses. The divergence is 0 for the same responses, and 1 for none in common. "
    "Some cues move by chance even without drift.",
    MOVED_CUES,
    about(itemgetter(0), "The cue “{cue}” went from “{before}” to “{after}”."),
    Table("model | paradigm | condition | other_model: Against | cue | divergence | before | after"),
)


@TOPIC.finding(NEWEST, REPAIRED, per="model", rank=10)
def drift(rows: Rows, repaired: Rows) -> Statements:
    def strict(row: Row) -> Strictly:
        return strictly([row], "p_value", repaired, SERIES, "other_model+paradigm+condition")

    if not (tested := defined(rows, "p_value")):
        yield Statement("{model} could not be tested for drift: {reason}.", rows[0], reason=reasons(rows))
    elif drifted := where(tested, has_drifted=True):
        yield Statement(
            "{model} has drifted: its answers in {paradigm+condition} differ from those of {other_model} by more than "
            "sampling noise explains ({p_value}).{strictly}",
            clearest := lowest(where(drifted, is_latest=True) or drifted, "p_value"),
            strictly=strict(clearest).sentence,
        )
    else:
        yield Statement(
            "{model} has not drifted: its answers differ from earlier dates' by no more than sampling noise explains."
            "{strictly}",
            rows[0],
            strictly=strict(min(tested, key=lambda row: row["strict_p_value"] or 1)).sentence,
        )
    for row in defined(rows, "has_drifted"):
        verdict = "drifted" if row["has_drifted"] else "no drift"
        against = "{other_model}, {p_value}" + strict(row).note
        yield Statement("", row, summary=("{paradigm+condition} of {model}", verdict, against))
