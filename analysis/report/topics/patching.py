"""Which words of a prompt, at which layers, carry the difference between two conditions."""

from semlake.analysis.report.rows import Row, Rows, defined, group, highest, lowest, select, where
from semlake.analysis.report.topics import Heatmap, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import layer_set, listing, percent
from semlake.analysis.steps.patches import Patches

MOST_REGIONS_TOLD = 3
OVERSHOOTS = " Above 100%, a patch moves the measure past the partner's, as it can if another region works against it."
TOPIC = Topic(
    "Patching",
    "Two items that differ in one factor get different answers, or make the same later words more or less surprising. "
    "Patching asks where that difference is carried: at one layer, one region of an item gets the states that it has "
    "in the other item, the partner. If the measure then follows the partner's, those states carry the difference.",
    steps=(Patches,),
    place=42,
)
TOPIC.method(
    Patches,
    "In patching, the states of one region of a prompt at one layer were replaced with those of the item of "
    "the same group that differed in the factor, in both directions. Where the region's numbers of tokens differed, "
    "only its last token was replaced. A pair was left out of a region that was empty in either item, or whose state "
    "would have moved to or from the prompt's first token. The measure was always taken of the receiving item's "
    "options or words, also after the partner's context. The share recovered was the mean change of the measure over "
    "the mean difference between the two items, with pairs averaged within groups first. It had Fieller's 95% "
    "interval over groups, and was left undefined where a t-test could not tell that difference from zero. As a "
    "control, the states came from another group's item of the receiver's own level. Whether a patch recovered more "
    "than half, and whether it moved the measure toward the partner's and further than the control did, was decided by "
    "95% intervals that held for all layers and regions of one direction at once.",
)

_EFFECTS = "from patch_effects where study = $study"


def _read_map(rows: Rows) -> str:
    if not (tested := defined(rows, "beats_other")):
        return "No patch could be compared with its control."
    return say(
        "The partner's states clearly move the measure toward the partner's, and further than the control does, in "
        "{n_clear} of {n_tested:cell}.",
        {"n_clear": len(where(tested, beats_other=True)), "n_tested": len(tested)},
    )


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
        select model, intervention, direction, region, layer, recovered as control, recovered_low as control_low
        {_EFFECTS} and arm = 'other'
    ) using (model, intervention, direction, region, layer)
    left join (select model, n_layers from models where study = $study) using (model)
    order by intervention, model, direction, region_order, layer
    """,
    per="intervention+model",
    rank=55,
)
def patching(rows: Rows) -> Statements:
    if not defined(rows, "recovered"):
        fullest = highest(rows, "n_groups")
        yield Statement(
            "Patching {model+intervention} supports no finding: in {n_groups:group}, “{factor}” makes no clear "
            "difference to {measured}, so there is nothing to trace."
            if fullest["n_groups"] > 1
            else "Patching {model+intervention} supports no finding, since {reason}.",
            fullest,
        )
        return
    for own in group(rows, "direction").values():
        # At the first layer and the last, the answer is known in advance.
        inner = [row for row in own if 0 < row["layer"] != row["n_layers"] and not _is_like_control(row)]
        most = where(inner, is_most=True)
        if not (clear := most or where(inner, beats_other=True)):
            yield Statement(
                "In {model+intervention}, no patch between the first layer and the last moves {measured} in "
                "“{direction}” items clearly toward their partners and further than its control does, over "
                "{n_groups:group}.",
                highest(own, "n_groups"),
            )
            continue
        regions = sorted(group(clear, "region").values(), key=lambda cells: -sum(row["recovered"] for row in cells))
        told = sorted(regions[:MOST_REGIONS_TOLD], key=lambda cells: cells[0]["region_order"])
        n_more, n_ahead = len(regions) - len(told), len(where(clear, beats_other=True))
        yield Statement(
            "In “{direction}” items of {model+intervention}, the partner's states recover {how_much} of the difference "
            "in {measured} when they are patched into {places}. "
            + (
                "Another group's states recover {controls} there, and the partner's are clearly ahead of them in "
                "{n_ahead} of {n_clear:case}."
                if defined(clear, "control")
                else "The control could not be measured there."
            )
            + OVERSHOOTS * any((row["recovered_low"] or 0) > 1 for row in clear),
            clear[0],
            how_much="more than half" if most else "part",
            places=listing([*map(_place, told), *[say("{n:further region}", {"n": n_more})] * bool(n_more)]),
            controls=_shares(clear, "control") if defined(clear, "control") else None,
            n_ahead=n_ahead,
            n_clear=len(clear),
        )
    tested = {row["region"] for row in rows if row["n_pairs"]}
    if untested := [f"“{name}”" for (name,) in group(rows, "region") if name not in tested]:
        yield Statement(
            "In {model+intervention}, {regions} could not be patched in any pair, and may carry the difference too. A "
            "region is left out where it is empty in one item, or where a state would move to or from the first token.",
            rows[0],
            regions=listing(untested),
        )


def _is_like_control(row: Row) -> bool:
    """Says whether the control clearly moves the measure the same way, and the partner's states do not beat it."""
    return (row["control_low"] or 0) > 0 and not row["beats_other"]


def _shares(cells: Rows, column: str) -> str:
    low, high = (percent(pick(cells, column)[column], 0) for pick in (lowest, highest))
    return low if low == high else f"{low} to {high}"


def _place(cells: Rows) -> str:
    partly = say(", with only its last token in {n_last_only} of {n_pairs:pair}", cells[0])
    return say(
        "“{region}” at {layers} ({share}{partly})",
        cells[0]
        | {
            "layers": layer_set([row["layer"] for row in cells]),
            "share": _shares(cells, "recovered"),
            "partly": partly * bool(cells[0]["n_last_only"]),
        },
    )
