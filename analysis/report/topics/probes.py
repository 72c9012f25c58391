"""Whether a label can be decoded from the states."""

from dataclasses import replace

from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.rows import Row, Rows, Source, alike, defined, highest, select, where
from semlake.analysis.report.several import best_of_each_model, by_verdict, shared, strongest_label_first
from semlake.analysis.report.topics import (
    PERMUTED,
    Evidence,
    Heatmap,
    Lines,
    Statement,
    Statements,
    Table,
    Topic,
    say,
)
from semlake.analysis.report.trust import marked, unmarked
from semlake.analysis.steps.probe_gains import ProbeGains
from semlake.analysis.steps.probes import Probes
from semlake.analysis.steps.stability import Stability

TOPIC = Topic(
    "Decoding the label",
    "Can a label be read from a model's hidden states? A probe is a small classifier that learns the label from one "
    "layer, and is scored on items that it has not seen. Holding out whole groups, such as topics, tests whether it "
    "has learnt more than those.",
    steps=(Probes, ProbeGains, Stability),
    place=130,
)
_CLASSIFIERS = {"centroid": "a nearest-centroid classifier", "logistic": "a class-balanced logistic regression"}


def _probe_method(source: Source) -> str:
    rows = source.rows(select("probes", "distinct probe, split, features, rank, n_targets, p_value >= 0 as is_tested"))
    kinds = " and by ".join(text for probe, text in _CLASSIFIERS.items() if where(rows, probe=probe))
    parts = {
        f"The label was predicted from each layer's standardised states by {kinds}, and scored by the macro-F1 of the "
        "pooled held-out predictions.": True,
        "A generated answer was represented by the mean and variance of the unit-length steps between its tokens' "
        "states.": where(rows, features="deltas"),
        "Items were held out in up to five stratified folds, and repeated texts counted once.": True,
        "Whole groups were also held out in turn.": any(row["split"] != "stratified" for row in rows),
        "Further probes were confined to the leading directions between the class means.": defined(rows, "rank"),
        "The label was nested in the target word, so each word was probed apart, and the scores were averaged.": (
            defined(rows, "n_targets")
        ),
        "The 95% intervals came from a jackknife over the held-out groups or items. Its variance was doubled, since "
        "folds share training items, and that of one more error was added.": True,
        "On one split, each layer was tested against the best layer under permuted labels, in which nested groups "
        "traded labels whole.": where(rows, is_tested=True),
    }
    return " ".join(text for text, applies in parts.items() if applies)


TOPIC.method(Probes, _probe_method)
TOPIC.method(
    ProbeGains,
    "A ridge classifier was fitted on the counts of each text's words, or of its generated tokens, in whichever of "
    "three scalings predicted best. It was fitted again on the same folds with one layer added at equal weight. The "
    "gain was the difference in macro-F1, with a paired jackknife interval that was widened as the probes' were, and "
    "a two-sided t test.",
)
TOPIC.method(
    Stability,
    "A class's stability was the mean cosine between its centroids in the different groups of the first column that "
    "was crossed with the label, once each group's mean had been subtracted. Any p-values were against the best class "
    "and layer under permuted labels.",
)

_SETTING = "model+strategy+features+rank+probe"
DECODED = Evidence(
    "the probe of “{label}” in {model+strategy+is_masked+features+rank+probe+split+subset}",
    "f1",
    n="n_items",
    unit="item",
    against="chance",
    p_value="p_value",
)
"""The permutation test decides, so a finding's query leaves out the interval, which few groups make very wide."""
GAIN = Evidence(
    "what the layers of {model+strategy+is_masked+features+subset} add to the tokens for “{label}”",
    "gain",
    n="n_items",
    unit="text",
    p_value="p_value",
    smallest=0.005,
)
_WITH_TOKENS = """
    with tokens as (
        select model, strategy, label, probe, split, max(f1) as tokens_f1
        from probes where study = $study and subset is null and features = 'tokens' and rank is null
        group by all
    )
    select label, model, strategy, features, rank, probe, split, is_masked,
        layer, f1, chance, null_f1, tokens_f1, p_value, n_items, n_repeats, n_targets, reason
    from probes left join tokens using (model, strategy, label, probe, split)
    where study = $study and subset is null and layer is not null"""
_BEST_LAYERS = f"""{_WITH_TOKENS}
    qualify row_number() over (
        partition by label, model, strategy, features, rank, probe, split, is_masked
        order by f1 desc nulls last, layer
    ) = 1
    order by all
    """
