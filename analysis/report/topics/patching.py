"""Which words of a prompt, at which layers, carry the difference between two conditions."""

from semlake.analysis.report.rows import Row, Rows, defined, group, highest, lowest, select, where
from semlake.analysis.report.several import spread
from semlake.analysis.report.topics import Evidence, Heatmap, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import layer_set, listing
from semlake.analysis.steps.patches import Patches

MOST_REGIONS_TOLD = 2
_BEATS = ", clearly more than an unrelated text's states do"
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

_RECOVERED = Evidence("patching “{region}” in {model+intervention+direction}", "recovered", n="n_groups", unit="group")
_EFFECTS = "from patch_effects where study = $study"


def _read_map(rows: Rows) -> str:
    if not (donor := where(rows, arm="donor")):
        return "Only the control could be measured."
    low, high = (pick(donor, "recovered")["recovered"] for pick in (lowest, highest))
    return say("The partner's states recover from {low} to {high} of the difference.", {"low": low, "high": high})


def _read_regions(rows: Rows) -> str:
    if partial := dict.fromkeys(f"“{row['region']}”" for row in rows if row["n_last_only"]):
        return f"For some pairs, only the last token of {listing(list(partial))} was patched."
    return "Wherever a region was patched, all of its tokens were."


TOPIC.show(
    "patching",
    "Patching, by layer and region",
    "At 1 the measure is what it is after the partner's context, and at 0 it is unchanged. In the control, the states "
    "come from another group's item of the receiver's own level, which shows what any other item's states do. “last” "
    "is the token just before what is measured. Some cells are known in advance. A region before the first difference "
    "gives 0. If only one region differs, and has as many tokens in both items, it gives 1 at layer 0. At the last "
    "layer, “last” gives the part of the difference that lies in the first measured token.",
    f"""
    select model, intervention, 'into ' || direction as receiver, direction, arm, region, region_order,
        layer as at_layer, recovered, recovered_low, recovered_high, beats_other, n_groups, reason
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
    _read_regions,
    Table(
        "model | intervention | direction: Receiver | region | difference | n_groups: Groups | n_pairs: Pairs | "
        "n_last_only: Last token only | n_left_out: Left out",
        settings="model",
    ),
)


@TOPIC.finding(
    f"""
    select * exclude (measure), case
        when starts_with(measure, 'surprisal.') then 'the surprisal of the region “' || substr(measure, 11) || '”'
        when contains(measure, '.') then 'the log-odds of “' || substr(measure, strpos(measure, '.') + 1) || '”'
        else '“' || measure || '”' end as measured
    from (select * {_EFFECTS} and arm = 'donor')
    left join (
        select model, intervention, direction, region, layer, recovered as control,
            recovered_low as control_low, recovered_high as control_high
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
    """At the first layer and the last, the answer is known in advance. Most of the difference comes first."""
    carrying, most = (where(rows, is_clear=True, **{flag: True}) for flag in ("beats_other", "is_most"))
    most = [row for cell in group(most, "region+layer").values() if cell[1:] for row in cell] or most
    if most := _leading(most):
        doubted = [row for row in most if not row["beats_other"]]
        yield _recovering(most, f". {_doubt(doubted, most)}" if doubted else _BEATS)
    if further := _leading([row for row in carrying if not where(most, region=row["region"])]):
        yield _recovering(further, _BEATS, is_aside=bool(most))
    if not most and not further:
        yield Statement(
            "Between the first layer of {model+intervention} and its last, patching nowhere clearly does more than an "
            "unrelated text's states do. The most recovered is {recovered:.0%}, at {place}.",
            best := highest(rows, "recovered"),
            place=_place([best]),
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
            is_aside=True,
        )


def _leading(cells: Rows) -> list[Row]:
    """Keeps the regions that recover most, in the text's order, and one direction unless both have the same cells."""
    sides = group(cells, "direction").values()
    if len({tuple(group(side, "region+layer")) for side in sides}) > 1:
        cells = max(sides, key=_total)
    regions = sorted(group(cells, "region").values(), key=_total, reverse=True)[:MOST_REGIONS_TOLD]
    return sorted((row for own in regions for row in own), key=lambda row: row["region_order"])


def _total(cells: Rows) -> float:
    return sum(row["recovered"] for row in cells)


def _recovering(cells: Rows, ending: str, is_aside: bool = False) -> Statement:
    shares = spread(cells, "recovered", ".0%")
    return Statement(
        "Among the inner layers of {model+intervention}, patching {places} recovers {shares} of the difference in "
        "{measured}{side}{ending}.",
        cells[0],
        claims=cells,
        is_aside=is_aside,
        places=listing([_place(own) for own in group(cells, "region").values()]),
        shares=f"between {shares.replace(' to ', ' and ')}" if cells[1:] and " to " in shares else shares,
        side=_side(cells),
        ending=ending,
    )


def _side(cells: Rows) -> str:
    return "" if len(group(cells, "direction")) > 1 else say(" in texts whose {factor} is “{direction}”", cells[0])


def _doubt(doubted: Rows, told: Rows) -> str:
    """Tells why some cells do not beat the control, by the one whose control may be highest."""
    if not defined(doubted, "control_high"):
        return "The control, with an unrelated text's states, could not be measured"
    row = highest(doubted, "control_high")
    why = "varies too much to compare with" if row["control_high"] - row["control_low"] > 1 else "may do as much"
    if len(doubted) < len(told):
        why += f" at {_place([row])}"
    sentence = "But the control (an unrelated text's states) {why}: it can recover {control:.0%}"
    return say(sentence + "{control_interval:.0%}", row | {"why": why})


def _place(cells: Rows) -> str:
    region = "the last token" if cells[0]["region"] == "last" else f"the region “{cells[0]['region']}”"
    return f"{region} in {layer_set(sorted({row['layer'] for row in cells}))}"
