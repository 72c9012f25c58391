"""RSA under other treatments of the counts, and within groups of words."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import REASONS
from semlake.analysis.report.topics import Dots, Topic
from semlake.analysis.steps.strata import Strata
from semlake.analysis.steps.variants import Variants

TOPIC = Topic(
    "Weighting and kinds of words",
    "The main results use the whole PPMI matrix and all words. These figures vary both.",
    steps=(Variants, Strata),
    place=100,
)

TOPIC.show(
    "rsa-by-svd-size",
    "RSA by weighting and SVD size",
    "The mean over layers, then over models. A number is the dimensions that the truncated SVD keeps.",
    f"""
    with per_model as (
        select strategy, reference, condition, weighting, dimensions, model, avg(r) as r, {REASONS}
        from rsa_variants where study = $study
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
for stratified_by, strata in (("frequency", "frequency tertiles"), ("supersense", "WordNet supersenses")):
    TOPIC.show(
        f"rsa-by-{stratified_by}",
        f"RSA within {strata}",
        "Only pairs within one group count. The mean over layers, then over models.",
        f"""
        with per_model as (
            select strategy, stratum, reference, condition, model,
                avg(r) as r, min(n_words) as n_words, {REASONS}
            from rsa_strata where study = $study and stratified_by = '{stratified_by}'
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
