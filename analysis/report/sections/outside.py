"""Behaviour and states against people and other outside references."""

from semlake.analysis.report.charts import Dots, Lines
from semlake.analysis.report.exhibits import Exhibit, Section
from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.tables import Table
from semlake.analysis.report.wording import count, is_significant

BEHAVIOUR = Exhibit(
    "behavior-rsa",
    "Behaviour against each reference",
    "With 95% intervals. Imported human norms appear under their own name. This needs no hidden states, "
    "so it includes the models that have behaviour only.",
    """
    select reference, strategy, model, model in (select model from rsa where study = $study) as has_states,
        paradigm, condition, r, r_low, r_high, n_words, reason
    from behavior_rsa where study = $study
    order by all
    """,
    span("The match", "r", "paradigm", "condition", "model", "reference", "strategy"),
    Dots(
        ("model", "has_states"),
        "r",
        "RSA (r)",
        ("paradigm",),
        ("condition",),
        panels=("reference", "strategy"),
    ),
)

LAYERS_RATED = Exhibit(
    "ratings-by-layer",
    "Hidden states against word-pair ratings",
    "Spearman's rho over the rated pairs that the vocabulary covers.",
    """
    select ratings, condition, strategy, model, layer, rho, rho_low, rho_high, n_pairs, reason
    from rating_correlations where study = $study and layer is not null
    order by all
    """,
    peak("Rho", "rho", "in layer {layer} ({n_pairs:,} pairs)", "model", "strategy", "ratings"),
    Lines(
        "layer",
        "rho",
        "layer",
        "Spearman's rho",
        ("model",),
        blocks=("ratings", "condition"),
        panels=("strategy",),
        band=("rho_low", "rho_high"),
    ),
)

BEHAVIOUR_RATED = Exhibit(
    "ratings-by-paradigm",
    "Behaviour against ratings",
    "Spearman's rho, with 95% intervals, over the rated pairs or words that the vocabulary covers.",
    """
    select ratings, model, paradigm, condition, rho, rho_low, rho_high, n_pairs, reason
    from rating_correlations where study = $study and layer is null
    order by all
    """,
    peak("Rho", "rho", "({n_pairs:,} rated)", "paradigm", "condition", "model", "ratings"),
    Dots(("model",), "rho", "Spearman's rho", ("paradigm",), ("condition",), panels=("ratings",)),
)

COMPARED = Exhibit(
    "behavior-comparisons",
    "Behaviour against behaviour",
    "Models, people and conditions in one paradigm. The ceiling is the highest r that their noise allows. A small "
    "p-value says that they give different responses, however alike their geometry is.",
    "select * exclude (study, is_complete) from behavior_comparisons where study = $study order by all",
    lambda rows: f"{sum(map(is_significant, rows))} of {count(len(rows), 'pair')} differ by more than chance.",
    Table(
        {"paradigm": "Paradigm", "model": "One", "condition": "Its condition", "other_model": "The other"}
        | {"other_condition": "Its condition", "r": "r", "ceiling": "Ceiling", "p_value": "p"},
        settings=("condition", "other_condition"),
    ),
)

OUTSIDE = Section(
    "outside",
    "People and other references",
    "How behaviour and states compare with what lies outside the model: other models' states, word vectors, "
    "and any human norms or ratings that were imported.",
    (BEHAVIOUR, COMPARED, LAYERS_RATED, BEHAVIOUR_RATED),
)
