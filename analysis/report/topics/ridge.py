"""The ridge regression on held-out words."""

from dataclasses import replace

from semlake.analysis.report.gate import LEAST_UNITS
from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import REASONS, Rows, Source, group, highest, mean, select, where
from semlake.analysis.report.several import told
from semlake.analysis.report.topics import Evidence, Heatmap, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.trust import LEFT_OUT_OF_MEANS, marked, undominated, unmarked
from semlake.analysis.report.wording import listing, name
from semlake.analysis.steps.ridge import Ridge

TOPIC = Topic(
    "Predicting held-out words",
    "Do a model's answers tell anything about its hidden states that word vectors and other models do not? A "
    "regression learns a layer's similarities on some words and is scored on the others, with and without the answers.",
    steps=(Ridge,),
    place=80,
)


def _method(source: Source) -> str:
    if not source.rows(select("regression", "distinct features", "r2 is not null")):
        return ""
    rows = source.rows(select("regression", "distinct unnest(predictors) as predictor", "features = 'baseline'"))
    baseline = listing([name("predictors", row["predictor"]) for row in rows])
    return (
        "A ridge regression predicted a layer's cosines from standardised similarities, on all pairs of training "
        "words, with the penalty chosen by cross-validation. It was scored by R² on all pairs of held-out words. "
        "States were centred on the training words, and also left uncentred. Each paradigm entered as the cosines of "
        "its counts. "
    ) + (
        f"The baseline drew on {baseline}. The 95% interval of what a paradigm added to them (ΔR²) left out "
        "one held-out word at a time, with the weights fixed."
        if baseline
        else "The study had no predictors for a baseline."
    )


TOPIC.method(Ridge, _method)

_CENTRINGS = "select distinct centered from regression where study = $study order by centered desc"
_NAMED_BY = "features+condition+model+strategy"


def doubt(table: str, paradigms: str) -> str:
    """Returns SQL for the gate's column. A fit may rest on the answers in any number of paradigms."""
    own = f"from reliability as own where (own.study, own.model) = ({table}.study, {table}.model)"
    used = f"own.condition = {table}.condition and list_contains({table}.{paradigms}, own.paradigm)"
    return f"""case when exists ({own} and {used} and is_too_noisy) then 'the answers are too noisy'
        when features not in ('lexical', 'baseline') and {table}.condition is not null and not exists ({own})
            then 'the reliability of the answers was not measured' end"""


def fit_evidence(value: str) -> Evidence:
    what = "the regression “{features+condition}” for {model+strategy}"
    return Evidence(what, value, n="n_test_words", unit="test word", smallest=0.0005)


_GROUNDS = f"min(n_test_words) as n_test_words, max({doubt('regression', 'predictors')}) as doubt"


def _over_layers(value: str, features: str) -> str:
    return f"""
    with per_layer as (
        select features, condition, model, strategy, layer,
            avg({value}) as {value}, count(distinct seed) as n_seeds, {REASONS}, {_GROUNDS}
        from {undominated("regression")} where study = $study and centered = $centered and {features}
        group by all
    ),
    summary as (
        select features, condition, model, strategy, max(n_seeds) as n_seeds,
            avg({value}) as mean, max({value}) as maximum, min({value}) as minimum, {REASONS},
            min(n_test_words) as n_test_words, max(doubt) as doubt
        from per_layer
        group by all
    )
    select statistic, features, condition, model, strategy, {value}, n_seeds, n_test_words, doubt,
        coalesce(reason, if({value} is null, 'there is no baseline to compare with', null)) as reason
    from summary unpivot include nulls ({value} for statistic in (mean, maximum, minimum))
    order by all
    """


def _heatmap(value: str, key: str) -> Heatmap:
    return Heatmap(value, key, "strategy", "model", digits=3, blocks="statistic", panels="features+condition")


def _read_sets(rows: Rows) -> str:
    if used := {predictor for row in where(rows, features="baseline") for predictor in row["predictors"] or ()}:
        return say("The baseline draws on {predictors}.", {"predictors": sorted(used)})
    return "This study has no word vectors and no other models for a baseline, so what the answers add is undefined."


