"""Behaviour and states against people and other outside references."""

from typing import Any

from semlake.analysis.inputs.runs import LEAST_RELIABILITY
from semlake.analysis.report.readings import Reading, among, named, peak, span, strongest, unless_clear
from semlake.analysis.report.repairs import REPAIRED, SERIES, strictly
from semlake.analysis.report.rows import Row, Rows, Source, select, where
from semlake.analysis.report.topics import Dots, Evidence, Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.trust import marked, unmarked
from semlake.analysis.report.wording import number
from semlake.analysis.stats.jackknife import JACKKNIFE_GROUPS
from semlake.analysis.steps.behavior_comparisons import BehaviorComparisons
from semlake.analysis.steps.behavior_rsa import BehaviorRsa
from semlake.analysis.steps.ratings import RatingCorrelations

TOPIC = Topic(
    "People and other references",
    "Do a model's answers resemble people's, or what other sources say of the same words? Those sources are imported "
    "answers, norms and ratings, word vectors, and the hidden states of other models.",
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
_OTHER_SERIES = "other_model+paradigm+other_condition"
_MATCH = Evidence("the match of {model} in {paradigm+condition} with {reference+strategy}", "r", answers=(SERIES,))
_PAIR = "the comparison of {model+condition} with {other_model+other_condition} in {paradigm}"
_ALIKE = Evidence(_PAIR, "r", answers=(SERIES, _OTHER_SERIES))
_UNLIKE = Evidence(_PAIR, "divergence", n="n_cues", unit="cue", p_value="p_value")
"""Its test permutes runs, so it allows for their noise and needs no reliable similarities."""
# Answers have a reliability only if they make a matrix of words, and imported ratings only if they name their raters.
_RATINGS = f"""(
    select *, if(is_rating or layer is not null, null, condition) as sampled_condition,
        if(ratings in (
            select model from reliability
            where study = $study and paradigm = 'ratings' and r is not null
                and coalesce(reliability, 0) < {LEAST_RELIABILITY}
        ), 'the raters agree too little', null) as doubt
    from {marked("rating_correlations")}
    left join (select distinct study, model, paradigm, condition, true as is_rating from judgments where study = $study)
        using (study, model, paradigm, condition)
)"""
_RHO = Evidence(
    "the correlation of {model+paradigm+condition+strategy} with the ratings “{ratings}”",
    "rho",
    n="n_pairs",
    unit="rated item",
    answers=("model+paradigm+sampled_condition",),
    sign=0,
)
_SIDES = "paradigm | model: One | condition: Its condition | other_model: The other | other_condition: Its condition"
_OF_RATINGS = "paradigm, condition, rho, rho_low, rho_high, n_pairs, reason, sampled_condition, doubt"


def _read_pairs(subject: str, value: str) -> Reading:
    label = "{model+condition} with {other_model+other_condition}"
    return lambda rows: span(subject, value, "name+paradigm")(named(rows, label))


def _comparisons_method(source: Source) -> str:
    tested = (
        " Whether their responses differed was tested on a fixed sample of cues, by permuting whole participants or "
        "runs. The statistic was the cues' mean Jensen-Shannon divergence."
    )
    return (
        "Two sets of answers in one task were compared by Pearson's r between their similarities of cues, with a 95% "
        "jackknife interval over words. Its ceiling was the geometric mean of their reliabilities."
    ) + tested * bool(source.rows(select("behavior_comparisons", "p_value", "p_value is not null")))


TOPIC.method(
    BehaviorRsa,
    "The similarities of cues that a model's answers imply were correlated with those of each outside reference, by "
    "Pearson's r over all pairs of words, with a 95% jackknife interval over words.",
)
TOPIC.method(BehaviorComparisons, _comparisons_method)
TOPIC.method(
    RatingCorrelations,
    "Ratings were compared by Spearman's rho, over the rated pairs or words in the vocabulary. The 95% jackknife "
    f"interval left out words with all their pairs, in at most {JACKKNIFE_GROUPS} groups.",
)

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
    evidence=_MATCH,
)
TOPIC.show(
    "behavior-comparisons",
    "Behaviour against behaviour",
    "Models, people and conditions in one paradigm. The ceiling is the highest r that their noise allows.",
    select("behavior_comparisons", "* exclude (study, is_complete)"),
    _read_pairs("The correlation", "r"),
    Table(f"{_SIDES} | r: r | ceiling"),
    evidence=_ALIKE,
)
TOPIC.show(
    "response-comparisons",
    "Responses against responses",
    "The divergence is 0 for the same responses, and 1 for none in common. Noise raises it too, so only a small "
    "p-value says that the responses differ.",
    select(
        "behavior_comparisons",
        "paradigm, model, condition, other_model, other_condition, divergence, p_value, n_cues",
        "divergence is not null",
    ),
    _read_pairs("The divergence", "divergence"),
    Table(f"{_SIDES} | divergence | p_value"),
    evidence=_UNLIKE,
)
TOPIC.show(
    "ratings-by-layer",
    "Hidden states against word-pair ratings",
    "Spearman's rho over the rated pairs that the vocabulary covers.",
    select(_RATINGS, f"ratings, strategy, model, layer, {_OF_RATINGS}, is_dominated", "layer is not null"),
    unmarked(peak("Rho", "rho", "model+strategy+ratings", "in layer {layer} ({n_pairs:pair})")),
    Lines("rho", "Spearman's rho", "model", blocks="ratings+condition", panels="strategy"),
    evidence=_RHO,
)
TOPIC.show(
    "ratings-by-paradigm",
    "Behaviour against ratings",
    "Spearman's rho, with 95% intervals, over the rated pairs or words that the vocabulary covers.",
    select(_RATINGS, f"ratings, model, {_OF_RATINGS}", "layer is null"),
    peak("Rho", "rho", "model+paradigm+condition+ratings", "({n_pairs} rated)"),
    Dots("rho", "Spearman's rho", "model", "paradigm", "condition", panels="ratings"),
    evidence=_RHO,
)