GAINS = select("probe_gains", where="subset is null and not is_masked")
_HELD_OUT = {"loco": "content", "lopo": "paraphrase", "both": "content and paraphrase"}


def _read_f1(rows: Rows) -> str:
    best = highest(defined(rows, "p_value") or rows, "f1")
    slots = {"score": "F1" if best["p_value"] is None else "Where it was tested, F1"}
    tokens = " On the tokens alone, this probe scores {tokens_f1}." * (best["tokens_f1"] is not None)
    return say("{score} peaks at {f1} in {layer+model+split+probe+is_masked}." + tokens, best | slots, rows)


def _read_confusion(rows: Rows) -> str:
    if not (errors := [row for row in rows if row["actual"] != row["predicted"] and row["n"]]):
        return "No item is misclassified."
    sentence = "The commonest error takes “{actual}” for “{predicted}”, in {n:item} at {layer+is_masked}."
    return say(sentence, highest(errors, "n"), rows)


TOPIC.show(
    "probe-f1",
    "F1 by layer",
    "Macro-F1 of the pooled out-of-fold predictions. On a tested split, the band reaches from chance to the "
    "95th percentile of the best layer under permuted labels, so only what rises above it counts.",
    f"""{_WITH_TOKENS}
        and label = $label and strategy = $strategy
        and features = $features and rank is not distinct from $rank
    order by all
    """,
    _read_f1,
    Lines(
        "f1",
        "macro-F1",
        "is_masked",
        band=("chance", "null_f1", "permutation band"),
        blocks="model+probe",
        panels="split",
    ),
    each="""
    select distinct label, strategy, features, rank
    from probes where study = $study and subset is null and layer is not null
    order by label, strategy, features, rank nulls first
    """,
    evidence=DECODED,
)
TOPIC.show(
    "probe-best",
    "Each probe at its best layer",
    "The best of many layers flatters F1. The p-value allows for that, but not for the number of rows.",
    _BEST_LAYERS,
    span("F1 at the best layer", "f1", "split+model+probe+is_masked"),
    Table(
        "label | model | strategy | features | rank | probe | split | is_masked: Instruction | layer | f1 | "
        "tokens_f1: Tokens | p_value | reason",
        if_null={"p_value": "untested", "tokens_f1": "–"},
        settings="label+model+strategy+features",
    ),
    evidence=DECODED,
)
TOPIC.show(
    "probe-gains",
    "What a layer adds to the words",
    "The bag of tokens is how often each token occurs in a text, or in the generated answer. One classifier is fitted "
    "on it alone, and on it together with a layer. The gain is the difference in macro-F1, with 95% intervals.",
    """
    select label, strategy, features, split, model, is_masked, layer, tokens_f1 as alone,
        gain, gain_low, gain_high, p_value, adds, n_items
    from probe_gains where study = $study and subset is null
    order by all
    """,
    peak("The gain", "gain", "model+label+strategy+features+is_masked"),
    Lines("gain", "gain in F1", "is_masked", blocks="label+strategy+features", panels="model"),
    evidence=GAIN,
)
TOPIC.show(
    "probe-confusion",
    "Confusion at the best layer",
    "For one setting: of the splits that were tested against permutations, if any were, the one with the "
    "best F1. The confusion table in the lake has the others.",
    """
    with chosen as (
        select model, strategy, label, features, rank, probe, split
        from probes
        where study = $study and model = $model and strategy = $strategy and label = $label
            and subset is null and layer is not null and f1 is not null
        order by p_value is null, f1 desc, features, rank nulls first, probe, split
        limit 1
    ),
    cells as (
        select c.* from confusion as c
        join chosen on c.rank is not distinct from chosen.rank
            and (c.model, c.strategy, c.label, c.features, c.probe, c.split)
                = (chosen.model, chosen.strategy, chosen.label, chosen.features, chosen.probe, chosen.split)
        where study = $study and subset is null
    ),
    classes as (select actual as class from cells union select predicted from cells)
    select setting.*, a.class as actual, p.class as predicted, coalesce(cells.n, 0) as n,
        sum(cells.n) over (partition by setting.is_masked)::int as n_items
    from (select distinct features, rank, probe, split, is_masked, layer from cells) as setting
    cross join classes as a
    cross join classes as p
    left join cells on cells.is_masked is not distinct from setting.is_masked
        and cells.actual = a.class and cells.predicted = p.class
    order by all
    """,
    _read_confusion,
    Heatmap(
        "n",
        "Texts. Rows: the true class. Columns: the probe's answer.",
        "predicted",
        "actual",
        digits=0,
        panels="layer+is_masked",
    ),
    each=select("confusion", "distinct label, model, strategy", "subset is null"),
    evidence=Evidence("the probe's errors", "n", n="n_items", unit="item"),
)
TOPIC.show(
    "stability",
    "Stability of each class",
    "Whether a class points the same way in different groups, such as contents: the mean cosine between its "
    "centroids, once each group's mean is subtracted. The band holds 95% of the values under permuted labels.",
    f"""
    select label, strategy, features, model, is_masked, class, layer, centered_stability, null_low, null_high,
        p_value, is_dominated, n_items, reason
    from {marked("stability", "coalesce(stability.is_masked, false)")}
    left join (
        select model, strategy, label, max(n_items) as n_items from probes where study = $study group by all
    ) using (model, strategy, label)
    where study = $study and label = $label and strategy = $strategy and features = $features
    order by all
    """,
    unmarked(peak("Stability", "centered_stability", "class+model+is_masked")),
    Lines("centered_stability", "mean cosine", "class", band=PERMUTED, blocks="model", panels="is_masked"),
    each=select("stability", "distinct label, strategy, features"),
    evidence=replace(DECODED, what="the stability of “{label}” in {model}", value="centered_stability"),
)


