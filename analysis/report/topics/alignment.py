"""RSA between the hidden states and each reference."""

from semlake.analysis.report.readings import interval_verdicts, n_above_zero, peak, span
from semlake.analysis.report.repairs import REPAIRED, strictly
from semlake.analysis.report.rows import (
    REASONS,
    Row,
    Rows,
    averaged,
    defined,
    group,
    highest,
    lowest,
    mean,
    select,
    where,
)
from semlake.analysis.report.topics import Dots, Evidence, Heatmap, Lines, Statement, Statements, Topic, say
from semlake.analysis.report.trust import is_reliable
from semlake.analysis.report.wording import cases, layer_set, number, reasons
from semlake.analysis.steps.rsa import Rsa
from semlake.lake.schemas.raw import DEFAULT_CONDITION

WEAK_R = 0.2
"""Below this, a match that is clear of zero is called weak."""
TOPIC = Topic(
    "Match with the hidden states",
    "Are the words that are close in a layer also close in a reference? The references are the model's own "
    "behaviour, outside word vectors, norms or matrices, and the consensus of other model families' states.",
    steps=(Rsa,),
    place=30,
)
TOPIC.method(
    Rsa,
    "Representational similarity analysis (RSA) is Pearson's r, over all pairs of words or texts, between the "
    "cosines of a layer's mean-centred states and those of a reference. Responses enter as the cosines of their "
    "positive pointwise mutual information. Intervals are 95% jackknife intervals that leave out words or texts.",
)

MEANS = select("rsa_means", f"*, {is_reliable('reference')} as is_reliable")
CONTROLS = select("rsa_controls", where="layer is null")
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
_MATRICES = select("matrix_rsa", "distinct reference")
_NAMED_BY = "reference+condition+model+strategy"


def _read_difference(rows: Rows) -> str:
    low, high = (say("{difference:+.2f}", pick(rows, "difference")) for pick in (lowest, highest))
    extent = f"is {low}" if low == high else f"runs from {low} to {high}"
    return f"The r of forced choice less that of free association {extent}; {interval_verdicts(rows, 'difference')}."


