"""Whether a label can be decoded from the states."""

from semlake.analysis.report.readings import peak, tests_passed
from semlake.analysis.report.rows import Row, Rows, alike, defined, highest, select, where
from semlake.analysis.report.topics import PERMUTED, Heatmap, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.topics.subsets import basis
from semlake.analysis.report.wording import count, is_significant, layer_set, number, p_value, reasons
from semlake.analysis.steps.probe_gains import ProbeGains
from semlake.analysis.steps.probes import Probes
from semlake.analysis.steps.stability import Stability

TOPIC = Topic(
    "Decoding the label",
    "A probe learns the label from a layer's states and is scored on texts that it has not seen. Holding out "
    "whole groups tests whether it has learnt more than their wording or topic. Where the model generates, "
    "masking hides the instruction while the same answer is read again, and the bag of tokens shows what the "
    "answer's words alone give away.",
    steps=(Probes, ProbeGains, Stability),
    place=130,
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


def _best_probe(scored: Rows) -> Row:
    """An untested split is never chosen where there is a tested one."""
    tested = defined(scored, "p_value")
    return highest(list(filter(is_significant, tested)) or tested or scored, "f1")


def _read_f1(rows: Rows) -> str:
    best = _best_probe(rows)
    slots = {
        "score": "F1" if best["p_value"] is None else "Where tested, F1",
        "tokens": "" if best["tokens_f1"] is None else f"; the bag of tokens reaches {number(best['tokens_f1'])}",
    }
    sentence = "{score} peaks at {f1} in layer {layer}, for {split+model+probe+is_masked}, {p_value}{tokens}."
    return say(sentence, best | slots, rows)


def _read_gains(rows: Rows) -> str:
    n_adding = len(where(rows, adds=True))
    return f"Allowing for their number, {n_adding} of {count(len(rows), 'layer')} add to the bag of tokens."


def _read_confusion(rows: Rows) -> str:
    if not (errors := [row for row in rows if row["actual"] != row["predicted"] and row["n"]]):
        return "No text is misclassified."
    sentence = "The commonest error takes “{actual}” for “{predicted}”: {n:text}, with {split+probe+is_masked}."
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
)
TOPIC.show(
    "probe-best",
    "Each probe at its best layer",
    "The best of many layers flatters F1. The p-value allows for that, but not for the number of rows.",
    _BEST_LAYERS,
    tests_passed("The best layer beats permuted labels (p ≤ 0.05) in {n_passed} of {n_tested:tested setting}."),
    Table(
        "label | model | strategy | features | rank | probe | split | is_masked: Instruction | layer | f1 | "
        "tokens_f1: Tokens | p_value | reason",
        if_null={"p_value": "untested", "tokens_f1": "–"},
        settings="label+model+strategy+features",
    ),
)
TOPIC.show(
    "probe-gains",
    "What a layer adds to the words",
    "The bag of tokens is how often each token occurs in a text, or in the generated answer. One classifier is fitted "
    "on it alone, and on it together with a layer. The gain is the difference in macro-F1, with 95% intervals.",
    """
    select label, strategy, features, split, model, is_masked, layer, tokens_f1 as alone,
        gain, gain_low, gain_high, adds
    from probe_gains where study = $study and subset is null
    order by all
    """,
    _read_gains,
    Lines("gain", "gain in F1", "is_masked", blocks="label+strategy+features", panels="model"),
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
    select setting.*, a.class as actual, p.class as predicted, coalesce(cells.n, 0) as n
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
)
TOPIC.show(
    "stability",
    "Stability of each class",
    "Whether a class points the same way in different groups, such as contents: the mean cosine between its "
    "centroids, once each group's mean is subtracted. The band holds 95% of the values under permuted labels.",
    """
    select label, strategy, features, model, is_masked, class, layer, centered_stability, null_low, null_high,
        p_value, reason
    from stability
    where study = $study and label = $label and strategy = $strategy and features = $features
    order by all
    """,
    peak("Stability", "centered_stability", "class+model+is_masked"),
    Lines("centered_stability", "mean cosine", "class", band=PERMUTED, blocks="model", panels="is_masked"),
    each=select("stability", "distinct label, strategy, features"),
)


@TOPIC.finding(_BEST_LAYERS, GAINS, per="label+is_masked", rank=70)
def probes(rows: Rows, gains: Rows) -> Statements:
    is_masked = rows[0]["is_masked"]
    subject = "With the instruction hidden, “{label}”" if is_masked else "The label “{label}”"
    if not (scored := defined(rows, "f1")):
        yield Statement(subject + " could not be probed: {reason}.", rows[0], reason=reasons(rows))
        return
    best, tested = _best_probe(scored), defined(scored, "p_value")
    if not tested:
        verdict = "was not tested against shuffled labels"
    elif not (n_passed := sum(map(is_significant, tested))):
        verdict = "is not read from the states clearly better than shuffled labels are"
    else:
        verdict = "can be read from the states"
        verdict += f" in {n_passed} of {len(tested)} tested settings" if n_passed < len(tested) else ""
    held_out = f"with each {_HELD_OUT.get(best['split'], best['split'])} held out in turn"
    hidden = ", instruction hidden" if is_masked else ""
    yield Statement(
        subject + " {verdict}: a classifier's best score (macro-F1, where 1 is perfect and guessing gives {chance}) is "
        "{f1}, at layer {layer} of {model+strategy+features+rank+probe}, tested {how}{test}.{basis}",
        best,
        basis=basis(best),
        verdict=verdict,
        how="on a random fifth of the items at a time" if best["split"] == "stratified" else held_out,
        test=f", {p_value(best['p_value'])}" if tested else "",
        summary=("reading “{label}” from the states" + hidden, "F1 = {f1}", "{chance} by guessing, {p_value}"),
    )
    if not is_masked and (own := where(gains, label=best["label"])):
        yield _beyond_tokens(own)


def _beyond_tokens(rows: Rows) -> Statement:
    opening = "Counting the words alone, with no hidden state, already scores {tokens_f1}, and "
    if not (adding := where(rows, adds=True)):
        return Statement(opening + "no layer clearly adds to that.", highest(rows, "gain"))
    best = highest(adding, "gain")
    layers = [row["layer"] for row in alike(adding, best, "model+strategy+features")]
    return Statement(
        opening + "{layers} of {setting} {add} to that, by up to {gain}{gain_interval}.",
        best | {"layers": layer_set(layers), "add": "add" if layers[1:] else "adds"},
        setting=say("{model+strategy+features}", best, rows),
    )
