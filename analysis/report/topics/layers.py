"""Layers against layers, within a model and between models."""

from functools import partial

from semlake.analysis.report.charts import Shades
from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, Source, group, highest, lowest, select, where
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Topic, say
from semlake.analysis.report.trust import is_dominated, unmarked
from semlake.analysis.report.wording import layer_set
from semlake.analysis.stats.spread import LEAST_AGREEMENT, MOST_ITEMS
from semlake.analysis.steps.layer_alignment import LayerAlignment
from semlake.analysis.steps.layer_spread import LayerSpread

TOPIC = Topic(
    "Layers against layers",
    "Do two layers, of one model or of two, arrange the words or texts in the same way? These maps show where a "
    "model's arrangement changes with depth. A dark diagonal between two models suggests that both pass through the "
    "same stages.",
    steps=(LayerAlignment, LayerSpread),
    place=150,
)


def _spread_method(source: Source) -> str:
    if not (rows := source.rows(select("layer_spread", where="standardized_r is not null"))):
        return ""
    if not rows[0]["is_standardized"]:
        return (
            "A few dimensions can dominate a layer's cosines (Timkey and van Schijndel, 2021). So we correlated each "
            f"layer's centred cosines with those of its z-scored dimensions, on at most {MOST_ITEMS} words or texts. "
            f"A layer below {LEAST_AGREEMENT} entered no result that averages or picks among the layers' cosines. "
            f"That held for {len(where(rows, is_dominated=True))} of the {len(rows)} layers of all models and contexts."
        )
    return (
        "A few dimensions can dominate a layer's cosines (Timkey and van Schijndel, 2021). So each dimension was "
        "z-scored over all words or texts before they were compared."
    )


TOPIC.method(
    LayerSpread,
    _spread_method,
    'Timkey and van Schijndel (2021). "All bark and no bite: rogue dimensions in transformer language models obscure '
    'representational quality". EMNLP.',
)


def _alignment_method(source: Source) -> str:
    is_tested = bool(source.rows(select("layer_alignment", "distinct model", "p_value is not null")))
    test = " Between two models, the p-value came from permuting the items, against each permutation's best layers."
    return (
        "Layers were compared with each other by linear centred kernel alignment (CKA; Kornblith and others, 2019), "
        "with the unbiased estimator, and by the share of each item's 10 nearest neighbours that they had in common."
    ) + test * is_tested


TOPIC.method(
    LayerAlignment,
    _alignment_method,
    'Kornblith, Norouzi, Lee and Hinton (2019). "Similarity of neural network representations revisited". ICML.',
)
_EITHER_IS_DOMINATED = " or ".join(is_dominated("layer_alignment", prefix=each) for each in ("", "other_"))


def _alignment(value: str) -> Evidence:
    return Evidence(
        "the comparison of the layers of {model+strategy} with those of {other_model}",
        value,
        n="n_items",
        unit="item",
        layers=("model+strategy+layer", "other_model+strategy+other_layer"),
        p_value="p_value",
    )


def _read(value: str, rows: Rows) -> str:
    between = [row for row in rows if row["model"] != row["other_model"]]
    row = highest(between, value) if between else lowest(rows, value)
    return say(
        "On {n_items:item}, the highest value between models is {value}, for layer {layer} of {model} and layer "
        "{other_layer} of {other_model}.{sample}"
        if between
        else "On {n_items:item}, the lowest value is {value}, for layers {layer} and {other_layer} of {model}.{sample}",
        row | {"value": row[value], "sample": " Not all layers or items were compared." if row["is_sampled"] else ""},
    )


def _show(value: str, title: str, caption: str) -> None:
    query = f"""
        select model || ' (rows) and ' || other_model as models, model, other_model, layer, other_layer, {value},
            p_value, n_items, is_sampled, {_EITHER_IS_DOMINATED} as is_dominated
        from layer_alignment
        where study = $study and strategy = $strategy and not coalesce(is_masked, false) and model <= other_model
            and {value} is not null
        order by all
        """
    chart = Shades(value, "Rows and columns are layers.", "other_layer", "layer", panels="models")
    each = select("layer_alignment", "distinct strategy")
    reading = unmarked(partial(_read, value))
    TOPIC.show(value.replace("_", "-"), title, caption, query, reading, chart, each, _alignment(value).marked)


_show(
    "cka",
    "Overall geometry (CKA)",
    "Two layers that differ only by a rotation and a scale count as the same.",
)
_show("mutual_knn", "Shared neighbours", "The share of an item's 10 nearest neighbours that both layers agree on.")
TOPIC.show(
    "layer-spread",
    "Layers that a few dimensions dominate",
    "A layer's similarities are correlated with those that it has once each dimension is given the same spread. Below "
    f"{LEAST_AGREEMENT}, a few dimensions decide them.",
    """
    select model, strategy, is_masked, layer, standardized_r, top_share, is_dominated, reason
    from layer_spread where study = $study
    qualify bool_or(is_dominated) over ()
    order by all
    """,
    span("The correlation", "standardized_r", "model+strategy+is_masked+layer"),
    Lines("standardized_r", "correlation (r)", "model", "is_masked", panels="strategy"),
)


@TOPIC.finding(select("layer_spread", where="standardized_r is not null"), rank=185)
def dominated(rows: Rows) -> Statements:
    if all(row["is_dominated"] for row in rows):
        yield Statement(
            "A few dimensions dominate every layer, so no finding rests on the similarities of the hidden states. Set "
            "standardize = true under [analysis] and run the study again: no model needs to run.",
            rows[0],
            is_warning=True,
        )
        return
    for own in group(rows, "model").values():
        by_states = group(own, "strategy+is_masked").values()
        found = [where(same, is_dominated=True) for same in by_states]
        is_alike = len({tuple(row["layer"] for row in same) for same in found}) == 1
        for same in filter(None, [where(own, is_dominated=True)] if is_alike else found):
            yield Statement(
                "A few dimensions dominate {layers} of "
                + ("{model}" if is_alike else "{model+strategy+is_masked}")
                + ", where three hold {up_to}{top_share:.0%} of the variance. No finding rests on the similarities "
                "there, unless you set analysis.standardize.",
                highest(same, "top_share"),
                layers=layer_set(list({row["layer"] for row in same})),
                up_to="up to " * (len(same) > 1),
            )


# A p-value allows for all the pairs of layers, so only the best pair is a test.
_BEST_PAIRS = f"""
    select * from layer_alignment
    where study = $study and model < other_model and layer > 0 and other_layer > 0 and is_masked is not true
    qualify row_number() over (
        partition by model, other_model, strategy order by {_EITHER_IS_DOMINATED}, cka desc, layer, other_layer
    ) = 1
    order by all"""


@TOPIC.finding(_BEST_PAIRS, evidence=_alignment("cka"), rank=190)
def closest_layers(rows: Rows) -> Statements:
    best = highest(where(rows, is_clear=True) or rows, "cka")
    yield Statement(
        "Layer {layer} of {model+strategy} and layer {other_layer} of {other_model} arrange the items alike. Their CKA "
        "of {cka} is the highest that was measured between models ({p_value})."
        if best["is_clear"]
        else "No layers of two models clearly resemble each other{allowing}. The highest CKA is {cka}, between {model} "
        "and {other_model} ({p_value}).",
        best,
        claims=[best] * best["is_clear"],
    )
