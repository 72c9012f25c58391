"""RSA between the hidden states and each reference."""

from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.repairs import REPAIRED, strictly
from semlake.analysis.report.rows import REASONS, Row, Rows, alike, group, highest, lowest, mean, select, where
from semlake.analysis.report.several import extent, told, whose
from semlake.analysis.report.topics import Dots, Evidence, Heatmap, Lines, Statement, Statements, Topic, say
from semlake.analysis.report.trust import LEFT_OUT_OF_MEANS, marked, may_be_averaged, undominated, unmarked
from semlake.analysis.report.wording import layer_set, listing, number
from semlake.analysis.steps.rsa import Rsa
from semlake.lake.schemas.raw import DEFAULT_CONDITION

WEAK_R = 0.2
"""Below this, a match that is clear of zero is called weak."""
MOST_TOLD = 3
TOPIC = Topic(
    "Match with the hidden states",
    "Do a model's answers reveal how it represents words? Inside the model, each layer holds a list of numbers for a "
    "word, its hidden state. We ask whether words that go together in the answers, or in another source, also have "
    "similar hidden states.",
    steps=(Rsa,),
    place=30,
)
_METHOD = (
    "For representational similarity analysis (RSA; Kriegeskorte and others, 2008), we took the cosines of a "
    "layer's mean-centred states, and correlated them with each reference's similarities by Pearson's r, over all "
    "pairs of words or texts. Responses entered as the cosines of their positive pointwise mutual information. "
    "Intervals are 95% jackknife intervals that left out one word or text at a time. Layers were told from the best "
    "one by intervals that held for all their differences at once."
)
_CONSENSUS = (
    " A model's consensus was the mean of these cosines over the undominated layers of other trained models in the "
    "study, but for any that were declared to be of its family."
)
TOPIC.method(
    Rsa,
    lambda source: _METHOD + _CONSENSUS * bool(source.rows(select("rsa", "distinct model", "reference = 'consensus'"))),
    'Kriegeskorte, Mur and Bandettini (2008). "Representational similarity analysis: connecting the branches of '
    'systems neuroscience". Frontiers in Systems Neuroscience.',
)

NAMED_BY = "reference+condition+model+strategy"
ANSWERS = ("model+reference+condition",)
MATCH = Evidence("the match of {model+strategy} with {reference+condition}", "r", answers=ANSWERS)
_OF_BEHAVIOUR = select("rsa_means", where="condition is not null")
_DIFFERENCES = select(
    "rsa_differences",
    "model, strategy, condition, difference, difference_low, difference_high, n_words, reason, "
    "'forced_choice' as first, 'free_association' as second",
    "layer is null",
)
_DIFFERENCE = Evidence(
    "the difference between the paradigms of {model+strategy+condition}",
    "difference",
    answers=("model+first+condition", "model+second+condition"),
    sign=0,
)


def _read_difference(rows: Rows) -> str:
    low, high = (say("{difference:+.2f}", pick(rows, "difference")) for pick in (lowest, highest))
    values = f"is {low}" if low == high else f"runs from {low} to {high}"
    return f"The r of forced choice less that of free association {values}."


