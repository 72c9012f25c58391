"""What happens to behaviour when a state is changed."""

from dataclasses import replace
from operator import itemgetter

from semlake.analysis.report.gate import LEAST_UNITS, judge
from semlake.analysis.report.readings import about, span, tests_passed
from semlake.analysis.report.rows import Rows, Source, group, highest, lowest, select, where
from semlake.analysis.report.topics import PERMUTED, Evidence, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.trust import is_reliable, marked
from semlake.analysis.steps.steering import Steering
from semlake.analysis.steps.swaps import Swaps

MOST_OF_IT, NEXT_TO_NOTHING = 0.5, 0.1
LEAST_STEERED = 4
"""Few prompts will do, since steering must also beat many chance directions on the same ones."""
TOPIC = Topic(
    "Changing a state",
    "Does the model use its hidden states as they suggest? A match between states and answers cannot show that. So "
    "we add a vector to one layer's states while the model answers, and measure how the answers move.",
    steps=(Swaps, Steering),
    place=40,
)
TOPIC.method(
    Swaps,
    "For the swap, a word's pattern was its unchanged log-probabilities of the scored words, less their mean over "
    "cues. The changed log-probabilities, less that same mean, were regressed on the cue's pattern, the donor's "
    "pattern and a constant, over all scored words but those two. The two coefficients were the shares kept and "
    "gained. They were averaged over cues, with 95% t intervals.",
)


def _steering_method(source: Source) -> str:
    rows = source.rows(_STEERING)
    of_texts = {row["n_words"] is None for row in rows}
    return " ".join(
        [
            "The effect of steering on words was the rise in the log-probability of the class's held-out words, less "
            "that of other held-out words, with a 95% jackknife interval over cues and words."
        ]
        * (False in of_texts)
        + [
            "The effect of steering on texts was the rise in the probability that a logistic regression on the "
            "answer's tokens gave the class, with a 95% t interval over texts. That classifier was trained on the "
            "unsteered answers to the contents that were not held out."
        ]
        * (True in of_texts)
        + [
            "The p-value compared the effect with those of the directions fitted to permuted labels, each at its best "
            "layer and strength."
        ]
        * any(row["p_value"] is not None for row in rows)
    )


TOPIC.method(Steering, _steering_method)

_SWAPPED = Evidence("the swap of {model+intervention}", "gained", n="n_cues", unit="cue", against=MOST_OF_IT)
_UNREAD = (
    replace(_SWAPPED, against=NEXT_TO_NOTHING, sign=-1),
    replace(_SWAPPED, value="kept", against=1 - NEXT_TO_NOTHING),
)
"""A swap that gains nothing may still wreck the cue's own pattern, and then the state is read."""
_SWAP_AND_RSA = f"""
    with swapped as (
        select intervention, model, strategy, position, arm, layer, gained as value,
            gained_low as low, gained_high as high, n_cues, false as is_dominated, reason
        from swap_effects where study = $study and arm in ('donor', 'random')
    ),
    best_match as (
        select model, strategy, reference, condition from rsa_means
        where study = $study and condition = 'default' and {is_reliable("reference")}
        qualify row_number() over (
            partition by model, strategy order by reference != 'scored_choice', r desc, reference
        ) = 1
    )
    from swapped
    union all by name
    select intervention, model, strategy, position, 'rsa' as arm, layer, r as value, r_low as low, r_high as high,
        rsa.n_words as n_cues, is_dominated, reason
    from {marked("rsa")} join best_match using (model, strategy, reference, condition)
    join (select distinct intervention, model, strategy, position from swapped) using (model, strategy)
    where study = $study and position = 'cue'
    order by all
    """
_STEERED = Evidence(
    "steering {model+intervention} toward “{toward}”",
    "effect",
    n="n_cues",
    unit="steered prompt",
    least=LEAST_STEERED,
    sign=0,
    p_value="p_value",
)
_STEERING = f"""
    select * exclude (study, is_complete),
        if(n_words < {LEAST_UNITS}, 'fewer than {LEAST_UNITS} held-out words were scored', null) as doubt
    from steering_effects where study = $study"""


def _read_swap(rows: Rows) -> str:
    if not (donor := where(rows, arm="donor")):
        return span("What is gained", "value", "arm+position+layer+model")([r for r in rows if r["arm"] != "rsa"])
    own = where(donor, model=donor[0]["model"], intervention=donor[0]["intervention"])
    places = []
    for curve in group((row for row in own if row["value"] >= MOST_OF_IT), "position").values():
        first, last = (pick(curve, "layer")["layer"] for pick in (lowest, highest))
        layers = f"between layers {first} and {last}" if curve[1:] else f"in layer {first}"
        places.append(say("{position} {layers}", curve[0] | {"layers": layers}))
    return say(
        "In {model+intervention}, the swaps that gain half or more are {places}."
        if places
        else "In {model+intervention}, no swap gains half of the donor's pattern.",
        own[0] | {"places": ", and ".join(places)},
        rows,
    )