def _read_centring(rows: Rows) -> str:
    bests = [highest(fits, "r2") for centered in (True, False) if (fits := where(rows, centered=centered))]
    peaks = [say("{r2} {centered} at layer {layer}, for {" + _NAMED_BY + "}", best, rows) for best in bests]
    return f"R² peaks at {'; and '.join(peaks)}."


TOPIC.show(
    "ridge-sets",
    "The feature sets",
    "A set uses the predictors that the study has. Centred fits: the mean over layers, then over models and "
    f"strategies. Each seed is another split of the words. {LEFT_OUT_OF_MEANS} So are fits with few held-out words.",
    f"""
    with per_model as (
        select features, condition, predictors, seed, model, strategy,
            avg(r2) as r2, avg(delta_r2) as delta_r2, {REASONS}
        from {undominated("regression")} anti join (from models where twin_of is not null) using (study, model)
        where study = $study and centered and (r2 is null or n_test_words >= {LEAST_UNITS})
            and ({doubt("regression", "predictors")}) is null
        group by all
    )
    select features, condition, predictors, seed, count(distinct model) as n_models,
        avg(r2) as r2, avg(delta_r2) as delta_r2, {REASONS}
    from per_model
    group by features, condition, predictors, seed
    order by features <> 'lexical', features, condition, predictors, seed
    """,
    _read_sets,
    Table("features: Set | condition | predictors | seed | n_models | r2: R² | delta_r2: ΔR² | reason"),
)
TOPIC.show(
    "ridge-r2",
    "R² of the full set, beside the baseline",
    "R² is the share of the variance in a layer's similarities that is predicted, on all pairs of held-out words.",
    _over_layers("r2", "features in ('baseline', 'full')"),
    span("Mean R²", "r2", _NAMED_BY, statistic="mean"),
    _heatmap("r2", "R² by model and strategy"),
    each=_CENTRINGS,
    evidence=fit_evidence("r2"),
)
TOPIC.show(
    "ridge-gain",
    "What behaviour adds (ΔR²)",
    "R² less that of the baseline. Orange cells are losses.",
    _over_layers("delta_r2", "features not in ('lexical', 'baseline')"),
    span("Mean ΔR²", "delta_r2", _NAMED_BY, "+.3f", statistic="mean"),
    _heatmap("delta_r2", "ΔR² by model and strategy"),
    each=_CENTRINGS,
    evidence=fit_evidence("delta_r2"),
)
TOPIC.show(
    "ridge-by-layer",
    "R² by layer, centred and not",
    "Centring subtracts the training words' mean state.",
    f"""
    select model, strategy, features, centered, condition, layer, is_dominated,
        avg(r2) as r2, count(distinct seed) as n_seeds, {REASONS}, {_GROUNDS}
    from {marked("regression")} where study = $study and features in ('baseline', 'full')
    group by all
    order by all
    """,
    unmarked(_read_centring),
    Lines("r2", "R²", "features", "centered+condition", blocks="model", panels="strategy"),
    evidence=fit_evidence("r2"),
)


@TOPIC.finding(
    select("regression_gains", "*, paradigms[1] as paradigm", "features <> 'full'"),
    evidence=replace(fit_evidence("delta_r2"), answers=("model+paradigm+condition",)),
    rank=170,
)
def ridge(rows: Rows) -> Statements:
    for same in sorted(group(rows, "paradigm+condition").values(), key=lambda same: -mean(same, "delta_r2")):
        clear = where(same, is_clear=True)
        yield Statement(
            "In {whose}, {paradigm+condition} {helps} to predict the states of held-out words beyond the baseline"
            "{allowing}: ΔR² is {extent}, on top of R² = {baseline:.3f}.{but}",
            told(same, "delta_r2", form=".3f"),
            claims=clear,
            helps="helps" if clear else "does not clearly help",
            baseline=mean(clear or same, "baseline_r2"),
        )
