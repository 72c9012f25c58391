"""How a model that is asked on many dates changes."""

from semlake.analysis.drift import CHANGES, MOVED_CUES, NEWEST
from semlake.analysis.report.readings import about, span
from semlake.analysis.report.repairs import REPAIRED, SERIES, Strictly, strictly
from semlake.analysis.report.rows import Row, Rows, Source, defined, group, highest, lowest, select, where
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.wording import count, listing
from semlake.analysis.steps.drift import LEVEL, Drift

TOPIC = Topic(
    "Over time",
    "Does a hosted model still answer as it did? Each date's answers are compared with the first date's and with the "
    "latest before it. They have drifted if they differ by more than the noise between two runs explains.",
    steps=(Drift,),
    place=10,
)
# The step's level is stricter than the gate's, and alerts go by it. So only what the step flagged can be clear.
_FLAGGED = f"""
    select *, case when has_drifted then p_value when not has_drifted then 1 end as flagged_p_value from ({NEWEST})"""
_DRIFT = Evidence(
    "the drift of {model} in {paradigm+condition}",
    "p_value",
    n="n_cues",
    unit="cue",
    least=1,  # Runs are permuted, and the step makes no test with too few of those.
    against=1,
    sign=-1,
    p_value="flagged_p_value",
)


def _method(source: Source) -> str:
    tests = {
        False: "For sampled answers, the cues' mean Jensen-Shannon divergence between two dates was tested by "
        "permuting whole runs. A trial with no usable word counted as a response of its own.",
        True: "For greedy answers, trials were asked twice on each date, and a permutation test asked whether fewer "
        "answers were equal between the dates than within them.",
    }
    made = source.rows(select("drift", "distinct equal_within is not null as is_greedy"))
    return (
        "Each date's answers were compared with those of the first date and of the latest before it. "
        f"{' '.join(tests[row['is_greedy']] for row in made)} Each comparison had the level {LEVEL}, divided by the "
        "number of the model's tasks and conditions."
    )


TOPIC.method(Drift, _method)


def _read_dates(rows: Rows) -> str:
    flagged, tested = group(where(rows, has_drifted=True), "date"), group(defined(rows, "has_drifted"), "date")
    dates = listing([date for (date,) in sorted(flagged)[-5:]])
    named = f": {dates} are the latest" if len(flagged) > 5 else f": {dates}" if flagged else ""
    return f"Drift was detected on {len(flagged)} of {count(len(tested), 'tested date')}{named}."


TOPIC.show(
    "drift-by-day",
    "Agreement with the first date",
    "For sampled answers, agreement is the correlation between the two dates' similarities of cues. For greedy "
    "ones it is the share of equal answers. The dashed line is what noise alone would leave of it.",
    """
    select family, paradigm, condition, drift.date::date - first.date::date as day,
        coalesce(equal_between, r) as agreement, coalesce(equal_within, ceiling) as if_unchanged, reason, n_cues,
        model, other_model, if(equal_between is null, condition, null) as sampled_condition
    from drift
    join (select study, model as other_model, family, date from models) as first using (study, other_model)
    where study = $study and is_first
    order by all
    """,
    span("Agreement", "agreement", "model+paradigm+condition"),
    Lines(
        "agreement",
        "agreement",
        "family",
        x="day",
        x_label="days since the first date",
        blocks="family",
        panels="paradigm+condition",
    ),
    evidence=Evidence(
        "{paradigm+condition} of {model}",
        "agreement",
        n="n_cues",
        unit="cue",
        answers=("model+paradigm+sampled_condition", "other_model+paradigm+sampled_condition"),
    ),
)
TOPIC.show(
    "drift",
    "Each date's test",
    "Of dates on which nothing changed, about 1 in 100 is flagged. Compliance is the share of usable answers, "
    "with any that a constraint forced.",
    "select *, case when has_drifted then 'drifted' when not has_drifted "
    f"then 'none detected' end as verdict from ({CHANGES})",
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
    about(
        lambda rows: highest(rows, "divergence"),
        "In {paradigm+condition}, the responses to “{cue}” moved most: from “{before}” in {other_model} to “{after}” "
        "in {model}.",
    ),
    Table("model | paradigm | condition | other_model: Against | cue | divergence | before | after"),
)


@TOPIC.finding(_FLAGGED, REPAIRED, evidence=_DRIFT, per="model", rank=10)
def drift(rows: Rows, repaired: Rows) -> Statements:
    def strict(row: Row) -> Strictly:
        return strictly([row], "p_value", repaired, SERIES, "other_model+paradigm+condition")

    if drifted := where(rows, is_clear=True):
        yield Statement(
            "{model} has drifted: its answers in {paradigm+condition} differ from those of {other_model} by more than "
            "sampling noise explains ({p_value}).{strictly}",
            clearest := lowest(where(drifted, is_latest=True) or drifted, "p_value"),
            claims=[clearest],
            strictly=strict(clearest).sentence,
        )
    else:
        yield Statement(
            "No drift was detected in {model}: its answers in {paradigm} do not clearly differ from earlier dates'. "
            "A small change could have been missed.{strictly}",
            rows[0],
            paradigm=[paradigm for (paradigm,) in group(rows, "paradigm")],
            strictly=strict(min(rows, key=lambda row: row["strict_p_value"] or 1)).sentence,
        )
    for row in rows:
        verdict = "drifted" if row["is_clear"] else "none detected"
        against = "{other_model}, {p_value}" + strict(row).note
        yield Statement("", row, summary=("drift in {paradigm+condition}", verdict, against))
