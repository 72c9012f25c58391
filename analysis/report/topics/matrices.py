"""The states against the matrices that a study file gives, beside their noise ceilings."""

from semlake.analysis.report.readings import peak
from semlake.analysis.report.rows import Row, Rows, defined, highest, select
from semlake.analysis.report.topics import Lines, Statement, Statements, Topic
from semlake.analysis.steps.matrix_rsa import MatrixRsa

TOPIC = Topic(
    "Match with the given matrices",
    "A matrix says how alike each two words or texts are, for example in a brain region. If it comes from several "
    "participants, their agreement with each other shows how high a match can be. That is the noise ceiling.",
    steps=(MatrixRsa,),
    place=35,
)
TOPIC.method(
    MatrixRsa,
    "Each given matrix was correlated with the cosines of a layer's mean-centred states, over all pairs of the "
    "words or texts that both had, by Pearson's and by Spearman's correlation. Where a matrix had participants, their "
    "own correlations were averaged. The lower noise ceiling is then the mean correlation of a participant with the "
    "mean of the others, and the upper one that with the mean of all (Nili and others, 2014); matrices were "
    "standardised, or for Spearman's correlation ranked, before they were averaged. The 95% intervals come from a "
    "first-order jackknife over words or texts, to which the variance between any participants was added.",
)
_METHOD = "if(method = 'pearson', 'Pearson', 'Spearman') as correlation"
_NAMED_BY = "reference+correlation+model+strategy"

TOPIC.show(
    "matrices-by-layer",
    "Match with each matrix",
    "Bands are 95% intervals over words or texts. These matrices have no participants, so their noise is unknown, and "
    "a low match may be due to it.",
    select(
        "matrix_rsa",
        f"reference, strategy, {_METHOD}, model, layer, r, r_low, r_high, n_words, reason",
        "layer is not null and n_participants is null",
    ),
    peak("The match", "r", _NAMED_BY),
    Lines("r", "correlation", "model", "strategy", blocks="reference", panels="correlation"),
)
TOPIC.show(
    "matrices-and-ceilings",
    "Match with the participants, beside their noise ceiling",
    "A curve is the mean of the participants' own correlations with a layer, and its band a 95% interval over "
    "participants and over words or texts. A perfect model is expected between the two ceilings. The match with the "
    "participants' mean matrix, which other figures show, has less noise, and cannot be set against them.",
    select(
        "matrix_rsa",
        f"reference, strategy, {_METHOD}, model, layer, participant_r, participant_r_low, participant_r_high, "
        "lower_ceiling, upper_ceiling, n_participants, n_words, reason",
        "layer is not null and n_participants is not null",
    ),
    peak("The match", "participant_r", _NAMED_BY),
    Lines("participant_r", "mean correlation", "model", blocks="reference+strategy", panels="correlation"),
)

_RANKS = select(
    "matrix_rsa",
    """*, if(n_participants is null, r, participant_r) as rho,
        if(n_participants is null, r_low, participant_r_low) as rho_low,
        if(n_participants is null, r_high, participant_r_high) as rho_high""",
    "layer is not null and method = 'spearman'",
)


def _against_ceiling(best: Row, rows: Rows) -> str:
    if best["lower_ceiling"] is None:
        return ""
    ceiling = " The noise ceiling is {lower_ceiling} to {upper_ceiling}"
    if best["lower_ceiling"] <= 0:
        return ceiling + ", so the participants show no agreement with each other to measure a model by."
    if all(row["shortfall_low"] > 0 for row in defined(rows, "shortfall_low")):
        return ceiling + ", and every layer is clearly below it."
    if not best["is_clear"]:
        return ceiling + "."
    return ceiling + ", and not every layer is clearly below it, which does not show that any reaches it."


@TOPIC.finding(_RANKS, per="reference+model+strategy", rank=34)
def match(rows: Rows) -> Statements:
    if not defined(rows, "rho"):
        # If the layers' match with the mean is undefined too, the finding on other references has said why.
        if defined(rows, "r"):
            yield Statement("The match with the participants of {reference+model} is undefined: {reason}.", rows[0])
        return
    best = highest([row for row in rows if row["is_clear"]] or rows, "rho")
    whom = "the {n_participants} participants of {reference}" if best["n_participants"] else "{reference}"
    ceiling = "ceiling {lower_ceiling} to {upper_ceiling}" if best["lower_ceiling"] is not None else ""
    yield Statement(
        "The states of {model+strategy} "
        + (
            f"match {whom} in {{n_clear}} of {{n_layers:layer}}, allowing for the number of layers tried. Among these,"
            if best["is_clear"]
            else f"show no clear match with {whom}, allowing for the number of layers tried."
        )
        + " Spearman's rho"
        + ", taken with each participant and then averaged," * bool(best["n_participants"])
        + " is highest in layer {layer}, at {rho}{rho_interval}."
        + _against_ceiling(best, rows),
        best | {"n_clear": sum(bool(row["is_clear"]) for row in rows), "n_layers": len(rows)},
        summary=("{reference} against the best layer of {model+strategy}", "rho = {rho}", ceiling),
    )
