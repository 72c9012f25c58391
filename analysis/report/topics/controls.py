"""What a referee would ask: whether something cheaper than the claimed explanation does as well."""

import math

from semlake.analysis.report.gate import LEAST_UNITS
from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.rows import Rows, Source, group, highest, lowest, mean, select, where
from semlake.analysis.report.several import extent, told
from semlake.analysis.report.topics import Dots, Evidence, Lines, Statement, Statements, Topic
from semlake.analysis.report.topics.alignment import ANSWERS, NAMED_BY, ranked
from semlake.analysis.report.trust import marked, unmarked
from semlake.analysis.steps.choice_fits import ChoiceFits
from semlake.analysis.steps.controls import Controls, TwinRsa

TOPIC = Topic(
    "What else could explain it",
    "Could a model's answers and its hidden states agree for a dull reason? Both may only sort words into categories, "
    "or react to how a word is spelled. Such simple explanations, the controls, are measured here and taken out.",
    steps=(Controls, ChoiceFits, TwinRsa),
    place=60,
)
_CONTROLS = {
    "category": "whether two words shared a category",
    "token_count": "the nearness of their logarithmic numbers of tokens",
    "frequency": "the nearness of their logarithmic frequencies",
    "spelling": "their normalised edit distance",
    "layer_0": "the centred cosine of their states at layer 0",
    "output_embedding": "the centred cosine of their output embeddings, the mean rows of the head for their tokens",
}


def _method(source: Source) -> str:
    used = source.rows(select("rsa_controls", "distinct control", "control_r is not null"))
    controls = "; ".join(text for control, text in _CONTROLS.items() if {"control": control} in used)
    if not controls:
        return ""
    return (
        "Each match with behaviour or with a given matrix was also taken as a partial correlation, given each control "
        f"alone and given all together, with jackknife intervals. The controls were: {controls}."
    )


TOPIC.method(Controls, _method)
TOPIC.method(
    ChoiceFits,
    "Single choices were modelled by a conditional logit, with a bias for each word, for each place in the list, and "
    "for the place after the last pick. A layer's gain was the rise in the held-out log-likelihood of a choice, in "
    "five folds, when its cosines were added. Its p-value came from permuting the words, against the best layer of "
    "each permutation.",
)
TOPIC.method(
    TwinRsa,
    "An untrained twin's scores were subtracted from its model's, layer by layer and as a mean over layers, with a "
    "paired jackknife interval.",
)

_ALONE = """
    select model, strategy, control, control_r, control_r_low, control_r_high, n_words, reason
    from rsa_controls where study = $study and layer is null{}
    qualify row_number() over (partition by model, strategy, control order by n_words desc, reference, condition) = 1
    order by all
    """
_CONTROL = Evidence("the control “{control}” for {model+strategy}", "control_r")
_LEFT = Evidence(
    "the controlled match of {model+strategy} with {reference+condition+control}", "partial_r", answers=ANSWERS
)
_GAIN = Evidence(
    "the prediction of the single choices of {subject} in {paradigm+condition} from {model+strategy}",
    "gain",
    layers=("model+strategy+layer",),
    p_value="p_value",
    smallest=0.005,
)
_FEW_CHOICES = f"if(n_choices < {LEAST_UNITS}, 'there are fewer than {LEAST_UNITS} choices', null) as doubt"
_TWIN = Evidence(
    "the comparison of {model+strategy} with its untrained copy for {source+condition+probe}",
    "difference",
    n="n_items",
    unit="item",
    answers=ANSWERS,
    sign=0,
)

TOPIC.show(
    "controls-alone",
    "How well each control matches the states",
    "Means over layers, with 95% intervals. A category says only whether two words are in the same one. Frequency "
    "and the number of tokens make words alike as far as their logarithms are near, and spelling goes by edit "
    "distance. The embeddings are the weights with which the model reads a word in, and scores it as an answer.",
    _ALONE.format(""),
    span("The match", "control_r", "control+model+strategy"),
    Dots("control_r", "mean RSA (r)", "control", "model", panels="strategy"),
    evidence=_CONTROL,
)
TOPIC.show(
    "controls-partial",
    "What is left of the match",
    "The correlation of a layer with behaviour, or with a given matrix, once all the controls are taken out of both, "
    "with 95% intervals. A crude control leaves some of its own effect behind.",
    select(
        marked("rsa_controls"),
        "model, strategy, reference, condition, layer, partial_r, partial_r_low, partial_r_high, n_words, "
        "is_dominated, reason",
        "layer is not null and control = 'all'",
    ),
    unmarked(peak("What is left", "partial_r", NAMED_BY)),
    Lines("partial_r", "partial r", "reference", "condition", blocks="model", panels="strategy"),
    evidence=_LEFT,
)
TOPIC.show(
    "choice-fits",
    "Predicting single choices",
    "A model of each choice knows the subject's favourite words, its favourite places, and its habit of picking the "
    "next word in the list. The gain is how much a layer's similarities raise the log-likelihood of held-out choices, "
    "in nats a choice, with 95% intervals.",
    select(
        marked("choice_fits"),
        "paradigm, condition, subject, strategy, model, layer, gain, gain_low, gain_high, first_gain, p_value, "
        f"n_words, is_dominated, reason, {_FEW_CHOICES}",
    ),
    unmarked(peak("The gain", "gain", "paradigm+condition+subject+model+strategy")),
    Lines("gain", "gain (nats)", "model", blocks="paradigm+condition+subject", panels="strategy"),
    evidence=_GAIN.marked,
)
TOPIC.show(
    "twins",
    "Trained less untrained",
    "An untrained twin has the model's shape and tokenizer, and random weights. What it also shows may need no "
    "learning. For the GDV, lower is better. Bands are 95% intervals.",
    """
    select model, twin, strategy, is_masked, layer, concat_ws(' · ', reference, condition, label, probe) as score,
        trained, untrained, difference, difference_low, difference_high, n_items, reference, condition, reason,
        coalesce(reference, label) as source
    from twin_differences where study = $study and layer is not null and measure = $measure
    order by all
    """,
    span("Over the layers, the difference", "difference", "model+strategy+layer"),
    Lines("difference", "difference", "score", "is_masked", blocks="twin", panels="strategy"),
    each=select("twin_differences", "distinct measure"),
    evidence=_TWIN,
)