TOPIC.show(
    "rsa-by-layer",
    "Match with the hidden states, layer by layer",
    "A line shows how well one source's similarities between words correlate with a layer's, from 0 for not at all to "
    "1. A panel is one context in which the words were shown. Bands are 95% intervals.",
    select(
        marked("rsa"),
        "model, strategy, reference, condition, layer, r, r_low, r_high, p_value, n_words, is_dominated, reason",
    ),
    unmarked(peak("The match", "r", NAMED_BY)),
    Lines("r", "correlation (r)", "reference", "condition", blocks="model", panels="strategy"),
    evidence=MATCH,
)
TOPIC.show(
    "rsa-by-depth",
    "RSA by depth, mean over models",
    "Depth is the layer over the model's number of blocks. Each model's curve is interpolated linearly and "
    f"weighs the same. The mean is drawn where every model with a defined curve has a value. {LEFT_OUT_OF_MEANS}",
    f"""
    with points as (
        select model, strategy, reference, condition, if(is_dominated, null, r) as r,
            if(is_dominated, 'a few dimensions dominate a layer there', reason) as reason,
            layer / coalesce(n_layers, max(layer) over (partition by model)) as depth
        from {marked("rsa")} left join models using (study, model)
        where study = $study and {may_be_averaged("r")}
    ),
    segments as (
        select *, lead(depth) over curve as next_depth, lead(r) over curve as next_r,
            count(r) over (partition by model, strategy, reference, condition) > 0 as has_curve
        from points
        window curve as (partition by model, strategy, reference, condition order by depth)
    ),
    interpolated as (
        select model, strategy, reference, condition, has_curve, reason, grid.depth,
            case when grid.depth = s.depth then r
                else r + (next_r - r) * (grid.depth - s.depth) / (next_depth - s.depth)
            end as r
        from segments as s
        join (select distinct depth from points) as grid
            on grid.depth = s.depth or (grid.depth > s.depth and grid.depth < next_depth)
    ),
    means as (
        select strategy, reference, condition, depth,
            if(count(r) = count_if(has_curve), avg(r), null) as r,
            count(*) filter (has_curve) as n_models, {REASONS}
        from interpolated
        group by strategy, reference, condition, depth
    )
    select * from means
    where (select count(distinct model) from points) > 1
    qualify n_models = max(n_models) over (partition by strategy, reference, condition)
    order by all
    """,
    peak("The mean match", "r", "reference+condition+strategy", "near depth {depth}"),
    Lines("r", "RSA (r)", "reference", "condition", x="depth", x_label="relative depth", panels="strategy"),
)
TOPIC.show(
    "rsa-means",
    "Mean RSA by model, strategy and reference",
    "Means over layers, with 95% intervals.",
    select("rsa_means", "model, strategy, reference, condition, r, r_low, r_high, best_layers, n_words, reason"),
    span("The mean match", "r", NAMED_BY),
    Dots("r", "mean RSA (r)", "model", "reference", "condition", panels="strategy"),
    evidence=MATCH,
)
TOPIC.show(
    "rsa-range",
    "Mean, best and worst layer",
    "The paradigms side by side, on one colour scale.",
    f"""
    with summary as (
        select reference, condition, model, strategy,
            avg(r) as mean, max(r) as maximum, min(r) as minimum, min(n_words) as n_words, {REASONS}
        from {undominated("rsa")}
        where study = $study and reference in ('forced_choice', 'free_association', 'scored_choice')
        group by all
    )
    select statistic, reference, condition, model, strategy, r, n_words, reason
    from summary unpivot include nulls (r for statistic in (mean, maximum, minimum))
    order by all
    """,
    span("The best layer's RSA", "r", NAMED_BY, statistic="maximum"),
    Heatmap(
        "r", "RSA (r) by model and strategy", "strategy", "model", blocks="statistic", panels="reference+condition"
    ),
    evidence=MATCH,
)
TOPIC.show(
    "rsa-difference",
    "Forced choice less free association",
    "Means over layers, on the words that both paradigms have, with 95% intervals. "
    "Right of zero, forced choice matches the states better.",
    _DIFFERENCES,
    _read_difference,
    Dots("difference", "difference in r", "model", "condition", panels="strategy"),
    evidence=_DIFFERENCE,
)


def ranked(rows: Rows) -> list[list[Row]]:
    """Returns the rows of each reference, from the highest mean r down."""
    return sorted(group(rows, "reference+condition").values(), key=lambda same: -mean(same, "r"))


def _summary(same: Rows, note: str = "", beside: str = "") -> Statement:
    value = extent(same, "r") if same[1:] else number(same[0]["r"])
    cells = ("{reference+condition} against the states", "r = {value}{note}", "{beside}")
    return Statement("", same[0], summary=cells, whose=whose(same), value=value, note=note, beside=beside)


def _left_after_controls(same: Rows, controls: Rows) -> str:
    """A mean stands beside the match only if it is of the same models and contexts."""
    parts = []
    for control, without in (("layer_0", "without input embeddings"), ("all", "after all controls")):
        own = [each for row in same for each in where(alike(controls, row, NAMED_BY), control=control)]
        parts += [f"{number(mean(own, 'partial_r'))} {without}"] if len(own) == len(same) else []
    return ", ".join(parts)


