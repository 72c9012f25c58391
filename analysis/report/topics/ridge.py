"""The ridge regression on held-out words."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import REASONS, Rows, averaged, group, highest, where
from semlake.analysis.report.topics import Heatmap, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.trust import LEAST_TEST_WORDS, sound_fits
from semlake.analysis.report.wording import PARADIGMS, under
from semlake.analysis.steps.ridge import Ridge

TOPIC = Topic(
    "Predicting held-out words",
    "A ridge regression learns a layer's similarities on some words and is scored on the others. The "
    "question is whether behaviour adds anything to a baseline of word vectors and other models' states.",
    steps=(Ridge,),
    place=80,
)

_CENTRINGS = "select distinct centered from regression where study = $study order by centered desc"
_NAMED_BY = "features+condition+model+strategy"


def _over_layers(value: str, features: str) -> str:
    return f"""
    with per_layer as (
        select features, condition, model, strategy, layer,
            avg({value}) as {value}, count(distinct seed) as n_seeds, {REASONS}
        from regression where study = $study and centered = $centered and {features}
        group by all
    ),
    summary as (
        select features, condition, model, strategy, max(n_seeds) as n_seeds,
            avg({value}) as mean, max({value}) as maximum, min({value}) as minimum, {REASONS}
        from per_layer
        group by all
    )
    select statistic, features, condition, model, strategy, {value}, n_seeds, reason
    from summary unpivot include nulls ({value} for statistic in (mean, maximum, minimum))
    order by all
    """


def _heatmap(value: str, key: str) -> Heatmap:
    return Heatmap(value, key, "strategy", "model", digits=3, blocks="statistic", panels="features+condition")


def _read_sets(rows: Rows) -> str:
    if used := {predictor for row in where(rows, features="baseline") for predictor in row["predictors"] or ()}:
        return say("The baseline draws on {predictors}.", {"predictors": sorted(used)})
    return "This study has no predictor for the baseline."


def _read_centring(rows: Rows) -> str:
    bests = [highest(fits, "r2") for centered in (True, False) if (fits := where(rows, centered=centered))]
    peaks = [say("{r2} {centered} at layer {layer}, for {" + _NAMED_BY + "}", best, rows) for best in bests]
    return f"R² peaks at {'; and '.join(peaks)}."


TOPIC.show(
    "ridge-sets",
    "The feature sets",
    "A set uses the predictors that the study has. Centred fits: the mean over layers, then over models and "
    "strategies. Each seed is another split of the words.",
    f"""
    with per_model as (
        select features, condition, predictors, seed, model, strategy,
            avg(r2) as r2, avg(delta_r2) as delta_r2, {REASONS}
        from regression where study = $study and centered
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
)
TOPIC.show(
    "ridge-gain",
    "What behaviour adds (ΔR²)",
    "R² less that of the baseline. Orange cells are losses.",
    _over_layers("delta_r2", "features not in ('lexical', 'baseline')"),
    span("Mean ΔR²", "delta_r2", _NAMED_BY, "+.3f", statistic="mean"),
    _heatmap("delta_r2", "ΔR² by model and strategy"),
    each=_CENTRINGS,
)
TOPIC.show(
    "ridge-by-layer",
    "R² by layer, centred and not",
    "Centring subtracts the training words' mean state.",
    f"""
    select model, strategy, features, centered, condition, layer,
        avg(r2) as r2, count(distinct seed) as n_seeds, {REASONS}
    from regression where study = $study and features in ('baseline', 'full')
    group by all
    order by all
    """,
    _read_centring,
    Lines("r2", "R²", "features", "centered+condition", blocks="model", panels="strategy"),
)


@TOPIC.finding(sound_fits("full"), rank=170)
def ridge(rows: Rows) -> Statements:
    for same in group(rows, "condition").values():
        if not (sound := where(same, is_sound=True)):
            yield Statement(
                "The regression on held-out words supports no finding{under}, because it has fewer than {least} of "
                "them or rests on behaviour that is too noisy.",
                same[0] | {"under": under(same[0], rows), "least": LEAST_TEST_WORDS},
            )
        elif added := [paradigm for paradigm in PARADIGMS if any(paradigm in row["predictors"] for row in sound)]:
            n_seeds = highest(sound, "n_seeds")["n_seeds"]
            yield Statement(
                "On held-out words{under}, adding {predictors} to the baseline takes the explained share of a layer's "
                "similarities (R²) from {baseline:.3f} to {r2:.3f}{seeds}.",
                averaged(sound, "baseline", "r2") | {"under": under(same[0], rows), "predictors": added},
                seeds=f" (mean over {n_seeds} seeds)" if n_seeds > 1 else "",
            )
