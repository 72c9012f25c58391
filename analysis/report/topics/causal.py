"""What happens to behaviour when a state is changed."""

from math import copysign
from operator import itemgetter

from semlake.analysis.report.readings import about, span, tests_passed
from semlake.analysis.report.rows import Rows, defined, highest, lowest, select, where
from semlake.analysis.report.topics import PERMUTED, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.trust import LEAST_TEST_WORDS, is_reliable
from semlake.analysis.report.wording import is_significant, percent
from semlake.analysis.steps.steering import Steering
from semlake.analysis.steps.swaps import Swaps

MOST_OF_IT = 0.5
TOPIC = Topic(
    "Changing a state",
    "A match between states and behaviour does not show that the model uses those states. An intervention does: it "
    "adds a vector to one layer's states while the model answers, and measures how the answers move.",
    steps=(Swaps, Steering),
    place=40,
)

_SWAP_AND_RSA = f"""
    with swapped as (
        select intervention, model, strategy, arm, layer, gained as value,
            gained_low as low, gained_high as high, reason
        from swap_effects where study = $study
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
    select intervention, model, strategy, 'rsa' as arm, layer, r as value, r_low as low, r_high as high, reason
    from rsa join best_match using (model, strategy, reference, condition)
    join (select distinct intervention, model, strategy from swapped) using (model, strategy)
    where study = $study
    order by all
    """
_STEERING = "select * exclude (study, is_complete) from steering_effects where study = $study"


def _read_swap(rows: Rows) -> str:
    if not (donor := where(rows, arm="donor")):
        return span("What is gained", "value", "arm+layer+model")([row for row in rows if row["arm"] != "rsa"])
    first = lowest(donor, "layer")
    last = highest(where(donor, model=first["model"], intervention=first["intervention"]), "layer")
    return say(
        "With the donor's state, a cue of {model} gains {value} of the donor's behaviour at layer {layer}, and "
        "{last_value} at layer {last_layer}.",
        first | {"last_value": last["value"], "last_layer": last["layer"]},
    )


TOPIC.show(
    "swap",
    "Swapping a word's state, beside the match with behaviour",
    "The cue gets another word's state at one layer, and the probabilities of the words after it are read again. At 1 "
    "the cue has gained that word's whole pattern, and at 0 none. Where RSA is high and the swap does nothing, the "
    "states at the cue's position mirror behaviour, but later layers no longer read them. Bands are 95% intervals.",
    _SWAP_AND_RSA,
    _read_swap,
    Lines("value", "gained, or r", "arm", band=("low", "high", "95% interval"), blocks="intervention", panels="model"),
)
TOPIC.show(
    "steering",
    "Steering, by strength",
    "A direction toward the class is added to the states at one layer. For words, the effect is how much more the "
    "log-probability of the class's held-out words rises than that of other words. For texts, it is the rise in the "
    "probability that the answer shows the class. "
    "The band holds 95% of the effects of directions fitted to permuted labels.",
    f"{_STEERING} and intervention = $intervention order by all",
    span("The effect", "effect", "layer+strength+model"),
    Lines("effect", "effect", "model", x="strength", band=PERMUTED, blocks="model", panels="layer"),
    each=select("steering_effects", "distinct intervention"),
)
TOPIC.show(
    "steering-side-effects",
    "Steering and its side effects",
    "The Kullback-Leibler (KL) divergence says how far all of the next token's probabilities moved, in nats. "
    "“Instructed” is the effect of simply asking for the class. "
    "A broken answer loops, ends at once or is no valid text.",
    f"{_STEERING} order by all",
    tests_passed("The effect beats permuted labels (p ≤ 0.05) in {n_passed} of {n_tested:tested setting}."),
    Table(
        "model | intervention | layer | strength | effect | p_value | kl: KL | instructed_effect: Instructed | "
        "broken_share: Broken",
        settings="model",
    ),
)
TOPIC.show(
    "changed-answers",
    "Some answers before and after",
    "Each intervention has four cues. A swap is shown at the deepest layer where it gains at least half, and steering "
    "where its effect is highest. The words are the three scored ones that stand out most for the cue, or a "
    "condition's three commonest responses.",
    """
    with chosen as (
        select model, intervention, layer, null::double as strength from swap_effects
        where study = $study and arm = 'donor'
        qualify row_number() over (partition by model, intervention order by if(gained >= 0.5, -layer, layer + 1)) = 1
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
    about(itemgetter(0), "For example, “{cue}” gives “{after}” under {intervention+model}."),
    Table("model | intervention | layer | strength | cue | toward | before | after", settings="model"),
)


@TOPIC.finding(_SWAP_AND_RSA, per="intervention+model", rank=50)
def swap(rows: Rows) -> Statements:
    """Tells the deepest layer where a swap gains most of the donor's behaviour, and the next one."""
    rows = defined(rows, "value")
    if not (donor := where(rows, arm="donor")):
        return
    strong = [row for row in donor if row["value"] >= MOST_OF_IT]
    deepest = highest(strong, "layer") if strong else highest(donor, "value")
    chance = "".join(percent(row["value"], 0) for row in where(rows, arm="random", layer=deepest["layer"]))
    fading = ""
    if later := [row for row in donor if row["layer"] > deepest["layer"]]:
        after = lowest(later, "layer")
        fading = say(" and {value:.0%} at layer {layer}", after)
        for match in where(rows, arm="rsa", layer=after["layer"]):
            fading += say(", where the states match behaviour at r = {value}", match)
    yield Statement(
        "When a word gets another word's state, {model} takes on {value:.0%} of that word's behaviour at layer {layer}"
        "{chance}{fading}.",
        deepest,
        chance=chance and f" (a random change: {chance})",
        fading=fading,
        summary=(
            "swapping a word's state at layer {layer}",
            "{value:.0%} gained",
            chance and f"{chance} for a random change",
        ),
    )


@TOPIC.finding(
    select("steering_effects", where="strength != 0 and effect is not null"), per="intervention+model", rank=90
)
def steering(rows: Rows) -> Statements:
    # A negative strength is meant to have a negative effect.
    best = max(list(filter(is_significant, rows)) or rows, key=lambda row: row["effect"] * copysign(1, row["strength"]))
    if best["n_words"] is not None and best["n_words"] < LEAST_TEST_WORDS:
        yield Statement(
            "Steering {model} toward “{toward}” supports no finding, since it scores fewer than {n} held-out words.",
            best,
            n=LEAST_TEST_WORDS,
        )
        return
    moves = "moves" if is_significant(best) else "does not clearly move"
    verdict = "was not tested" if best["p_value"] is None else f"{moves} its answers more than a chance direction does"
    moved = (
        "the chance that an answer shows it moves by {effect}, against {instructed_effect} for simply asking, and "
        "{broken_share:.0%} of the answers break"
        if best["n_words"] is None
        else "the log-probability of such words moves by {effect}"
    )
    band = "" if best["null_low"] is None else "{null_low} to {null_high} by chance"
    yield Statement(
        "Steering {model} toward “{toward}” {verdict}: at layer {layer} and strength {strength:g}, {how} ({p_value}).",
        best,
        verdict=verdict,
        how=say(moved, best),
        summary=("steering toward “{toward}” at layer {layer}", "effect {effect}", band),
    )
