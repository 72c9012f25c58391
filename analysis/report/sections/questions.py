"""A study's own questions: ratings, triplets, continuous probes and surprisal."""

from semlake.analysis.report.charts import Dots, Lines
from semlake.analysis.report.exhibits import Exhibit, Section
from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.tables import Table
from semlake.analysis.report.wording import count

JUDGMENTS = Exhibit(
    "judgments",
    "Ratings",
    "Where ratings are read as probabilities, the valid mass is how likely the model was to answer with a point of the "
    "scale at all. If it is low, the prompt has not worked. The table judgments has every rating.",
    """
    select paradigm, condition, model, count(rating) as n_rated, count(*) as n_items, avg(rating) as mean,
        stddev(rating) as sd, avg(valid_mass) as valid_mass,
        arg_min(concat_ws(', ', cue, other), (rating, cue, other)) filter (rating is not null) as lowest,
        arg_max(concat_ws(', ', cue, other), (rating, cue, other)) filter (rating is not null) as highest
    from judgments where study = $study
    group by all
    order by all
    """,
    lambda rows: f"There are {count(sum(row['n_rated'] for row in rows), 'rating')}.",
    Table(
        {"paradigm": "Paradigm", "condition": "Condition", "model": "Model", "n_rated": "Rated", "mean": "Mean"}
        | {"sd": "SD", "valid_mass": "Valid mass", "lowest": "Lowest", "highest": "Highest"},
        settings=("condition",),
    ),
)

TRIPLETS = Exhibit(
    "triplet-agreement",
    "Odd one out, by layer",
    "How often the word outside a layer's closest pair is the one that was chosen, with 95% intervals.",
    """
    select paradigm, condition, subject, strategy, model, layer, accuracy, accuracy_low, accuracy_high, chance, reason
    from triplet_agreement where study = $study
    order by all
    """,
    peak("Agreement", "accuracy", "in layer {layer}", "model", "strategy", "subject", "paradigm", "condition"),
    Lines(
        "layer",
        "accuracy",
        "layer",
        "agreement",
        ("model",),
        blocks=("subject", "paradigm", "condition"),
        panels=("strategy",),
        band=("accuracy_low", "accuracy_high"),
    ),
)

PROPERTIES = Exhibit(
    "property-probes",
    "Predicting a number from each layer",
    "R² for words or texts that the probe was not fitted on. The baseline knows only their length, their number of "
    "tokens and their frequency.",
    """
    select label, strategy, is_masked, model, layer, r2, baseline_r2, p_value, reason
    from property_probes where study = $study
    order by all
    """,
    peak("R²", "r2", "in layer {layer}", "model", "strategy"),
    Lines("layer", "r2", "layer", "R²", ("model",), ("is_masked",), blocks=("strategy",), panels=("model",)),
)

PAIRS = Exhibit(
    "minimal-pairs",
    "Minimal pairs",
    "How often the acceptable text of a pair is the less surprising one, with 95% intervals. Chance is 0.5.",
    "select * exclude (study, is_complete) from minimal_pairs where study = $study order by all",
    span("Accuracy", "accuracy", "model", "measure"),
    Dots(("model",), "accuracy", "accuracy", ("measure",)),
)

QUESTIONS = Section(
    "questions",
    "Ratings, triplets and properties",
    "The study's own questions, and how far each layer accounts for the answers.",
    (JUDGMENTS, TRIPLETS, PROPERTIES, PAIRS),
)