_BESIDE_IMPORTED = """
    select pairs.*, if(one.is_imported, other_model, pairs.model) as subject,
        if(one.is_imported, pairs.model, other_model) as people
    from behavior_comparisons as pairs
    join paradigms as one using (study, model, paradigm, condition)
    join (select study, model as other_model, paradigm, condition as other_condition, is_imported from paradigms)
        as other using (study, other_model, paradigm, other_condition)
    where study = $study and one.is_imported != other.is_imported
    order by all"""
_TESTED_BESIDE_IMPORTED = f"from ({_BESIDE_IMPORTED}) where p_value is not null"
_RATED = select(_RATINGS, where="layer is null and is_rating")
# Where a model has states, the built-in references serve to predict those, and only the study's own are told here.
_REFERENCES = f"""
    select *, {_HAS_STATES} as has_states, reference not in ('consensus', 'bert', 'fasttext') as is_own
    from behavior_rsa where study = $study and (is_own or not has_states)
    order by all"""


def _about(sentence: str, row: Row, rows: Rows, **slots: Any) -> Statement:
    """The sentence is about one row of a family, and claims it if it is clear."""
    return Statement(
        sentence + "{among}{strictly}", row, claims=where([row], is_clear=True), among=among(rows), **slots
    )


@TOPIC.finding(_BESIDE_IMPORTED, REPAIRED, evidence=_ALIKE, per="paradigm+people", rank=60)
def people(rows: Rows, repaired: Rows) -> Statements:
    best = strongest(rows, "r")
    yield _about(
        "In {paradigm+condition+other_condition}, {subject} {matches} {people} in which words get similar answers: "
        "r = {r}{r_interval}{allowing}{limit}.",
        best,
        rows,
        matches="matches" if best["is_clear"] else "does not clearly match",
        limit=f", where their noise allows about {number(best['ceiling'])}" if best["ceiling"] else "",
        strictly=strictly([best], "r", repaired, SERIES, _OTHER_SERIES).sentence,
    )


@TOPIC.finding(_TESTED_BESIDE_IMPORTED, evidence=_UNLIKE, per="paradigm+people", rank=62)
def other_responses(rows: Rows) -> Statements:
    best = strongest(rows, "divergence")
    yield _about(
        "In {paradigm+condition+other_condition}, the responses of {subject} {differ} from those of {people} by more "
        "than chance ({p_value}){allowing}.",
        best,
        rows,
        differ="differ" if best["is_clear"] else "do not clearly differ",
        strictly="",
    )


@TOPIC.finding(_RATED, REPAIRED, evidence=_RHO, per="paradigm+ratings", rank=61)
def ratings(rows: Rows, repaired: Rows) -> Statements:
    best = strongest(rows, "rho")
    yield _about(
        "The ratings of {model+condition} in “{paradigm}” {correlate} with “{ratings}”: rho = {rho}{rho_interval}"
        "{allowing}.",
        best,
        rows,
        correlate=("correlate" + " negatively" * (best["rho"] < 0)) if best["is_clear"] else "do not clearly correlate",
        strictly=strictly([best], "rho", repaired).sentence,
        summary=("“{paradigm}” against “{ratings}”", "rho = {rho}" + unless_clear(best), "0 with no relation"),
    )


@TOPIC.finding(_REFERENCES, REPAIRED, evidence=_MATCH, per="model", rank=140)
def references(rows: Rows, repaired: Rows) -> Statements:
    best = strongest(rows, "r")
    yield _about(
        "In {paradigm+condition}, the answers of {model}{only} {match} {reference+strategy}: "
        "r = {r}{r_interval}{allowing}.",
        best,
        rows,
        only="" if best["has_states"] else " (behaviour only)",
        match="match" if best["is_clear"] else "do not clearly match",
        summary=("{paradigm+condition} against {reference}", "r = {r}" + unless_clear(best), "0 with no relation"),
        strictly=strictly([best], "r", repaired).sentence,
    )
