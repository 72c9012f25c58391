"""Behaviour and states against people and other outside references."""

from semlake.analysis.report.charts import Dots, Lines
from semlake.analysis.report.exhibits import Exhibit, Section
from semlake.analysis.report.readings import peak, span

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
    select ratings, strategy, model, layer, rho, n_pairs, reason
    from rating_correlations where study = $study and layer is not null
    order by all
    """,
    peak("Rho", "rho", "in layer {layer} ({n_pairs:,} pairs)", "model", "strategy", "ratings"),
    Lines("layer", "rho", "layer", "Spearman's rho", ("model",), blocks=("ratings",), panels=("strategy",)),
)

BEHAVIOUR_RATED = Exhibit(
    "ratings-by-paradigm",
    "Behaviour against word-pair ratings",
    "Spearman's rho over the rated pairs that the vocabulary covers.",
    """
    select ratings, model, paradigm, condition, rho, n_pairs, reason
    from rating_correlations where study = $study and paradigm is not null
    order by all
    """,
    peak("Rho", "rho", "({n_pairs:,} pairs)", "paradigm", "condition", "model", "ratings"),
    Dots(("model",), "rho", "Spearman's rho", ("paradigm",), ("condition",), panels=("ratings",)),
)

OUTSIDE = Section(
    "outside",
    "People and other references",
    "How behaviour and states compare with what lies outside the model: other models' states, word vectors, "
    "and any human norms or ratings that were imported.",
    (BEHAVIOUR, LAYERS_RATED, BEHAVIOUR_RATED),
)
