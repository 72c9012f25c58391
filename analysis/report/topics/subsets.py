"""Probes, separation and minimal pairs within the subsets of the setting `by`."""

from collections.abc import Callable

from semlake.analysis.inputs.samples import named
from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Row, Rows, alike, defined, group, highest, lowest, select, where
from semlake.analysis.report.topics import Dots, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import SIGNIFICANT, count

MOST_DRAWN = 24
TOPIC = Topic(
    "Results by subset",
    "A subset is the texts that share a value of the columns in `by`, or a target word. Each is analysed on its own. "
    "A subset's p-value does not allow for the number of subsets, and the findings do.",
    place=145,
)
_PROBE = "model, strategy, is_masked, features, rank, probe"


def _best(table: str, setting: str, columns: str, order: str) -> str:
    """Returns the query for each subset's best row in each setting."""
    return f"""
    select label, {setting}, subset, layer, {columns}, n_items
    from {table} where study = $study and subset is not null and layer is not null
    qualify row_number() over (partition by label, {setting}, subset order by {order}, layer) = 1
    order by all"""


def _ends(query: str, value: str) -> str:
    """Keeps the subsets with the lowest and the highest means, so that a figure stays short."""
    return f"""
    with every as ({query}),
    ends as (
        select subset from every where {value} is not null group by subset
        qualify least(
            row_number() over (order by avg({value}), subset),
            row_number() over (order by avg({value}) desc, subset desc)
        ) <= {MOST_DRAWN // 2}
    )
    from every semi join ends using (subset)
    order by all"""


PROBES = _best(
    "probes", _PROBE, "split, f1, f1_low, f1_high, chance, p_value, reason", "p_value is null, f1 desc, split"
)
GAINS = _best(
    "probe_gains",
    "model, strategy, is_masked, features",
    "tokens_f1, gain, gain_low, gain_high, adds",
    "adds desc, gain desc",
)
PROPERTIES = _best("property_probes", "model, strategy, is_masked", "r2, baseline_r2, p_value, reason", "r2 desc")
SEPARATIONS = _best("gdv", "model, strategy, is_masked", "gdv, gdv_low, gdv_high, p_value, reason", "gdv")
PAIRS = select("minimal_pairs", "* exclude (study, is_complete)", "subset is not null")


def _show(name: str, title: str, caption: str, query: str, table: str, dots: Dots) -> None:
    TOPIC.show(
        f"{name}-by-subset",
        title,
        f"{caption} Of more than {MOST_DRAWN} subsets, those at both ends are drawn, and the table below has the rest.",
        _ends(query, dots.value),
        span(dots.value_label, dots.value, "subset+model"),
        dots,
    )
    TOPIC.show(
        f"{name}-subsets",
        f"{title}, in numbers",
        caption,
        query,
        lambda rows: f"{count(len(group(defined(rows, dots.value), 'subset')), 'subset')} could be measured.",
        Table(f"subset | {table}", settings="label+model+strategy+features+probe+split"),
    )


_AT = "label | model | strategy | is_masked: Instruction"
_BEST = "Each subset is shown at its best layer, which flatters it."
_show(
    "probes",
    "Probes by subset",
    _BEST,
    PROBES,
    f"{_AT} | features | rank | probe | split | layer | f1 | chance | p_value | n_items | reason",
    Dots("f1", "F1", "subset", "model", "probe", blocks="label+strategy+features+rank", panels="is_masked"),
)
_show(
    "gains",
    "What a layer adds to the words, by subset",
    _BEST,
    GAINS,
    f"{_AT} | features | layer | tokens_f1: Tokens | gain | n_items",
    Dots("gain", "Gain in F1", "subset", "model", blocks="label+strategy+features", panels="is_masked"),
)
_show(
    "properties",
    "Predicting a number, by subset",
    _BEST,
    PROPERTIES,
    f"{_AT} | layer | r2: R² | baseline_r2: Baseline | p_value | n_items | reason",
    Dots("r2", "R²", "subset", "model", blocks="label+strategy", panels="is_masked"),
)
_show(
    "gdv",
    "Separation by subset",
    _BEST,
    SEPARATIONS,
    f"{_AT} | layer | gdv: GDV | p_value | n_items | reason",
    Dots("gdv", "GDV", "subset", "model", blocks="label+strategy", panels="is_masked"),
)
_show(
    "minimal-pairs",
    "Minimal pairs by subset",
    "How often the acceptable text is the less surprising one, with 95% intervals. Chance is 0.5. The baseline prefers "
    "the text with fewer tokens.",
    PAIRS,
    "model | measure | accuracy | baseline_accuracy: Baseline | p_value | n_pairs: Pairs | n_left_out: Left out | "
    "reason",
    Dots("accuracy", "Accuracy", "subset", "model", panels="measure"),
)


def basis(row: Row) -> str:
    """Returns what must follow a finding about the whole, if that is a mean over words or had repeated texts."""
    sentences = []
    if row["n_targets"]:
        sentences.append(" The classes differ from word to word, so this is the mean within {n_targets:target word}.")
        sentences += [" {reason}"] * bool(row["reason"])
    if row["n_repeats"]:
        sentences.append(" A text counts once, which leaves out {n_repeats:row}.")
    return say("".join(sentences), row)


