"""Layers against layers, within a model and between models."""

from functools import partial

from semlake.analysis.report.charts import Shades
from semlake.analysis.report.rows import Rows, defined, highest, lowest, select
from semlake.analysis.report.topics import Statement, Statements, Topic, say
from semlake.analysis.steps.layer_alignment import LayerAlignment

TOPIC = Topic(
    "Layers against layers",
    "These maps show where a model's geometry changes with depth, and which layers of two models resemble each other. "
    "A dark diagonal between a small and a large model means that both pass through the same stages.",
    steps=(LayerAlignment,),
    place=150,
)


def _read(value: str, rows: Rows) -> str:
    between = [row for row in rows if row["model"] != row["other_model"]]
    row = highest(between, value) if between else lowest(rows, value)
    return say(
        "On {n_items:item}{sample}, the highest value between models is {value}, between layer {layer} of {model} and "
        "layer {other_layer} of {other_model}."
        if between
        else "On {n_items:item}{sample}, the lowest value is {value}, between layer {layer} of {model} and layer "
        "{other_layer}.",
        row | {"value": row[value], "sample": ", and with a sample of items or layers" if row["is_sampled"] else ""},
    )


def _show(value: str, title: str, caption: str) -> None:
    query = f"""
        select model || ' (rows) and ' || other_model as models, model, other_model, layer, other_layer, {value},
            p_value, n_items, is_sampled
        from layer_alignment
        where study = $study and strategy = $strategy and not coalesce(is_masked, false) and model <= other_model
            and {value} is not null
        order by all
        """
    chart = Shades(value, "Rows and columns are layers.", "other_layer", "layer", panels="models")
    each = select("layer_alignment", "distinct strategy")
    TOPIC.show(value.replace("_", "-"), title, caption, query, partial(_read, value), chart, each)


_show(
    "cka",
    "Overall geometry (CKA)",
    "Centred kernel alignment (CKA) is 1 for two layers that differ only by a rotation and a scale, and about 0 for "
    "unrelated ones.",
)
_show("mutual_knn", "Shared neighbours", "The share of an item's 10 nearest neighbours that both layers agree on.")


@TOPIC.finding(select("layer_alignment", where="model < other_model and layer > 0 and other_layer > 0"), rank=190)
def closest_layers(rows: Rows) -> Statements:
    if scored := defined(rows, "cka"):
        best = highest(scored, "cka")
        yield Statement(
            "Between models, layer {layer} of {model} and layer {other_layer} of {other_model} have the most similar "
            "geometry{sample}: their centred kernel alignment (CKA) is {cka}, where 1 is the same and 0 unrelated "
            "({p_value}).",
            best,
            sample=f", in a sample of the layers and of {best['n_items']:,} items" if best["is_sampled"] else "",
        )
