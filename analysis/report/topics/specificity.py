"""Whether behaviour tells of its own model."""

from semlake.analysis.report.readings import interval_verdicts, n_above_zero
from semlake.analysis.report.rows import Rows, group, highest
from semlake.analysis.report.topics import Heatmap, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import count
from semlake.analysis.steps.specificity import Specificity

TOPIC = Topic(
    "Is it this model's behaviour?",
    "Models share much of their geometry, so any model's behaviour may match any model's states. Behaviour "
    "tells of its own model only if it fits that model better than it fits the others.",
    steps=(Specificity,),
    place=90,
)


def _read_matrix(rows: Rows) -> str:
    behaviours = [
        same
        for (model, *_), same in group(rows, "behavior_model+paradigm+condition").items()
        if len(same) > 1 and model in {row["model"] for row in same}
    ]
    if not behaviours:
        return "No behaviour can be compared with both its own model's states and another's."
    own = sum(highest(same, "r")["model"] == same[0]["behavior_model"] for same in behaviours)
    return f"Behaviour matches its own model's states best in {own} of {count(len(behaviours), 'row')}."


TOPIC.show(
    "specificity-advantage",
    "The advantage of a model's own behaviour",
    "The matrix's diagonal less the rest, once row and column means are removed, with its 95% interval. "
    "ΔR² is what the ridge gains from a model's own behaviour, and from another's in its place.",
    """
    select paradigm, condition, strategy, n_models, advantage, advantage_low, advantage_high,
        delta_r2_own, delta_r2_other, reason
    from specificity_advantage where study = $study and n_models > 1
    order by all
    """,
    lambda rows: f"For the advantage of own behaviour, {interval_verdicts(rows, 'advantage')}.",
    Table(
        "paradigm | condition | strategy | n_models | advantage | delta_r2_own: ΔR², own | "
        "delta_r2_other: ΔR², another's | reason"
    ),
)
TOPIC.show(
    "specificity",
    "Every model's behaviour against every model's states",
    "Mean RSA over layers. A whole row or column can be high because that model is less noisy, so the "
    "advantage above is the test.",
    """
    select strategy, paradigm, condition, behavior_model, model,
        r, r_low, r_high, delta_r2, partial_r, n_words, reason
    from specificity where study = $study and strategy = $strategy
    order by all
    """,
    _read_matrix,
    Heatmap(
        "r",
        "RSA (r). Rows: whose behaviour. Columns: whose states.",
        "model",
        "behavior_model",
        panels="paradigm+condition",
    ),
    each="select distinct strategy from specificity where study = $study and model <> behavior_model order by all",
)

_TESTED = """
    select * from specificity_advantage
    semi join (from reliability) using (study, paradigm, condition)
    anti join (from reliability where is_too_noisy) using (study, paradigm, condition)
    where study = $study and advantage_low is not null and n_models > 1
    order by all"""


@TOPIC.finding(_TESTED, rank=180)
def specificity(rows: Rows) -> Statements:
    counted = "{n} of {total:context} for {paradigm+condition}"
    yield Statement(
        "Behaviour fits its own model's states better than another model's, by the 95% interval, in {cases}."
        if n_above_zero(rows, "advantage")
        else "There is no clear sign that behaviour fits its own model's states better than another model's.",
        highest(rows, "advantage_low"),
        cases=[
            say(counted, same[0] | {"n": n_above_zero(same, "advantage"), "total": len(same)}, rows)
            for same in group(rows, "paradigm+condition").values()
        ],
    )