@TOPIC.finding(
    _OF_BEHAVIOUR,
    select("rsa_controls", where="layer is null and partial_r is not null"),
    REPAIRED,
    evidence=MATCH,
    rank=20,
)
def match(rows: Rows, controls: Rows, repaired: Rows) -> Statements:
    groups = sorted(ranked(rows), key=lambda same: not where(same, is_clear=True))
    for place, same in enumerate(groups[:MOST_TOLD]):
        clear = where(same, is_clear=True)
        yield Statement(
            (
                "In {whose}, the answers in {reference+condition} show no clear match with the hidden states"
                "{allowing}: averaged over layers, the correlation r is {extent}."
                if not clear
                else "In {whose}, {reference+condition} {weakly}matches the hidden states too, at r = {extent}."
                if place
                else "In {whose}, words that go together in the answers to {reference+condition} also have "
                "{slightly}similar hidden states. Averaged over layers, the correlation r is {explained}."
            )
            + "{but}{strictly}",
            told(same, "r"),
            claims=clear,
            is_aside=place > 0,
            explained=extent(clear or same, "r", is_explained=True),
            strictly=strictly(clear or same, "r", repaired, *ANSWERS).sentence,
            weakly="weakly " * (is_weak := mean(clear or same, "r") < WEAK_R),
            slightly="slightly more " * is_weak,
        )
    for same in groups:
        yield _summary(same, strictly(same, "r", repaired, *ANSWERS).note, _left_after_controls(same, controls))


@TOPIC.finding(_DIFFERENCES, evidence=_DIFFERENCE, per="condition", rank=120)
def difference(rows: Rows) -> Statements:
    under = "" if (condition := rows[0]["condition"]) == DEFAULT_CONDITION else f" under the condition “{condition}”"
    if not where(rows, is_clear=True):
        yield Statement(
            "In {whose}, forced choice and free association do not clearly differ in their match with the hidden "
            "states{under}{allowing}.",
            told(rows, "difference"),
            under=under,
        )
    for sign in (1, -1):
        leads = [row | _turned(row, sign) for row in rows]
        if ahead := [row for row in leads if row["is_clear"] and row["lead"] > 0]:
            winner, loser = ("forced choice", "free association")[::sign]
            yield Statement(
                "In {whose}, {winner} matches the hidden states better than {loser} does{under}: its r is higher by "
                "{extent}.{but}",
                told(leads, "lead", ahead) | {"winner": winner, "loser": loser, "under": under},
                claims=ahead,
            )


def _turned(row: Row, sign: int) -> Row:
    low, high = (row[f"difference_{end}"] and sign * row[f"difference_{end}"] for end in ("low", "high")[::sign])
    return {"lead": sign * row["difference"], "lead_low": low, "lead_high": high}


@TOPIC.finding(_OF_BEHAVIOUR, select(undominated("rsa"), where="r is not null"), evidence=MATCH, rank=150)
def best_layers(rows: Rows, by_layer: Rows) -> Statements:
    """The step has told `best_layers` from the others, by intervals that hold for all their differences at once."""
    best = highest(ranked(rows)[0], "r")
    curve, tied = alike(by_layer, best, NAMED_BY), best["best_layers"]
    if not best["is_clear"] or not tied or not curve[1:]:
        return
    stretch = [row for row in curve if min(tied) <= row["layer"] <= max(tied)]
    is_peak = len(stretch) <= len(curve) / 2
    yield Statement(
        "In {model+strategy}, the match with {reference+condition} peaks {place}, at r = {top}."
        if is_peak
        else "No layer of {model+strategy} stands out: its match with {reference+condition} is {level} from layer "
        "{first} to {last}.",
        best | {"first": min(tied), "last": max(tied), "top": highest(stretch, "r")["r"]},
        claims=[best] * is_peak,
        place=f"{'within' if tied[1:] else 'in'} {layer_set([row['layer'] for row in stretch])}",
        level=listing(list(dict.fromkeys(number(pick(stretch, "r")["r"]) for pick in (lowest, highest))), "to"),
    )


# A given matrix has a finding of its own. Its r here is with a mean, and would seem to beat the noise ceiling.
_OF_OTHERS = select(
    "rsa_means", where="condition is null and reference not in (select reference from matrix_rsa where study = $study)"
)


_WITH_STATES = (
    "select model from rsa_means where study = $study union select model from layer_spread where study = $study"
)
_SMALL_CONSENSUS = {
    2: " Here the consensus is only the other model.",
    3: " Here the consensus is at most the two other models.",
}


@TOPIC.finding(_OF_OTHERS, _WITH_STATES, evidence=MATCH, rank=125)
def other_references(rows: Rows, models: Rows) -> Statements:
    for same in ranked(rows)[:MOST_TOLD]:
        clear = where(same, is_clear=True)
        yield Statement(
            "The hidden states of {whose} match {the}{reference} at r = {extent}, averaged over layers.{few}{but}"
            if clear
            else "The hidden states of {whose} show no clear match with {the}{reference}{allowing}: "
            "r is {extent}.{few}",
            told(same, "r"),
            claims=clear,
            the="the " * (is_consensus := same[0]["reference"] == "consensus"),
            few=_SMALL_CONSENSUS.get(len(models), "") * is_consensus,
        )
        yield _summary(same)
