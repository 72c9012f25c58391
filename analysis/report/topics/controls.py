"""What a referee would ask: whether something cheaper than the claimed explanation does as well."""

import math

from semlake.analysis.report.readings import interval_verdicts, n_above_zero, peak, span
from semlake.analysis.report.rows import Row, Rows, averaged, defined, group, highest, lowest, mean, select, where
from semlake.analysis.report.topics import Dots, Lines, Statement, Statements, Topic, say
from semlake.analysis.report.topics.alignment import CONTROLS, MEANS, controls_of, reliable_behaviour
from semlake.analysis.report.trust import is_reliable
from semlake.analysis.report.wording import cases, is_significant, name
from semlake.analysis.steps.choice_fits import ChoiceFits
from semlake.analysis.steps.controls import Controls, TwinRsa

LEAST_GAIN = 0.005
"""Anything less is shown as 0%."""
TOPIC = Topic(
    "What else could explain it",
    "Behaviour and states can agree for dull reasons: both may only sort words into categories, or both may react to "
    "how a word is spelled or split into tokens. These figures measure such explanations, and take them out.",
    steps=(Controls, ChoiceFits, TwinRsa),
    place=60,
)
CHOICES = select("choice_fits", where="gain is not null")

TOPIC.show(
    "controls-alone",
    "How well each cheap explanation matches the states",
    "Means over layers, with 95% intervals. A category says only whether two words are in the same one. Frequency "
    "and the number of tokens make words alike as far as their logarithms are near, "
    "and spelling goes by edit distance.",
    """
    select model, strategy, control, control_r, control_r_low, control_r_high, reason
    from rsa_controls where study = $study and layer is null
    qualify row_number() over (partition by model, strategy, control order by n_words desc, reference, condition) = 1
    order by all
    """,
    span("The match", "control_r", "control+model+strategy"),
    Dots("control_r", "mean RSA (r)", "control", "model", panels="strategy"),
)
TOPIC.show(
    "controls-partial",
    "What is left of the match",
    "The correlation of a layer with behaviour, or with a given matrix, once all the cheap explanations are taken out "
    "of both, with 95% intervals. A control that is measured crudely leaves some of its own effect behind, so this is "
    "an upper limit.",
    select(
        "rsa_controls",
        "model, strategy, reference, condition, layer, partial_r, partial_r_low, partial_r_high, reason",
        "layer is not null and control = 'all'",
    ),
    peak("What is left", "partial_r", "reference+condition+model+strategy"),
    Lines("partial_r", "partial r", "reference", "condition", blocks="model", panels="strategy"),
)
TOPIC.show(
    "choice-fits",
    "Predicting single choices",
    "A model of each choice knows the subject's favourite words, its favourite places, and its habit of picking the "
    "next word in the list. The gain is how much a layer's similarities raise the log-likelihood of held-out choices, "
    "in nats (natural-log units) a choice, with 95% intervals.",
    """
    select paradigm, condition, subject, strategy, model, layer, gain, gain_low, gain_high, first_gain, p_value, reason
    from choice_fits where study = $study
    order by all
    """,
    peak("The gain", "gain", "paradigm+condition+subject+model+strategy"),
    Lines("gain", "gain (nats)", "model", blocks="paradigm+condition+subject", panels="strategy"),
)
TOPIC.show(
    "twins",
    "Trained less untrained",
    "An untrained twin has the model's shape and tokenizer, and random weights. What it also shows was not learnt. "
    "For the GDV, lower is better. Bands are 95% intervals.",
    """
    select model, twin, strategy, is_masked, layer, concat_ws(' · ', reference, condition, label, probe) as score,
        trained, untrained, difference, difference_low, difference_high, reason
    from twin_differences where study = $study and layer is not null and measure = $measure
    order by all
    """,
    lambda rows: f"Layer by layer, {interval_verdicts(rows, 'difference')}.",
    Lines("difference", "difference", "score", "is_masked", blocks="twin", panels="strategy"),
    each=select("twin_differences", "distinct measure"),
)


@TOPIC.finding(MEANS, CONTROLS, rank=40)
def explanations(means: Rows, controls: Rows) -> Statements:
    if not (groups := reliable_behaviour(means)):
        return
    rows = controls_of(groups[0], controls)
    single = group([row for row in defined(rows, "control_r") if row["control"] != "all"], "control")
    if not single or not (together := defined(where(rows, control="all"), "partial_r")):
        return
    rival = highest([averaged(same, "control_r") for same in single.values()], "control_r")
    n_clear = n_above_zero(together, "partial_r")
    yield Statement(
        "The words' {control} alone matches the states at r = {control_r}, and once {controls} {are} taken out, "
        "{reference+condition} keeps r = {partial_r}, which is {verdict}.",
        rival | {"partial_r": mean(together, "partial_r")},
        controls=[name("control", control) for (control,) in single],
        are="are" if len(single) > 1 else "is",
        verdict=f"above 0{cases(n_clear, together)} but may be what these crude controls miss"
        if n_clear
        else "not clearly above 0",
    )


def follows(best: Row) -> bool:
    """A permutation test can pass a gain that is too small to see, or whose interval holds 0."""
    return is_significant(best) and best["gain"] >= LEAST_GAIN and (best["gain_low"] is None or best["gain_low"] > 0)


def evidence(best: Row) -> str:
    """The gain is a mean log-likelihood, so this tells the geometric mean over the choices."""
    change = math.expm1(best["gain"])
    slots = {"change": abs(change), "more": "less" if change < 0 else "more"}
    return say("layer {layer} makes the observed choices {change:.0%} {more} probable, {p_value}", best | slots)


@TOPIC.finding(CHOICES, select("reliability", where="is_too_noisy"), per="subject+paradigm+condition", rank=130)
def choices(rows: Rows, noisy: Rows) -> Statements:
    best = highest(rows, "gain")
    if follows(best) and where(noisy, model=best["subject"], paradigm=best["paradigm"], condition=best["condition"]):
        return  # The finding on noise has said so.
    yield Statement(
        "The states of {model+strategy} {help} to predict the single choices of {subject} in {paradigm+condition}, "
        "beyond its favourite words and places (at best, {evidence}).",
        best,
        help="help" if follows(best) else "do not clearly help",
        evidence=evidence(best),
    )


_TWINS = select(
    "twin_differences",
    "*, if(condition is null, reference, null) as matrix",
    where=f"layer is null and difference is not null and is_masked is not true and {is_reliable('reference')}",
)
_SCORES = {"rsa": "r with {reference+condition}", "gdv": "GDV for “{label}”", "f1": "F1 for “{label}”"}


@TOPIC.finding(_TWINS, per="measure+model+twin+label+matrix", rank=110)
def twins(rows: Rows) -> Statements:
    row, sign = (lowest(rows, "trained"), -1) if rows[0]["measure"] == "gdv" else (highest(rows, "trained"), 1)
    ends = [sign * (row[f"difference_{end}"] or 0) for end in ("low", "high")]
    yield Statement(
        "A copy of {model} with random weights {verdict}: its mean " + _SCORES[row["measure"]] + " is {untrained:.3f} "
        "against {trained:.3f}, a difference of {difference}{difference_interval}.",
        row,
        verdict="does worse" if min(ends) > 0 else "does better" if max(ends) < 0 else "is not clearly worse",
    )