TOPIC.show(
    "rsa-by-depth",
    "RSA by depth, mean over models",
    "Depth is the layer over the model's number of blocks. Each model's curve is interpolated linearly and "
    "weighs the same. The mean is drawn where every model with a defined curve has a value. Untrained twins, and "
    "answers that are too noisy to compare with anything, are left out.",
    f"""
    with points as (
        select model, strategy, reference, condition, r, reason,
            layer / coalesce(n_layers, max(layer) over (partition by model)) as depth
        from rsa left join models using (study, model)
        where study = $study and twin_of is null and ({is_reliable("reference")}) is not false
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
    "rsa-by-layer",
    "RSA by layer",
    "Bands are 95% delete-one-word jackknife intervals.",
    select("rsa", "model, strategy, reference, condition, layer, r, r_low, r_high, p_value, n_words, reason"),
    peak("The match", "r", _NAMED_BY),
    Lines("r", "RSA (r)", "reference", "condition", blocks="model", panels="strategy"),
)
TOPIC.show(
    "rsa-means",
    "Mean RSA by model, strategy and reference",
    "Means over layers, with 95% intervals.",
    select("rsa_means", "model, strategy, reference, condition, r, r_low, r_high, best_layers, n_words, reason"),
    span("The mean match", "r", _NAMED_BY),
    Dots("r", "mean RSA (r)", "model", "reference", "condition", panels="strategy"),
)
TOPIC.show(
    "rsa-range",
    "Mean, best and worst layer",
    "The paradigms side by side, on one colour scale.",
    f"""
    with summary as (
        select reference, condition, model, strategy,
            avg(r) as mean, max(r) as maximum, min(r) as minimum, {REASONS}
        from rsa
        where study = $study and reference in ('forced_choice', 'free_association', 'scored_choice')
        group by all
    )
    select statistic, reference, condition, model, strategy, r, reason
    from summary unpivot include nulls (r for statistic in (mean, maximum, minimum))
    order by all
    """,
    span("The best layer's RSA", "r", _NAMED_BY, statistic="maximum"),
    Heatmap(
        "r", "RSA (r) by model and strategy", "strategy", "model", blocks="statistic", panels="reference+condition"
    ),
)
TOPIC.show(
    "rsa-difference",
    "Forced choice less free association",
    "Means over layers, on the words that both paradigms have, with 95% intervals. "
    "Right of zero, forced choice matches the states better. Behaviour that is too noisy is left out.",
    _DIFFERENCES,
    _read_difference,
    Dots("difference", "difference in r", "model", "condition", panels="strategy"),
    evidence=_DIFFERENCE,
)


def _ranked(rows: Rows) -> list[list[Row]]:
    """Returns the rows of each reference, from the highest mean r down."""
    return sorted(group(defined(rows, "r"), "reference+condition").values(), key=lambda same: -mean(same, "r"))


def reliable_behaviour(rows: Rows) -> list[list[Row]]:
    return _ranked([row for row in rows if row["condition"] and row["is_reliable"]])


def controls_of(means: Rows, controls: Rows) -> list[Row]:
    by_mean = group(controls, _NAMED_BY)
    return [row for key in group(means, _NAMED_BY) for row in by_mean.get(key, ())]


def _scores(groups: list[list[Row]], rows: Rows) -> list[str]:
    return [say("{r} for {reference+condition}", averaged(same, "r"), rows) for same in groups]


@TOPIC.finding(MEANS, CONTROLS, REPAIRED, rank=20)
def match(rows: Rows, controls: Rows, repaired: Rows) -> Statements:
    if not defined(rows, "r"):
        yield Statement(
            "The match between {source} and the hidden states is undefined throughout: {reason}.",
            rows[0],
            source="behaviour" if defined(rows, "condition") else "the references",
            reason=reasons(rows),
        )
    if not (groups := reliable_behaviour(rows)):
        return
    best, n_clear = groups[0], n_above_zero(groups[0], "r")
    sentence = (
        "There are too few words to test whether behaviour matches the hidden states: their correlation r, averaged "
        "over layers, is {scores}."
        if not defined(best, "r_low")
        else "Behaviour shows no clear match with the hidden states: their correlation r, averaged over layers, is "
        "{scores}, and no 95% interval is above 0."
        if not n_clear
        else "Words that go together in the answers {degree}tend to lie close together in the hidden states too: their "
        "correlation r, averaged over layers, is {scores}, and the 95% interval of the {which} is above 0{cases}."
    )
    strict = [strictly(same, "r", repaired, "model+reference+condition") for same in groups]
    yield Statement(
        sentence + "{strictly}",
        averaged(best, "r"),
        strictly="".join(each.sentence for each in strict[:3]),
        scores=_scores(groups[:3], rows),
        degree="in some cases " if n_clear < len(best) else "weakly " if mean(best, "r") < WEAK_R else "",
        which="first" if groups[1:] else "match",
        cases=cases(n_clear, best),
    )
    for same, (_, note) in zip(groups, strict, strict=True):
        left = defined(where(controls_of(same, controls), control="all"), "partial_r")
        after = f"r = {number(mean(left, 'partial_r'))} after controls" if left else ""
        summary = ("{reference+condition} against the states", "r = {r}" + note, after)
        yield Statement("", averaged(same, "r"), summary=summary)


def _outside(rows: Rows, matrices: Rows) -> list[list[Row]]:
    """A given matrix has a finding of its own. Its r here is with a mean, and would seem to beat the noise ceiling."""
    given = {row["reference"] for row in matrices}
    return _ranked([row for row in where(rows, condition=None) if row["reference"] not in given])


@TOPIC.finding(MEANS, _MATRICES, rank=35)
def outside_references(rows: Rows, matrices: Rows) -> Statements:
    for same in _outside(rows, matrices)[:2]:
        yield Statement("", averaged(same, "r"), summary=("{reference} against the states", "r = {r}", ""))


@TOPIC.finding(_DIFFERENCES, evidence=_DIFFERENCE, per="condition", rank=120)
def difference(rows: Rows) -> Statements:
    row = averaged(rows, "difference")
    agreeing = [each for each in where(rows, is_clear=True) if each["difference"] * row["difference"] > 0]
    winner, loser = ("forced choice", "free association")[:: 1 if row["difference"] > 0 else -1]
    yield Statement(
        "In {whose}, {winner} matches the hidden states better than {loser} does{under}, by {lead} in r, and that is "
        "clear{cases}."
        if agreeing
        else "In {whose}, forced choice and free association do not clearly differ in their match{under}.",
        row | {"winner": winner, "loser": loser, "lead": abs(row["difference"])},
        claims=agreeing,
        under="" if row["condition"] == DEFAULT_CONDITION else f" under the condition “{row['condition']}”",
        cases=cases(len(agreeing), rows),
    )


@TOPIC.finding(MEANS, rank=150)
def best_layers(rows: Rows) -> Statements:
    if (groups := reliable_behaviour(rows)) and (best := highest(groups[0], "r"))["best_layers"]:
        yield Statement(
            "The match with {reference+condition+model+strategy} is highest in {layers}{tied}.",
            best,
            layers=layer_set(best["best_layers"]),
            tied=", which cannot be told apart" if best["best_layers"][1:] else "",
        )


@TOPIC.finding(MEANS, _MATRICES, rank=160)
def other_references(rows: Rows, matrices: Rows) -> Statements:
    if rest := reliable_behaviour(rows)[3:] + _outside(rows, matrices):
        yield Statement(
            "The hidden states' match with other sources, as a mean r, is {scores}.",
            averaged(rest[0], "r"),
            scores=_scores(rest, rows),
        )
    for same in group(rows, "reference+condition").values() if defined(rows, "r") else ():
        if undefined := where(same, r=None):
            yield Statement(
                "The match is undefined for {reference+condition} in {n} of {total:case}: {reason}.",
                same[0] | {"n": len(undefined), "total": len(same), "reason": reasons(undefined)},
            )
