"""Shared nearest neighbours, and a few examples."""

from dataclasses import replace

from semlake.analysis.report.readings import behaviour_first
from semlake.analysis.report.rows import REASONS, Rows, group, highest, lowest, select, where
from semlake.analysis.report.topics import Evidence, Lines, Table, Topic, say
from semlake.analysis.report.topics.alignment import MATCH
from semlake.analysis.report.trust import LEFT_OUT_OF_MEANS, may_be_averaged, undominated
from semlake.analysis.report.wording import count
from semlake.analysis.steps.neighbors import NeighborOverlap, Neighbors

TOPIC = Topic(
    "Nearest neighbours",
    "Are the words that lie nearest to a word in the hidden states also its nearest in the answers, or in another "
    "source? This view is local, where a correlation weighs all pairs of words alike.",
    steps=(NeighborOverlap, Neighbors),
    place=70,
)

TOPIC.method(
    NeighborOverlap,
    "For each word, we took the share of its k nearest neighbours in a layer, by centred cosine, that were also among "
    "its k nearest in a reference, and averaged it over the words. Chance is k / (n − 1) for n words.",
)
TOPIC.method(Neighbors, "For a few example words, we listed the five nearest neighbours in each layer and paradigm.")

_PER_MODEL = f"""
    with per_model as (
        select model, strategy, reference, condition, k, avg(overlap) as overlap,
            avg(k / (n_words - 1)) filter (overlap is not null) as expected, min(n_words) as n_words, {REASONS}
        from {undominated("neighbor_overlap")} where study = $study
        group by all
    )"""
_CHANCE = "max(expected) over (partition by {}) as chance"
_CHART = Lines("overlap", "shared fraction", "reference", "condition", "k", "neighbours (k)", "log", panels="strategy")


def _read_overlap(rows: Rows) -> str:
    best = highest(behaviour_first(where(rows, k=lowest(rows, "k")["k"])), "overlap")
    return say(
        "At k = {k}, a word's neighbours in the states and in {reference+condition+model+strategy} overlap by "
        "{overlap:.1%}, where chance is {expected:.1%}.",
        best,
        rows,
    )


def _read_examples(rows: Rows) -> str:
    shared = total = 0
    for same_cue in group(rows, "model+cue").values():
        in_states = {word for row in same_cue if row["layer"] is not None for word in row["neighbors"]}
        in_behaviour = {word for row in same_cue if row["layer"] is None for word in row["neighbors"]}
        if in_states:
            shared, total = shared + len(in_states & in_behaviour), total + len(in_behaviour)
    cues = count(len(group(rows, "cue")), "cue")
    if not total:
        return f"Of the {cues} shown, none has both behaviour and states to compare."
    return f"For {cues}, {shared} of the {total} neighbours in behaviour are also neighbours in at least one layer."


TOPIC.show(
    "overlap-by-k",
    "Shared neighbours (NN@k), mean over models",
    "The mean over layers, then over models. Chance is k / (words − 1); the line shows the highest chance "
    f"level among the references. {LEFT_OUT_OF_MEANS}",
    f"""{_PER_MODEL},
    means as (
        select strategy, reference, condition, k, avg(overlap) as overlap, avg(expected) as expected,
            count(overlap) as n_models, {REASONS}
        from per_model
        where (select count(distinct model) from per_model) > 1 and {may_be_averaged("overlap")}
        group by all
    )
    select *, {_CHANCE.format("strategy, k")} from means
    order by all
    """,
    _read_overlap,
    _CHART,
)
TOPIC.show(
    "overlap-by-model",
    "Shared neighbours (NN@k)",
    "Means over layers. The chance line shows the highest chance level among the references.",
    f"""{_PER_MODEL}
    select *, {_CHANCE.format("model, strategy, k")} from per_model
    order by all
    """,
    _read_overlap,
    replace(_CHART, blocks="model"),
    evidence=replace(MATCH, value="overlap"),
)
TOPIC.show(
    "neighbors",
    "Some cues and their neighbours",
    "Nearest first. A row with a layer comes from the hidden states.",
    f"""
    select model, cue, coalesce(paradigm, strategy) as source, condition, layer,
        list(neighbor order by rank) as neighbors, count(*) as n_neighbors
    from {undominated("neighbors")} where study = $study and model = $model
    group by all
    order by cue, layer nulls first, source, condition
    """,
    _read_examples,
    Table("cue | source: In | condition | layer | neighbors: Neighbours"),
    each=select("neighbors", "distinct model"),
    evidence=Evidence(
        "the neighbours in {source+condition}",
        "neighbors",
        n="n_neighbors",
        least=1,
        answers=("model+source+condition",),
    ),
)
