"""RSA under other treatments of the counts, and within groups of words."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import REASONS, Source, select
from semlake.analysis.report.topics import Dots, Topic
from semlake.analysis.report.trust import LEFT_OUT_OF_MEANS, may_be_averaged, undominated
from semlake.analysis.report.wording import listing
from semlake.analysis.steps.strata import Strata
from semlake.analysis.steps.variants import Variants

_STRATA = {"frequency": "frequency tertiles", "supersense": "WordNet supersenses"}
TOPIC = Topic(
    "Weighting and kinds of words",
    "Does the match between answers and hidden states depend on how the answers are counted, or on the kind of word? "
    "The main results weigh the counts in one way and use all words. These figures vary both.",
    steps=(Variants, Strata),
    place=100,
)


def _variants_method(source: Source) -> str:
    is_reduced = bool(source.rows(select("rsa_variants", "distinct dimensions", "dimensions is not null")))
    reduced = " Both weightings were also reduced by a truncated singular value decomposition."
    return "The RSA with behaviour was repeated on the raw counts of responses." + reduced * is_reduced


TOPIC.method(Variants, _variants_method)


def _strata_method(source: Source) -> str:
    used = source.rows(select("rsa_strata", "distinct stratified_by", "r is not null"))
    groups = listing([text for by, text in _STRATA.items() if {"stratified_by": by} in used])
    if not groups:
        return ""
    return f"The RSA was repeated on the pairs within {groups}. States stayed centred on all words."


TOPIC.method(Strata, _strata_method)

TOPIC.show(
    "rsa-by-svd-size",
    "RSA by the treatment of the counts",
    "The mean over layers, then over models. If a treatment has a number, the counts were reduced to that many "
    f"dimensions. {LEFT_OUT_OF_MEANS}",
    f"""
    with per_model as (
        select strategy, reference, condition, weighting, dimensions, model, avg(r) as r, {REASONS}
        from {undominated("rsa_variants")} where study = $study and {may_be_averaged("r")}
        group by all
    )
    select strategy, reference, condition, weighting, dimensions, avg(r) as r, count(r) as n_models, {REASONS}
    from per_model
    group by all
    order by all
    """,
    span("Mean RSA", "r", "reference+condition+strategy+weighting+dimensions"),
    Dots("r", "mean RSA (r)", "weighting+dimensions", "reference", "condition", panels="strategy"),
)
for stratified_by, strata in _STRATA.items():
    TOPIC.show(
        f"rsa-by-{stratified_by}",
        f"RSA within {strata}",
        f"Only pairs within one group count. The mean over layers, then over models. {LEFT_OUT_OF_MEANS}",
        f"""
        with per_model as (
            select strategy, stratum, reference, condition, model,
                avg(r) as r, min(n_words) as n_words, {REASONS}
            from {undominated("rsa_strata")}
            where study = $study and stratified_by = '{stratified_by}' and {may_be_averaged("r")}
            group by all
        )
        select strategy, stratum, reference, condition, avg(r) as r,
            count(r) as n_models, min(n_words) as fewest_words, {REASONS}
        from per_model
        group by all
        order by all
        """,
        span("Mean RSA", "r", "stratum+reference+condition+strategy"),
        Dots("r", "mean RSA (r)", "stratum", "reference", "condition", panels="strategy"),
    )
