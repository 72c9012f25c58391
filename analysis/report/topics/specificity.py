"""Whether behaviour tells of its own model."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, group, highest, select, where
from semlake.analysis.report.several import extent
from semlake.analysis.report.topics import Evidence, Heatmap, Statement, Statements, Table, Topic
from semlake.analysis.report.trust import TWINS
from semlake.analysis.report.wording import count
from semlake.analysis.steps.specificity import Specificity

TOPIC = Topic(
    "Is it this model's behaviour?",
    "Would any model's answers match these hidden states just as well? Models arrange words in similar ways, so "
    "answers tell of their own model only if they fit its states better than they fit the others'.",
    steps=(Specificity,),
    place=90,
)
TOPIC.method(
    Specificity,
    "Each model's behaviour was correlated with each model's states, as a mean over layers. With two models or more, "
    "the advantage of own behaviour was the mean of this matrix's diagonal less the mean of its other cells, with a "
    "jackknife interval over words. It speaks of these models, and not of models in general.",
)

_ADVANTAGES = """
    select paradigm, condition, strategy, n_models, advantage, advantage_low, advantage_high,
        delta_r2_own, delta_r2_other, n_words, reason, (
            select case when count(*) = 0 then 'the reliability of the answers was not measured'
                when bool_or(is_too_noisy) then 'the answers of a model are too noisy' end
            from reliability
            where (study, paradigm, condition) = (own.study, own.paradigm, own.condition)
                and model in (select model from specificity where study = $study)
        ) as doubt
    from specificity_advantage as own where study = $study and n_models > 1
    order by all
    """
_TRAINED = f"model not in ({TWINS}) and behavior_model not in ({TWINS})"
_ADVANTAGE = Evidence("the advantage of a model's own answers in {paradigm+condition+strategy}", "advantage")


def _read_matrix(rows: Rows) -> str:
    behaviours = [
        same
        for (model, *_), same in group(rows, "behavior_model+paradigm+condition").items()
        if len(same) > 1 and model in {row["model"] for row in same}
    ]
    if not behaviours:
        return "No behaviour can be compared with both its own model's states and another's."
    own = sum(highest(same, "r")["model"] == same[0]["behavior_model"] for same in behaviours)
    return f"The highest cell is the model's own in {own} of {count(len(behaviours), 'row')}."


TOPIC.show(
    "specificity-advantage",
    "The advantage of a model's own behaviour",
    "The matrix's diagonal less the rest, once row and column means are removed, with its 95% interval. "
    "ΔR² is what the ridge gains from a model's own behaviour, and from another's in its place.",
    _ADVANTAGES,
    span("The advantage", "advantage", "paradigm+condition+strategy", ".3f"),
    Table(
        "paradigm | condition | strategy | n_models | advantage | delta_r2_own: ΔR², own | "
        "delta_r2_other: ΔR², another's | reason"
    ),
    evidence=_ADVANTAGE,
)
TOPIC.show(
    "specificity",
    "Every model's behaviour against every model's states",
    "Mean RSA over layers. A whole row or column can be high because that model is less noisy, so this is no "
    "test. Untrained twins are left out.",
    f"""
    select strategy, paradigm, condition, behavior_model, model,
        r, r_low, r_high, delta_r2, partial_r, n_words, reason
    from specificity where study = $study and strategy = $strategy and {_TRAINED}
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
    each=select("specificity", "distinct strategy", f"model <> behavior_model and {_TRAINED}"),
    evidence=Evidence(
        "the match of {paradigm+condition+behavior_model} with the states of {model+strategy}",
        "r",
        answers=("behavior_model+paradigm+condition",),
    ),
)


@TOPIC.finding(_ADVANTAGES, evidence=_ADVANTAGE, rank=180)
def specificity(rows: Rows) -> Statements:
    for same in group(rows, "paradigm+condition").values():
        clear = where(same, is_clear=True)
        yield Statement(
            "Among {n_models} models, the answers in {paradigm+condition} fit their own model's states better than "
            "another's{contexts}: r is higher by {extent}."
            if clear
            else "Among {n_models} models, the answers in {paradigm+condition} do not clearly fit their own model's "
            "states better than another's{allowing}.",
            highest(clear or same, "advantage"),
            claims=clear,
            extent=extent(clear or same, "advantage", ".3f"),
            contexts=f", in {len(clear)} of {len(same)} contexts" * (clear != same),
        )