def _partials(condition: str) -> str:
    return f"""
    select own.*, r from rsa_controls as own join rsa_means using (study, model, strategy, reference, condition)
    where study = $study and layer is null and {condition}
    order by all"""


@TOPIC.finding(
    _partials("reference = 'scored_choice' and control in ('layer_0', 'output_embedding')"),
    evidence=_LEFT,
    rank=21,
)
def embeddings(rows: Rows) -> Statements:
    """Scored choice is read from the same weights as the states, and some models share these two sets of them."""
    same = ranked(rows)[0]
    inputs, outputs = where(same, control="layer_0"), where(same, control="output_embedding")
    is_alike = group(inputs, NAMED_BY).keys() == group(outputs, NAMED_BY).keys()
    if is_alike and all(row["is_clear"] for row in same):
        yield Statement(
            "In {whose}, {reference+condition} still matches the states with the input embeddings taken out, at "
            "r = {extent}, or the output embeddings, at {other}.",
            told(inputs, "partial_r"),
            claims=same,
            other=extent(outputs, "partial_r"),
        )
        return
    for own in filter(None, (inputs, outputs)):
        clear = where(own, is_clear=True)
        yield Statement(
            (
                "In {whose}, {reference+condition} still matches the states with the {control}s taken out, at "
                "r = {extent}."
                if clear
                else "In {whose}, {reference+condition} shows no clear match with the states once the {control}s are "
                "taken out{allowing}: r is {extent}."
            )
            + "{but}"
            + " The output embeddings were not tried." * (not outputs),
            told(own, "partial_r"),
            claims=clear,
        )


@TOPIC.finding(_partials("control = 'all'"), evidence=_LEFT, rank=40)
def explanations(rows: Rows) -> Statements:
    clear = where(same := ranked(rows)[0], is_clear=True)
    yield Statement(
        "In {whose}, {reference+condition} keeps r = {extent} once all controls are taken out together. Each is "
        "crude, so some of that may still have a simple cause.{but}"
        if clear
        else "In {whose}, {reference+condition} keeps no clear match with the states once all controls are taken out "
        "together{allowing}: r is {extent}.",
        told(same, "partial_r"),
        claims=clear,
    )


@TOPIC.finding(_ALONE.format(" and control <> 'all'"), evidence=_CONTROL, rank=105)
def strongest_control(rows: Rows) -> Statements:
    same = max(group(rows, "control").values(), key=lambda same: mean(same, "control_r"))
    if clear := where(same, is_clear=True):
        yield Statement(
            "In {whose}, one control alone, the {control}, matches the hidden states at r = {extent}.{but}",
            told(same, "control_r"),
            claims=clear,
        )


# A p-value allows for all the layers, so only the best one is a test.
_BEST_FITS = f"""
    select *, {_FEW_CHOICES} from {marked("choice_fits")} where study = $study
    qualify row_number() over (
        partition by model, strategy, subject, paradigm, condition order by is_dominated, gain desc, layer
    ) = 1
    order by all"""


@TOPIC.finding(_BEST_FITS, evidence=_GAIN, per="subject+paradigm+condition", rank=130)
def choices(rows: Rows) -> Statements:
    """The gain is a mean log-likelihood, so the change is a geometric mean over the choices."""
    best = highest(where(rows, is_clear=True) or rows, "gain")
    change = math.expm1(best["gain"])
    yield Statement(
        "The states of {model+strategy} {help} to predict {chooser} single choices in {paradigm+condition}, beyond "
        "favourite words and places{allowing}. Layer {layer} makes the observed choices {change:.0%} {more} probable "
        "({p_value}).",
        best | {"change": abs(change), "more": "less" if change < 0 else "more"},
        claims=[best] * best["is_clear"],
        help="help" if best["is_clear"] else "do not clearly help",
        chooser="that model's" if best["subject"] == best["model"] else f"{best['subject']}'s",
    )


_TWINS = select(
    "twin_differences",
    "*, if(condition is null, reference, null) as matrix, coalesce(reference, label) as source",
    where="layer is null and is_masked is not true",
)
_SCORES = {"rsa": "r with {reference+condition}", "gdv": "GDV for “{label}”", "f1": "F1 for “{label}”"}


@TOPIC.finding(_TWINS, evidence=_TWIN, per="measure+model+twin+label+matrix", rank=110)
def twins(rows: Rows) -> Statements:
    row, sign = (lowest(rows, "trained"), -1) if rows[0]["measure"] == "gdv" else (highest(rows, "trained"), 1)
    is_behind = row["is_clear"] and sign * row["difference"] > 0
    yield Statement(
        "An untrained copy of {model+strategy} {verdict}{allowing}: its mean "
        + _SCORES[row["measure"]]
        + " is {untrained:.3f}, against {trained:.3f}."
        + " So this result may need no learning." * (not is_behind),
        row,
        claims=[row] * row["is_clear"],
        verdict="does worse" if is_behind else "does better" if row["is_clear"] else "is not clearly worse",
    )