def discoveries(rows: Rows) -> list[Row]:
    """Returns the rows that pass the test of Benjamini and Hochberg, which allows for their number."""
    tested = sorted(defined(rows, "p_value"), key=lambda row: row["p_value"])
    passing = (n for n, row in enumerate(tested, start=1) if row["p_value"] * len(tested) <= SIGNIFICANT * n)
    return tested[: max(passing, default=0)]


def _subsets(rows: Rows) -> list[str]:
    return list(dict.fromkeys(row["subset"] for row in rows))


def _share(passing: Rows, scored: Rows) -> str:
    some, every = _subsets(passing), _subsets(scored)
    names = f" ({named(some)})" if 0 < len(some) < len(every) else ""
    return f"{len(some) or 'none'} of {count(len(every), 'subset')}{names}"


def _left_out(rows: Rows, value: str) -> str:
    scored = {*_subsets(defined(rows, value))}
    missing = [name for name in _subsets(rows) if name not in scored]
    return f" Left out, for reasons that the table by subset gives: {named(missing)}." if missing else ""


def _tested(
    rows: Rows, value: str, claim: str, score: str, pick: Callable[..., Row], holds: Callable[[Row], bool] = bool
) -> Statements:
    """Tells in how many subsets the claim holds, and the range of the scores in the setting that has the best."""
    if not (rows := where(rows, is_masked=False)):
        return
    left_out = _left_out(rows, value)
    if not (scored := defined(rows, value)):
        yield Statement(score + " for “{label}” is undefined in every subset.{left_out}", rows[0], left_out=left_out)
        return
    best, tested = pick(scored, value), defined(scored, "p_value")
    setting = "+".join(name for name in _PROBE.split(", ") if name in best)
    own = alike(scored, best, setting)
    verdict = f"Allowing for their number, {claim} in {{share}}." if tested else "No subset was tested for “{label}”."
    yield Statement(
        f"{verdict} At each one's best layer of {{setting}}, {score} {{scores}}.{{left_out}}",
        best,
        share=_share(list(filter(holds, discoveries(tested))), tested),
        setting=say(f"{{{setting}}}", best, rows),
        scores=range_of(own, value, ".3f" if value == "gdv" else ".2f"),
        left_out=left_out,
    )


def range_of(rows: Rows, value: str, form: str) -> str:
    ends = (lowest(rows, value), highest(rows, value))
    low, high = (say(f"{{{value}:{form}}}", row) for row in ends)
    first, last = (named([row["subset"]]) for row in ends)
    return f"is {high}" if low == high else f"runs from {low} for {first} to {high} for {last}"


@TOPIC.finding(PROBES, GAINS, per="label", rank=71)
def probes(rows: Rows, gains: Rows) -> Statements:
    yield from _tested(rows, "f1", "“{label}” can be read from the states", "F1", highest)
    if own := where(gains, label=rows[0]["label"], is_masked=False):
        best = highest(own, "gain")
        same = alike(own, best, "model+strategy+features")
        yield Statement(
            "A layer of {setting} clearly adds to counting the words in {share}.",
            best,
            setting=say("{model+strategy+features}", best, own),
            share=_share(where(same, adds=True), same),
        )


@TOPIC.finding(SEPARATIONS, per="label", rank=81)
def separation(rows: Rows) -> Statements:
    yield from _tested(rows, "gdv", "texts with the same “{label}” cluster", "GDV", lowest)


@TOPIC.finding(PROPERTIES, per="label", rank=100)
def properties(rows: Rows) -> Statements:
    claim = "“{label}” can be predicted from the states"
    yield from _tested(rows, "r2", claim, "R²", highest, lambda row: row["r2"] > max(0, row["baseline_r2"]))


@TOPIC.finding(PAIRS, per="model", rank=103)
def minimal_pairs(rows: Rows) -> Statements:
    rows = where(rows, measure="total")
    if scored := defined(rows, "accuracy"):
        clear = discoveries(scored)
        below = [row for row in clear if row["accuracy"] < 0.5]
        by_length = [
            row for row in clear if row not in below and row["accuracy_low"] <= (row["baseline_accuracy"] or 0)
        ]
        doubt = " In {by_length}, preferring the text with fewer tokens does about as well, or better."
        yield Statement(
            "By subset, the accuracy of {model} {scores}. Allowing for their number, it is above chance in {above} of "
            "{n:subset}{below}." + doubt * bool(by_length) + "{left_out}",
            scored[0],
            by_length=f"{len(by_length)} of those above it ({named(_subsets(by_length))})" if by_length else "",
            scores=range_of(scored, "accuracy", ".1%"),
            above=len(clear) - len(below),
            n=len(scored),
            below=f", and below it in {len(below)} ({named(_subsets(below))})" if below else "",
            left_out=_left_out(rows, "accuracy"),
        )
