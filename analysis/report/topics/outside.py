"""Behaviour and states against people and other outside references."""

from semlake.analysis.report.readings import peak, span, tests_passed
from semlake.analysis.report.repairs import REPAIRED, SERIES, strictly
from semlake.analysis.report.rows import Rows, highest, select
from semlake.analysis.report.topics import Dots, Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.trust import is_reliable
from semlake.analysis.report.wording import is_significant, number, p_value
from semlake.analysis.steps.behavior_comparisons import BehaviorComparisons
from semlake.analysis.steps.behavior_rsa import BehaviorRsa
from semlake.analysis.steps.ratings import RatingCorrelations

TOPIC = Topic(
    "People and other references",
    "How behaviour and states compare with what lies outside the model: other models' states, word vectors, "
    "and any human norms or ratings that were imported.",
    steps=(BehaviorRsa, BehaviorComparisons, RatingCorrelations),
    place=110,
)

# The plan and the imports still say who has states when the table rsa is missing.
_HAS_STATES = """model in (
        select model from rsa where study = $study
        union select model from models where study = $study and id is null and hidden_size is not null
        union select model from completeness
        where study = $study and model is not null and condition is null and part != 'surprisal' and done > 0
    )"""

TOPIC.show(
    "behavior-rsa",
    "Behaviour against each reference",
    "With 95% intervals. Imported human norms appear under their own name. This needs no hidden states, "
    "so it includes the models that have behaviour only.",
    f"""
    select reference, strategy, model, {_HAS_STATES} as has_states,
        paradigm, condition, r, r_low, r_high, n_words, reason
    from behavior_rsa where study = $study
    order by all
    """,
    span("The match", "r", "paradigm+condition+model+reference+strategy"),
    Dots("r", "RSA (r)", "model+has_states", "paradigm", "condition", panels="reference+strategy"),
)
TOPIC.show(
    "behavior-comparisons",
    "Behaviour against behaviour",
    "Models, people and conditions in one paradigm. The ceiling is the highest r that their noise allows. A small "
    "p-value says that they give different responses, however alike their geometry is.",
    select("behavior_comparisons", "* exclude (study, is_complete)"),
    tests_passed("The responses differ by more than chance in {n_passed} of {n_tested:tested pair}."),
    Table(
        "paradigm | model: One | condition: Its condition | other_model: The other | other_condition: Its condition | "
        "r: r | ceiling | p_value",
        settings="condition+other_condition",
    ),
)
TOPIC.show(
    "ratings-by-layer",
    "Hidden states against word-pair ratings",
    "Spearman's rho over the rated pairs that the vocabulary covers.",
    select(
        "rating_correlations",
        "ratings, condition, strategy, model, layer, rho, rho_low, rho_high, n_pairs, reason",
        "layer is not null",
    ),
    peak("Rho", "rho", "model+strategy+ratings", "in layer {layer} ({n_pairs:pair})"),
    Lines("rho", "Spearman's rho", "model", blocks="ratings+condition", panels="strategy"),
)
TOPIC.show(
    "ratings-by-paradigm",
    "Behaviour against ratings",
    "Spearman's rho, with 95% intervals, over the rated pairs or words that the vocabulary covers.",
    select(
        "rating_correlations",
        "ratings, model, paradigm, condition, rho, rho_low, rho_high, n_pairs, reason",
        "layer is null",
    ),
    peak("Rho", "rho", "paradigm+condition+model+ratings", "({n_pairs} rated)"),
    Dots("rho", "Spearman's rho", "model", "paradigm", "condition", panels="ratings"),
)

_BESIDE_IMPORTED = f"""
    select pairs.*, if(one.is_imported, other_model, pairs.model) as subject,
        if(one.is_imported, pairs.model, other_model) as people
    from (
        from behavior_comparisons
        where {is_reliable("paradigm")} and {is_reliable("paradigm", "other_model", "other_condition")}
    ) as pairs
    join paradigms as one using (study, model, paradigm, condition)
    join (select study, model as other_model, paradigm, condition as other_condition, is_imported from paradigms)
        as other using (study, other_model, paradigm, other_condition)
    where study = $study and r is not null and one.is_imported != other.is_imported
    order by all"""
_RATED = """
    select * from rating_correlations semi join judgments using (study, model, paradigm, condition)
    where study = $study and layer is null and rho is not null
    order by all"""
_BEHAVIOUR_ONLY = select("behavior_rsa", where=f"r is not null and not {_HAS_STATES} and {is_reliable('paradigm')}")


@TOPIC.finding(_BESIDE_IMPORTED, REPAIRED, rank=60)
def people(rows: Rows, repaired: Rows) -> Statements:
    for row in rows:
        differ = "differ" if is_significant(row) else "do not clearly differ"
        yield Statement(
            "In {paradigm+condition+other_condition}, {subject} matches {people} at r = {r}{r_interval}{limit}{test}."
            "{strictly}",
            row,
            strictly=strictly([row], "r", repaired, SERIES, "other_model+paradigm+other_condition").sentence,
            limit=f", where their noise allows up to {number(row['ceiling'])}" if row["ceiling"] else "",
            test="" if row["p_value"] is None else f", and their responses {differ} ({p_value(row['p_value'])})",
        )


@TOPIC.finding(_RATED, REPAIRED, per="paradigm+ratings", rank=61)
def ratings(rows: Rows, repaired: Rows) -> Statements:
    yield Statement(
        "The ratings of {model+condition} in “{paradigm}” correlate with “{ratings}” at rho = {rho}{rho_interval}{of}."
        "{strictly}",
        best := highest(rows, "rho"),
        strictly=strictly([best], "rho", repaired).sentence,
        of=f", the highest of {len(rows)}" if rows[1:] else "",
    )


@TOPIC.finding(_BEHAVIOUR_ONLY, REPAIRED, per="model", rank=140)
def behaviour_only(rows: Rows, repaired: Rows) -> Statements:
    yield Statement(
        "The model {model} has behaviour only, and its best match is r = {r}, between {paradigm+condition} and "
        "{reference+strategy}.{strictly}",
        best := highest(rows, "r"),
        strictly=strictly([best], "r", repaired).sentence,
    )
