"""The states against the matrices that a study file gives, beside their noise ceilings."""

from semlake.analysis.report.readings import peak
from semlake.analysis.report.rows import Rows, Source, group, highest, select, where
from semlake.analysis.report.several import whose
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Topic
from semlake.analysis.report.trust import marked, unmarked
from semlake.analysis.steps.matrix_rsa import MatrixRsa

TOPIC = Topic(
    "Match with the given matrices",
    "Does a model find the same words or texts alike as a given table of similarities does, such as a brain region's? "
    "If the table comes from several participants, their agreement with each other shows how high a match can be. "
    "That is the noise ceiling.",
    steps=(MatrixRsa,),
    place=35,
)


def _method(source: Source) -> str:
    return (
        "Each given matrix was correlated with the cosines of a layer's mean-centred states, over all pairs of the "
        "words or texts that both had, by Pearson's and by Spearman's correlation. The 95% intervals came from a "
        "jackknife over words or texts, and p-values allowed for the layers tried."
    ) + (
        " Where a matrix had participants, their own correlations were averaged, and the variance between them was "
        "added to the intervals. The lower noise ceiling was the mean correlation of a participant with the mean of "
        "the others, and the upper one that with the mean of all (Nili and others, 2014). For that, matrices were "
        "standardised, or for Spearman's correlation ranked, before they were averaged."
    ) * bool(source.rows(select("matrix_rsa", "distinct reference", "n_participants is not null")))


TOPIC.method(
    MatrixRsa,
    _method,
    'Nili, Wingfield, Walther, Su, Marslen-Wilson and Kriegeskorte (2014). "A toolbox for representational similarity '
    'analysis". PLoS Computational Biology.',
)


def _evidence(value: str, p_value: str = "") -> Evidence:
    what = "the match of {model+strategy} with {reference}"
    return Evidence(what, value, unit="item", layers=("model+strategy+layer",), p_value=p_value)


_METHOD = "if(method = 'pearson', 'Pearson', 'Spearman') as correlation"
_NAMED_BY = "reference+correlation+model+strategy"

TOPIC.show(
    "matrices-by-layer",
    "Match with each matrix",
    "Bands are 95% intervals over words or texts. These matrices have no participants, so their noise is unknown, and "
    "a low match may be due to it.",
    select(
        marked("matrix_rsa"),
        f"reference, strategy, {_METHOD}, model, layer, r, r_low, r_high, n_words, is_dominated, reason",
        "layer is not null and n_participants is null",
    ),
    unmarked(peak("The match", "r", _NAMED_BY)),
    Lines("r", "correlation", "model", "strategy", blocks="reference", panels="correlation"),
    evidence=_evidence("r").marked,
)
TOPIC.show(
    "matrices-and-ceilings",
    "Match with the participants, beside their noise ceiling",
    "A curve is the mean of the participants' own correlations with a layer, and its band a 95% interval over "
    "participants and over words or texts. A perfect model is expected between the two ceilings. The match with the "
    "participants' mean matrix, which other figures show, has less noise, and cannot be set against them.",
    select(
        marked("matrix_rsa"),
        f"reference, strategy, {_METHOD}, model, layer, participant_r, participant_r_low, participant_r_high, "
        "lower_ceiling, upper_ceiling, n_participants, n_words, is_dominated, reason",
        "layer is not null and n_participants is not null",
    ),
    unmarked(peak("The match", "participant_r", _NAMED_BY)),
    Lines("participant_r", "mean correlation", "model", blocks="reference+strategy", panels="correlation"),
    evidence=_evidence("participant_r").marked,
)


def _one_layer(order: str, condition: str = "true") -> str:
    """Selects one layer of each model and context, with Spearman's correlation."""
    return f"""
    select *, if(n_participants is null, r, participant_r) as rho,
        if(n_participants is null, r_low, participant_r_low) as rho_low,
        if(n_participants is null, r_high, participant_r_high) as rho_high
    from {marked("matrix_rsa")} where study = $study and layer is not null and method = 'spearman' and {condition}
    qualify row_number() over (partition by reference, model, strategy order by is_dominated, {order}, layer) = 1
    order by all"""


# A p-value allows for all the layers, so only one of them is a test.
@TOPIC.finding(_one_layer("is_clear desc, rho desc"), evidence=_evidence("rho", "p_value"), per="reference", rank=34)
def match(rows: Rows) -> Statements:
    for best in (highest(where(same, is_clear=True) or same, "rho") for same in group(rows, "model").values()):
        has_ceiling = best["lower_ceiling"] is not None and best["upper_ceiling"] is not None
        yield Statement(
            "The states of {model+strategy} "
            + ("match " if best["is_clear"] else "show no clear match with ")
            + "the {n_participants} participants of " * bool(best["n_participants"])
            + "{reference}"
            + ("" if best["is_clear"] else ", allowing for all the layers tried")
            + ": Spearman's rho reaches {rho}{rho_interval} in layer {layer}.",
            best,
            claims=[best] * best["is_clear"],
            summary=(
                "{reference} against the best layer",
                "rho = {rho}",
                "noise ceiling {lower_ceiling} to {upper_ceiling}" * has_ceiling,
            ),
        )


# Every layer is below the ceiling if the one that is least clearly so is.
@TOPIC.finding(
    _one_layer("shortfall_low", "n_participants is not null"), evidence=_evidence("shortfall"), per="reference", rank=36
)
def ceiling(rows: Rows) -> Statements:
    if (row := highest(rows, "lower_ceiling"))["lower_ceiling"] <= 0:
        yield Statement("The participants of {reference} show no agreement with each other to measure a model by.", row)
        return
    by_model = group(rows, "model").values()
    below = [each for same in by_model if all(each["is_clear"] for each in same) for each in same]
    if below:
        yield Statement(
            "Every layer of {whose} matches {reference} less well than its participants match each other: their noise "
            "ceiling is {lower_ceiling} to {upper_ceiling}.",
            below[0],
            claims=below,
            whose=whose(below, rows),
        )
    if rest := [each for each in rows if each not in below]:
        yield Statement(
            "Not every layer of {whose} is clearly below the noise ceiling of {reference}, which is {lower_ceiling} to "
            "{upper_ceiling}. That does not show that any reaches it.",
            rest[0],
            whose=whose(rest, rows),
        )
