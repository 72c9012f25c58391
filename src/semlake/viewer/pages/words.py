"""One word in two models, or in a model and people: its responses, and its neighbours in behaviour and by layer."""

from collections import Counter
from dataclasses import dataclass, field

from semlake.analysis.report.rows import Row, group, split
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.shards import Shard
from semlake.lake.sql import near
from semlake.viewer.page import Nothing, Page

N_RESPONSES, N_NEIGHBORS = 10, 5
MOST_VALUES_AT_ONCE, VALUES_A_LAYER = 30_000_000, 400_000
"""Layers with more values than that are fetched one by one. Opening one takes as long as reading so many."""
_CELLS = """select model, paradigm, condition, cue, response, {value} from {table}
        where study = $study and model in ($left, $right) and cue is not null"""
_OF_NORMS = """
        union all
        select norms, 'association norms', 'default', cue, response, {value} from norm_responses
        where study = $study and norms in ($left, $right)"""
_RESPONSES = """
    with cells as (
        {cells}
    )
    select model, paradigm, condition, response, n
    from cells
    where cue = $word and n > 0
    order by model, paradigm, condition, n desc, response"""
_WRITTEN = """
    select model, paradigm, condition from paradigms
    where study = $study and model in ($left, $right) and is_text and has_counts"""
_RATINGS = """
    select model, paradigm, condition, rating
    from judgments
    where study = $study and model in ($left, $right) and cue = $word and other is null
    order by all"""
_IN_BEHAVIOR = f"""
    with cells as not materialized (
        {{cells}}
    ),
    lengths as (select model, paradigm, condition, cue, sqrt(sum(ppmi::double ** 2)) as length from cells group by all),
    own as (select * exclude (cue) from cells join lengths using (model, paradigm, condition, cue) where cue = $word),
    products as (
        select model, paradigm, condition, cue, sum(cells.ppmi::double * own.ppmi / own.length) as product
        from cells join own using (model, paradigm, condition, response)
        where cue != $word
        group by all
    )
    select model, paradigm, condition, cue as neighbor, product / length as similarity
    from products join lengths using (model, paradigm, condition, cue)
    join (select word as cue, position from vocabulary where study = $study) using (cue)
    where product > 0
    qualify row_number() over (partition by model, paradigm, condition order by similarity desc, position)
        <= {N_NEIGHBORS}
    order by model, paradigm, condition, similarity desc, position"""
_IN_LAYERS = f"""
    select model, layer, word as neighbor,
        similarity($study, model, $strategy, layer, $word, word) as similarity
    from vocabulary, ({{layers}})
    where study = $study and word != $word and similarity is not null
    qualify row_number() over (partition by model, layer order by similarity desc, position) <= {N_NEIGHBORS}
    order by model, layer, similarity desc, position"""
_DOMINATED = "select model, layer from layer_spread where study = $study and strategy = $strategy and is_dominated"


@dataclass
class Side:
    model: str
    tasks: list[Row] = field(default_factory=list)
    """Each has its `responses` and `neighbors`."""
    layers: list[int] = field(default_factory=list)
    neighbors: dict[int, list[Row]] | None = None
    """It is None if the browser is to fetch the layers one by one."""
    dominated: set[int] = field(default_factory=set)


def words(page: Page) -> None:
    held = page.tables.functions.contents(page.study)
    if not held.words:
        raise Nothing("The study has no vocabulary. Its items are under Texts.")
    states = [shard for shard in held.shards[ACTIVATIONS] if not held.is_of_texts(shard)]
    if not (models := sorted(held.models, key=lambda label: bool(held.models[label].twin_of))):
        raise Nothing("The study has no models yet. Run its study file, or `semlake import`.")
    page.shown["vocabulary"] = held.words
    norms = sorted({shard.key["reference"] for shard in held.shards["norms"]} - {*models})
    left = page.choose("left", models + norms, noun="model or file of norms")
    other = next((each for each in models + norms if each != left), left)
    right = page.choose("right", models + norms, other, noun="model or file of norms")
    strategies = sorted({shard.key["strategy"] for shard in states}, key=lambda each: (each != "meaning", each))
    page.choose("strategy", strategies, strategies[0] if strategies else "")
    page.state["word"] = _as_in(held.words, page["word"].strip() or held.words[0])

    sides = page.shown["sides"] = [Side(model) for model in dict.fromkeys((left, right))]
    if page.has("counts"):
        _add_behavior(page, sides, _CELLS + _OF_NORMS * bool({left, right} & {*norms}))
    own = [shard for shard in states if shard.key["strategy"] == page["strategy"]]
    _add_layers(page, sides, {shard.key["model"]: shard for shard in own if shard.key["model"] in (left, right)})


def layer(page: Page) -> None:
    """This is one layer's neighbours, for a page whose states are too large to read at once."""
    listed = f"select $model as model, {page.number('layer')} as layer"
    page.block("neighbors", _IN_LAYERS.format(layers=listed), study=page.study)


def _as_in(vocabulary: list[str], word: str) -> str:
    if word in vocabulary:
        return word
    if len(alike := [each for each in vocabulary if each.casefold() == word.casefold()]) == 1:
        return alike[0]
    raise Nothing(f"The study's vocabulary does not have “{word}”.{near(word, vocabulary)}")


def _add_behavior(page: Page, sides: list[Side], cells: str) -> None:
    series = "model+paradigm+condition"
    counts, weights = cells.format(table="counts", value="n"), cells.format(table="ppmi", value="ppmi")
    responses = group(page.block("responses", _RESPONSES.format(cells=counts)).rows, series)
    neighbors = group(page.block("in_behavior", _IN_BEHAVIOR.format(cells=weights)).rows, series)
    page.block("ratings", _RATINGS)
    written = group(page.look_up(_WRITTEN), series)
    n_sides = Counter(key[1:] for key in {*responses, *written})
    # The tasks that both sides have come first, so that they stand beside each other.
    for key in sorted({*responses, *written}, key=lambda key: (-n_sides[key[1:]], key)):
        task = dict(zip(split(series), key, strict=True)) | {"is_written": key in written}
        own = responses.get(key, [])
        task |= {"responses": own[:N_RESPONSES], "n_responses": len(own), "neighbors": neighbors.get(key, [])}
        next(side for side in sides if side.model == key[0]).tasks.append(task)


def _add_layers(page: Page, sides: list[Side], states: dict[str, Shard]) -> None:
    if not states:
        return
    listed = " union all ".join(
        f"select ${slot} as model, unnest({states[side.model].notes.layers}) as layer"
        for slot, side in zip(("left", "right"), sides, strict=False)
        if side.model in states
    )
    notes = [shard.notes for shard in states.values()]
    is_small = sum(len(each.layers) * max(each.rows * each.hidden_size, VALUES_A_LAYER) for each in notes) <= (
        MOST_VALUES_AT_ONCE
    )
    found = group(page.block("in_layers", _IN_LAYERS.format(layers=listed), is_read=is_small).rows, "model+layer")
    dominated = page.look_up(_DOMINATED) if page.has("layer_spread") else []
    for side in (side for side in sides if side.model in states):
        side.layers = states[side.model].notes.layers
        side.dominated = {row["layer"] for row in dominated if row["model"] == side.model}
        side.neighbors = {layer: found.get((side.model, layer), []) for layer in side.layers} if is_small else None
