"""How far apart the classes lie, without a probe."""

from dataclasses import replace

from semlake.analysis.report.charts import PERMUTED, Lines, Scatter
from semlake.analysis.report.gate import judge
from semlake.analysis.report.rows import Rows, Source, defined, group, lowest, select, where
from semlake.analysis.report.several import best_of_each_model, by_verdict, shared, strongest_label_first
from semlake.analysis.report.topics import Evidence, Statement, Statements, Topic, say
from semlake.analysis.report.topics.probes import basis
from semlake.analysis.report.wording import SIGNIFICANT, count, layer_set
from semlake.analysis.steps.separation import Separation

TOPIC = Topic(
    "Separation of the classes",
    "Do texts of one class lie close together in a model's hidden states? In each layer, the distances within the "
    "classes are set against those between them.",
    steps=(Separation,),
    place=140,
)


def _method(source: Source) -> str:
    [found] = source.rows(select("gdv", "count(p_value) as n_tested, count(n_targets) as n_nested"))
    parts = {
        "Separation was measured by the generalised discrimination value (Schilling and others, 2021): the mean "
        "distance within classes less that between them, over the root of the number of dimensions, after each "
        "dimension had been z-scored and halved. Repeated texts counted once. The 95% intervals came from a jackknife "
        "over groups of texts, and the best layers were those that no other beat by simultaneous intervals.": True,
        "A label that was nested in the target word was measured within each word, and averaged.": found["n_nested"],
        "Each layer was tested against the lowest value of any layer under permuted labels. Permutations kept to the "
        "classes of any other labels, and nested groups traded labels whole.": found["n_tested"],
        "Maps were made by metric multidimensional scaling, and each was aligned with that of the layer before.": (
            source.rows("from mds where study = $study limit 1")
        ),
    }
    return " ".join(text for text, applies in parts.items() if applies)


TOPIC.method(
    Separation,
    _method,
    'Schilling, Maier, Gerum, Metzner and Krauss (2021). "Quantifying the Separability of Data Classes in Neural '
    'Networks". Neural Networks, 139, 278–293.',
)
SEPARATED = Evidence(
    "the separation by “{label}” in {model+strategy+is_masked+subset}",
    "gdv",
    n="n_items",
    unit="text",
    against="shuffled",
    sign=-1,
    p_value="p_value",
)
SHUFFLED = "coalesce(null_mean, 0) as shuffled"


def curves(condition: str = "true") -> str:
    """Returns the query for each curve's lowest layer, whose p-value already allows for the others."""
    return f"""
    select label, model, strategy, is_masked, layer, gdv, {SHUFFLED}, p_value, n_items, n_repeats, n_targets, reason,
        count(gdv) over curve as n_layers,
        list_sort(list_distinct(list_append(list(layer) filter (is_best) over curve, layer))) as best_layers
    from gdv where study = $study and subset is null and {condition}
    window curve as (partition by label, model, strategy, is_masked)
    qualify row_number() over (curve order by gdv, layer) = 1
    order by all"""


_PEAKS = f"""
    select *, if(2 * len(best_layers) <= n_layers, greatest(p_value, {SIGNIFICANT}), 1) as p_bound
    from ({curves("is_masked is not true")}) where p_value is not null and n_layers > 1
    order by all"""
"""There is a peak if at least half of the layers are clearly worse than another, at the 5% level for all at once."""
_PEAK = replace(SEPARATED, p_value="p_bound")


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
    select(
        "gdv",
        "model, strategy, label, is_masked, layer, gdv, null_low, null_high, is_best, p_value, n_items, reason",
        "subset is null",
    ),
    _read_gdv,
    Lines("gdv", "GDV", "label", "is_masked", band=PERMUTED, blocks="model", panels="strategy"),
    evidence=SEPARATED,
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
    select layer, item, coalesce(labels[$label], '(none)') as class, x, y, gdv,
        count(*) over (partition by layer) as n_items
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
    evidence=replace(SEPARATED, what="the maps", value="y"),
)


@TOPIC.finding(strongest_label_first(curves(), "shuffled - gdv"), evidence=SEPARATED, per="label", rank=80)
def separation(rows: Rows) -> Statements:
    score = "the GDV is {gdv:.3f} at {layer+model+strategy+is_masked}"
    sentences = {
        "below": f"In {{whose}}, texts with the same “{{label}}” cluster: {score}, against {{shuffled:.3f}} with "
        "shuffled labels ({p_value}).",
        "unclear": f"In {{whose}}, texts with the same “{{label}}” do not clearly cluster{{allowing}}: at best {score} "
        "({p_value}).",
        "untested": f"In {{whose}}, clustering by “{{label}}” was not tested against shuffled labels: at best {score}.",
    }
    for verdict, same in by_verdict(SEPARATED, each_best := best_of_each_model(rows, "gdv", lowest)):
        yield shared(sentences[verdict], same, lowest(same, "gdv"))
    for row in each_best:
        rival = "{shuffled:.3f} with shuffled labels, {p_value}" if row["is_tested"] else ""
        yield Statement("", row, summary=("clustering by “{label}”", "GDV = {gdv:.3f}", rival))
    yield from basis("GDV", lowest(each_best, "gdv"))


@TOPIC.finding(strongest_label_first(_PEAKS, "shuffled - gdv"), evidence=_PEAK, per="label", rank=80)
def peak(rows: Rows) -> Statements:
    """Only the lowest curve is told, so it is judged alone."""
    [row] = judge(_PEAK, [lowest(rows, "gdv")])
    yield Statement(
        "In {model+strategy}, texts with the same “{label}” cluster most in {layers}."
        if row["is_clear"]
        else "In {model+strategy}, no layer clearly stands out in separating the texts by “{label}”.",
        row,
        claims=where([row], is_clear=True),
        is_aside=not row["is_clear"],
        layers=layer_set(row["best_layers"]),
    )