def _read_steering(rows: Rows) -> str:
    steered = [row for row in rows if row["strength"]]
    part = "{effect} at strength {strength:g} in {layer+model}"
    ends = dict.fromkeys(say(part, pick(steered, "effect"), rows) for pick in (lowest, highest))
    return f"The effect {'runs from' if len(ends) > 1 else 'is'} {' to '.join(ends)}."


TOPIC.show(
    "swap",
    "Swapping a word's state for another's",
    "At one layer, a word's prompt gets the state that it would have with another word, the donor. At 1 the next "
    "word's probabilities then follow the donor's pattern wholly, and at 0 not at all. Once a swap at the word's own "
    "position does little, later layers hardly read that position, however well its states match the answers "
    "(RSA). Bands are 95% intervals.",
    _SWAP_AND_RSA,
    _read_swap,
    Lines(
        "value",
        "gained, or r",
        "arm",
        dash="position",
        band=("low", "high", "95% interval"),
        blocks="intervention",
        panels="model",
    ),
    evidence=replace(_SWAPPED, value="value"),
)
TOPIC.show(
    "swap-parts",
    "Swapping part of a state",
    "Only the part of the donor's difference that lies in a few directions is added. The fitted subspace was chosen to "
    "predict the very probabilities that are measured, so beating a random subspace says little. The first principal "
    "components, in which the states vary most, were chosen without them. Bands are 95% intervals.",
    """
    select intervention, model, strategy, position, arm, layer, gained, gained_low, gained_high, n_cues, reason
    from swap_effects where study = $study and arm != 'random'
    qualify bool_or(arm != 'donor') over (partition by intervention, model)
    order by all
    """,
    lambda rows: span("What a part gains", "gained", "arm+position+layer+model")(
        [row for row in rows if row["arm"] != "donor"]
    ),
    Lines("gained", "gained", "arm", blocks="model+intervention", panels="position"),
    evidence=_SWAPPED,
)
TOPIC.show(
    "steering",
    "Steering, by strength",
    "A direction toward the class is added to the states at one layer. For words, the effect is how much more the "
    "log-probability of the class's held-out words rises than that of other words. For texts, it is the rise in the "
    "probability that the answer shows the class. "
    "The band holds 95% of the effects of directions fitted to permuted labels. At strength 0 nothing is added.",
    f"""
    with steered as ({_STEERING} and intervention = $intervention and strength != 0)
    from steered
    union all by name
    select distinct model, intervention, toward, layer, 0 as strength, 0 as effect, 0 * null_low as null_low,
        0 * null_high as null_high, n_cues, doubt
    from steered where effect is not null
    order by all
    """,
    _read_steering,
    Lines("effect", "effect", "model", x="strength", band=PERMUTED, blocks="model", panels="layer"),
    each=select("steering_effects", "distinct intervention"),
    evidence=_STEERED,
)
TOPIC.show(
    "steering-side-effects",
    "Steering and its side effects",
    "The Kullback-Leibler (KL) divergence says how far all of the next token's probabilities moved, in nats. "
    "“Instructed” is the effect of simply asking for the class. "
    "A broken answer loops, ends at once or is no valid text.",
    f"{_STEERING} order by all",
    tests_passed("Against permuted labels, p is at most 0.05 in {n_passed} of {n_tested:tested setting}."),
    Table(
        "model | intervention | layer | strength | effect | p_value | kl: KL | instructed_effect: Instructed | "
        "broken_share: Broken",
        settings="model",
    ),
    evidence=_STEERED,
)
TOPIC.show(
    "changed-answers",
    "Some answers before and after",
    "Each intervention has up to four cues. A swap is shown at the deepest layer where it gains at least half, or else "
    "at the first, and steering where its effect is highest. The words are the three scored ones that stand out most "
    "for the cue, or a condition's three commonest responses.",
    """
    with chosen as (
        select model, intervention, layer, null::double as strength from swap_effects
        where study = $study and arm = 'donor'
        qualify row_number() over (
            partition by model, intervention order by position, if(gained >= 0.5, -layer, layer + 1)
        ) = 1
        union all
        select model, intervention, layer, strength from steering_effects where study = $study
        qualify row_number() over (partition by model, intervention order by effect desc, layer, strength) = 1
    ),
    commonest as (
        select model, paradigm, condition, cue,
            array_to_string(list(response order by n desc, response)[:3], ', ') as words
        from counts semi join (from paradigms where intervention is not null) using (study, model, paradigm)
        where study = $study and n > 0 group by all
    ),
    shown as (
        select a.model, a.intervention, a.layer, a.strength, cue, toward, before, after
        from changed_answers as a join chosen as c
            on (a.model, a.intervention, a.layer) = (c.model, c.intervention, c.layer)
            and a.strength is not distinct from c.strength
        where study = $study
        union all
        select model, concat_ws(', ', intervention, paradigm, changed.condition), intervention_layer,
            intervention_strength, cue, null, plain.words, changed.words
        from commonest as changed
        join (from paradigms where study = $study and intervention is not null) using (model, paradigm, condition)
        join (from commonest where condition = 'default') as plain using (model, paradigm, cue)
    )
    from shown qualify row_number() over (partition by model, intervention order by md5(cue)) <= 4
    order by all
    """,
    about(itemgetter(0), "For example, “{intervention}” makes {model} give “{after}” for “{cue}”."),
    Table("model | intervention | layer | strength | cue | toward | before | after", settings="model"),
)


