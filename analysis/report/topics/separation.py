"""How far apart the classes lie, without a probe."""

from semlake.analysis.report.charts import PERMUTED, Lines, Scatter
from semlake.analysis.report.rows import Row, Rows, alike, defined, group, lowest, select, where
from semlake.analysis.report.topics import Statement, Statements, Topic, say
from semlake.analysis.report.topics.subsets import basis
from semlake.analysis.report.wording import count, is_significant, layer_set, name, reasons, varies
from semlake.analysis.steps.separation import Separation

TOPIC = Topic(
    "Separation of the classes",
    "The generalised discrimination value (GDV) compares distances within classes with distances between "
    "them. 0 is no separation, and lower is more.",
    steps=(Separation,),
    place=140,
)
SEPARATIONS = select(
    "gdv",
    "model, strategy, label, is_masked, layer, gdv, null_low, null_high, is_best, p_value, n_items, reason",
    "subset is null",
)


def _read_gdv(rows: Rows) -> str:
    part = "{gdv:.3f} at layer {layer} for {label+model+strategy+is_masked}, {p_value}"
    parts = [say(part, lowest(same, "gdv"), rows) for same in group(rows, "label").values()]
    return f"The lowest GDV is {'; '.join(parts)}."


def _read_maps(rows: Rows) -> str:
    shown = f"{count(len(group(rows, 'item')), 'text')} in {count(len(group(rows, 'class')), 'class', 'classes')}"
    if not defined(rows, "gdv"):
        return f"{shown}; their GDV is undefined."
    return shown + say(". Of these layers, {layer} has the lowest GDV ({gdv:.3f}).", lowest(rows, "gdv"))


TOPIC.show(
    "gdv",
    "GDV by block",
    "Layer n is the output of block n. The band holds 95% of the GDVs under permuted labels. "
    "The p-values compare with the lowest GDV of any layer under permuted labels.",
    SEPARATIONS,
    _read_gdv,
    Lines("gdv", "GDV", "label", "is_masked", band=PERMUTED, blocks="model", panels="strategy"),
)
TOPIC.show(
    "mds",
    "Maps of the texts",
    "Metric MDS to two dimensions, each map aligned with the layer before and drawn on its own scale. "
    "Of a deeper model, twelve evenly spaced layers are shown.",
    """
    with layers as (
        select layer, ntile(12) over (order by layer) as twelfth
        from (
            select distinct layer from mds
            where study = $study and model = $model and strategy = $strategy and layer > 0
        )
    )
    select layer, item, coalesce(labels[$label], '(none)') as class, x, y, gdv
    from mds
    join (select study, item, labels from items) using (study, item)
    left join (
        select layer, gdv from gdv
        where study = $study and model = $model and strategy = $strategy
            and subset is null and label = $label and is_masked is not distinct from $is_masked
    ) using (layer)
    where study = $study and model = $model and strategy = $strategy
        and is_masked is not distinct from $is_masked
        and layer in (select max(layer) from layers group by twelfth)
    order by all
    """,
    _read_maps,
    Scatter("y", "x", "class", panels="layer"),
    each=select("gdv", "distinct model, strategy, is_masked, label", "subset is null"),
)


def best_blocks(rows: Rows, best: Row) -> list[int]:
    """Returns the layers of the curve of `best` that cannot be told from it."""
    curve = alike(rows, best, "model+strategy+is_masked+label")
    return sorted({best["layer"], *(row["layer"] for row in where(curve, is_best=True))})


@TOPIC.finding(select("gdv", where="subset is null"), rank=80)
def separation(rows: Rows) -> Statements:
    score = "the generalised discrimination value, GDV, which falls from 0 as classes move apart, is"
    for _, same in sorted(group(rows, "label").items()):
        if not defined(same, "gdv"):
            yield Statement("The separation by “{label}” is undefined: {reason}.", same[0], reason=reasons(same))
            continue
        best = lowest(same, "gdv")
        is_chance = best["p_value"] is not None and not is_significant(best)
        null = "" if best["null_mean"] is None else "{null_mean:.3f} with shuffled labels"
        yield Statement(
            "Texts with the same “{label}” cluster {how} ({score} {gdv:.3f} at layer {layer}, {p_value}{setting})."
            "{basis}",
            best,
            basis=basis(best),
            how="no more than with shuffled labels" if is_chance else f"most in {layer_set(best_blocks(same, best))}",
            score=score,
            setting="".join(f", {name(c, best[c])}" for c in ("model", "strategy", "is_masked") if varies(rows, c)),
            summary=("clustering by “{label}”", "GDV = {gdv:.3f}", null),
        )
        score = "GDV"