@TOPIC.finding(strongest_label_first(_BEST_LAYERS, "f1 - chance"), evidence=DECODED, per="label+is_masked", rank=70)
def probes(rows: Rows) -> Statements:
    hidden = " with the instruction hidden" * bool(rows[0]["is_masked"])
    score = f"F1 reaches {{f1}} at {{layer+{_SETTING}}}{{how}}, where guessing gives {{chance}}"
    sentences = {
        "above": f"“{{label}}” can be read from the states of {{whose}}{hidden}: {score} ({{p_value}}).",
        "unclear": f"“{{label}}” cannot clearly be read from the states of {{whose}}{hidden}{{allowing}}: {score} "
        "({p_value}).",
        "untested": f"The probe of “{{label}}” in {{whose}}{hidden} was not tested against shuffled labels: {score}.",
    }
    for verdict, same in by_verdict(DECODED, each_best := best_of_each_model(rows, "f1")):
        best = highest(same, "f1")
        how = f", with each {_HELD_OUT.get(best['split'], best['split'])} held out" * (best["split"] != "stratified")
        tested = where(alike(rows, best, "model"), is_tested=True)
        n_clear = len(where(tested, is_clear=True))
        some = f" That is clear in {n_clear} of {len(tested)} settings." * (0 < n_clear < len(tested))
        yield shared(sentences[verdict] + some, same, best, how=how)
    for row in each_best:
        measure = "reading “{label}” from the states" + hidden
        yield Statement("", row, summary=(measure, "F1 = {f1}", "{chance} by guessing, {p_value}"))
    if not hidden:
        yield from basis("F1", highest(each_best, "f1"))


def basis(score: str, row: Row) -> Statements:
    """Says if a score is a mean over target words, or left out repeated texts."""
    if row["n_targets"]:
        sentence = "The classes of “{label}” differ from word to word, so its {score} in {model} is the mean within "
        yield Statement(sentence + "{n_targets:target word}." + " {reason}" * bool(row["reason"]), row, score=score)
    if row["n_repeats"]:
        sentence = "The {score} of “{label}” in {model} counts each text once, which leaves out {n_repeats:row}."
        yield Statement(sentence, row, score=score)


@TOPIC.finding(strongest_label_first(GAINS, "gain"), evidence=GAIN, per="label", rank=70)
def gains(rows: Rows) -> Statements:
    alone = "Counting tokens alone predicts “{label}” with an F1 of {tokens_f1}"
    sentences = {
        "above": "The states of {whose} tell more about “{label}” than counting tokens does: "
        "{layer+model+strategy+features} adds {gain}{gain_interval} to the tokens' F1 of {tokens_f1}.",
        "unclear": alone + ", and no layer of {whose} clearly adds to that{allowing}.",
        "untested": alone + ". Whether a layer of {whose} adds to that could not be tested.",
    }
    for verdict, same in by_verdict(GAIN, best_of_each_model(rows, "gain")):
        yield shared(sentences[verdict], same, highest(same, "gain"))
