"""Which words of a prompt, at which layers, carry the difference between two conditions."""

from semlake.analysis.report.rows import Rows, defined, group, highest, lowest, select, where
from semlake.analysis.report.topics import Evidence, Heatmap, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import layer_set, listing, percent
from semlake.analysis.steps.patches import Patches

MOST_REGIONS_TOLD = 2
TOPIC = Topic(
    "Patching",
    "Where in the model does the difference between two texts lie? At one layer, some words of a text get the hidden "
    "states that they have in its partner, a text that differs in one factor. If the model then treats the text like "
    "its partner, those states carry the difference.",
    steps=(Patches,),
    place=42,
)
TOPIC.method(
    Patches,
    "The share that a patch recovered was the mean change of the measure over the mean difference between the two "
    "items, with pairs averaged within groups first. It had a 95% interval over groups (Fieller, 1954), and was left "
    "undefined where a t-test could not tell that difference from zero. Whether a patch recovered more than half, and "
    "whether it moved the measure toward the partner's and further than the control did, was decided by 95% intervals "
    "that held for all layers and regions of one direction at once.",
    'Fieller (1954). "Some Problems in Interval Estimation". Journal of the Royal Statistical Society B, 16(2).',
)

_RECOVERED = Evidence("patching “{region}” in {model+intervention}", "recovered", n="n_groups", unit="group")
_EFFECTS = "from patch_effects where study = $study"


def _read_map(rows: Rows) -> str:
    if not (donor := where(rows, arm="donor")):
        return "Only the control could be measured."
    low, high = (pick(donor, "recovered")["recovered"] for pick in (lowest, highest))
    return say("The partner's states recover from {low} to {high} of the difference.", {"low": low, "high": high})


TOPIC.show(
    "patching",
    "Patching, by layer and region",
    "At 1 the measure is what it is after the partner's context, and at 0 it is unchanged. In the control, the states "
    "come from another group's item of the receiver's own level, which shows what any other item's states do. “last” "
    "is the token just before what is measured. Some cells are known in advance. A region before the first difference "
    "gives 0. If only one region differs, and has as many tokens in both items, it gives 1 at layer 0. At the last "
    "layer, “last” gives the part of the difference that lies in the first measured token.",
    f"""
    select model, intervention, 'into ' || direction as receiver, arm, region, region_order, layer as at_layer,
        recovered, recovered_low, recovered_high, beats_other, n_groups, reason
    {_EFFECTS} and intervention = $intervention and model = $model
    order by receiver, arm, region_order, layer
    """,
    _read_map,
    Heatmap(
        "recovered",
        "Cells are the share of the difference recovered. Rows are regions, and columns are layers.",
        x="at_layer",
        y="region",
        y_order="region_order",
        darkest=1,
        blocks="receiver",
        panels="arm",
    ),
    each=select("patch_effects", "distinct intervention, model"),
    evidence=_RECOVERED,
)
TOPIC.show(
    "patched-regions",
    "The pairs behind each region",
    "The difference is the measure after the partner's context less that after the receiver's own, in the mean over "
    "groups. It is in log-odds for an option, and in nats for surprisal. Where a "
    "region has different numbers of tokens in the two items, only its last token is patched, which may miss part of "
    "what the region carries. A pair is left out of a region that is empty in either item, or whose state would move "
    "to or from the prompt's first token.",
    f"""
    select model, intervention, direction, region, difference, difference_low, difference_high,
        n_groups, n_pairs, n_last_only, n_left_out
    {_EFFECTS} and arm = 'donor'
    qualify layer = min(layer) over (partition by model, intervention)
    order by model, intervention, direction, region_order
    """,
    lambda rows: say(
        "Only the last token was patched for some pairs in {n_partial} of {n:row}.",
        {"n_partial": sum(row["n_last_only"] > 0 for row in rows), "n": len(rows)},
    ),
    Table(
        "model | intervention | direction: Receiver | region | difference | n_groups: Groups | n_pairs: Pairs | "
        "n_last_only: Last token only | n_left_out: Left out",
        settings="model",
    ),
)


@TOPIC.finding(
    f"""
    select * exclude (measure), case
        when starts_with(measure, 'surprisal.') then 'the surprisal of “' || substr(measure, 11) || '”'
        else '“' || measure || '”' end as measured
    from (select * {_EFFECTS} and arm = 'donor')
    left join (
        select model, intervention, direction, region, layer, recovered as control
        {_EFFECTS} and arm = 'other'
    ) using (model, intervention, direction, region, layer)
    left join (select model, n_layers from models where study = $study) using (model)
    where layer > 0 and layer is distinct from n_layers
    order by intervention, model, direction, region_order, layer
    """,
    evidence=_RECOVERED,
    per="intervention+model",
    rank=55,
)
def patching(rows: Rows) -> Statements:
    """At the first layer and the last, the answer is known in advance. A claim must beat the control."""
    carrying = where(rows, is_clear=True, beats_other=True)
    for (direction,), own in group(rows, "direction").items():
        ahead = where(carrying, direction=direction)
        level = [row for row in where(own, is_clear=True, is_most=True) if not row["beats_other"]]
        if ahead := where(ahead, is_most=True) or ahead:
            yield _recovering(ahead, "clearly more than the control", ahead)
        if level:
            yield _recovering(level, "but not clearly more than the control", ())
        if not ahead and not level:
            yield Statement(
                "For “{direction}” items in {model+intervention}, no patch between the first layer and the last "
                "clearly beats its control. The most recovered is {recovered:.0%}, at “{region}” in layer {layer}.",
                highest(own, "recovered"),
            )
    if any(row["recovered_low"] > 1 for row in carrying):
        yield Statement(
            "Some patches move {model+intervention} past the partner's value, as they can if another region works "
            "against them.",
            rows[0],
        )
    for cells in group((row for row in rows if row["n_last_only"]), "region").values():
        yield Statement(
            "In {model+intervention}, only the last token of “{region}” was patched in {n_last_only} of "
            "{n_pairs:pair}, which may miss part of what it carries.",
            cells[0],
        )


def _recovering(cells: Rows, verdict: str, claims: Rows) -> Statement:
    regions = sorted(group(cells, "region").values(), key=lambda own: -sum(row["recovered"] for row in own))
    told = sorted(regions[:MOST_REGIONS_TOLD], key=lambda own: own[0]["region_order"])
    n_more = len(regions) - len(told)
    return Statement(
        "For “{direction}” items in {model+intervention}, patching {places} recovers {shares} of the difference in "
        "{measured}, {verdict} ({controls}).",
        cells[0],
        claims=claims,
        places=listing([*map(_place, told), *[say("{n:further region}", {"n": n_more})] * bool(n_more)]),
        shares=_shares(cells, "recovered"),
        verdict=verdict,
        controls=_shares(cells, "control"),
    )


def _shares(cells: Rows, column: str) -> str:
    if not defined(cells, column):
        return percent(None)
    low, high = (percent(pick(cells, column)[column], 0) for pick in (lowest, highest))
    return low if low == high else f"{low} to {high}"


def _place(cells: Rows) -> str:
    return say("“{region}” in {layers}", cells[0] | {"layers": layer_set([row["layer"] for row in cells])})