@TOPIC.finding(
    """
    select swap_effects.* from swap_effects left join models using (study, model)
    where study = $study and arm = 'donor' and layer > 0 and layer is distinct from n_layers
    order by all
    """,
    select("swap_effects", "model, intervention, position, layer, gained", "arm = 'random'"),
    evidence=_SWAPPED,
    per="intervention+model",
    rank=50,
)
def swap(rows: Rows, random: Rows) -> Statements:
    """Tells where the word is read. At the first layer and the last, that is known in advance."""
    at_cue, at_last = (where(rows, position=position, is_clear=True) for position in ("cue", "last"))
    told = highest(at_cue, "layer") if at_cue else lowest(at_last, "layer") if at_last else highest(rows, "gained")
    controls = where(random, **{name: told[name] for name in ("model", "intervention", "position", "layer")})
    control = "".join(say("{gained:.0%} for a random change", row) for row in controls)
    yield Statement(
        "When a word gets another's state {position} in layer {layer}, {model+intervention} takes on {gained:.0%} of "
        "the other's behaviour{gained_interval:.0%}{against}."
        if told["is_clear"]
        else "Between its first layer and its last, no swap clearly gives {model+intervention} most of another word's "
        "behaviour{allowing}. The most is {gained:.0%}, {position} in layer {layer}.",
        told,
        claims=[told] * told["is_clear"],
        against=control and f", against {control}",
        summary=("swapping a state {position} in layer {layer}", "{gained:.0%} gained{gained_interval:.0%}", control),
    )
    if not at_cue or not (unread := _last_unread(where(rows, position="cue"))):
        return
    moved = [row for row in at_last if row["layer"] >= unread[0]["layer"]][:1]
    yield Statement(
        "By layer {layer}, {model+intervention} hardly reads the word's own position, where a swap transfers "
        "{gained:.0%}. "
        + (
            "The word has moved to the prompt's last token, where a swap in layer {moved_layer} transfers {moved:.0%}."
            if moved
            else "The word may have moved to later tokens."
        ),
        unread[0],
        claims=[*unread, *moved],
        **({"moved": moved[0]["gained"], "moved_layer": moved[0]["layer"]} if moved else {}),
    )


def _last_unread(rows: Rows) -> Rows:
    """Returns the deepest layers, in order, in all of which a swap clearly does next to nothing."""
    rows = sorted(rows, key=itemgetter("layer"))
    gains, keeps = (judge(evidence, rows) for evidence in _UNREAD)
    read = [place for place, both in enumerate(zip(gains, keeps, strict=True)) if not all(r["is_clear"] for r in both)]
    return gains[max(read, default=-1) + 1 :]


# The p-value already allows for all layers and strengths. A negative strength is meant to have a negative effect.
@TOPIC.finding(
    f"""{_STEERING} and strength != 0
    qualify row_number() over (
        partition by model, intervention order by effect * sign(strength) desc, layer, strength
    ) = 1
    order by all
    """,
    evidence=_STEERED,
    per="intervention+model",
    rank=90,
)
def steering(rows: Rows) -> Statements:
    [best] = rows
    if best["is_clear"]:
        verdict = "moves its answers more than a chance direction does"
    elif best["is_tested"]:
        verdict = "does not clearly move its answers more than a chance direction does"
    else:
        verdict = "was not tested against chance directions"
    moved = (
        "the probability of such an answer changes by {effect}, against {instructed_effect} for simply asking; "
        "{broken_share:.0%} of the answers break"
        if best["n_words"] is None
        else "such words' log-probability moves by {effect} nats against other words'"
    )
    band = "" if best["null_low"] is None else "{null_low} to {null_high} by chance"
    yield Statement(
        "On {n_cues:prompt}, steering {model} toward “{toward}” {verdict}{test}. "
        "At best, in layer {layer} with strength {strength:g}, {how}.",
        best,
        claims=rows if best["is_clear"] else (),
        verdict=verdict,
        test=say("{allowing} ({p_value})", best) * best["is_tested"],
        how=say(moved, best),
        summary=("steering toward “{toward}” in layer {layer}", "{effect}{unit}{effect_interval}", band),
        unit=" in probability" if best["n_words"] is None else " nats",
    )
