"""Probes, separation and minimal pairs within the subsets of the setting `by`."""

from dataclasses import replace

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, defined, group, select, where
from semlake.analysis.report.several import in_subsets
from semlake.analysis.report.topics import Dots, Evidence, Statements, Table, Topic
from semlake.analysis.report.topics.pairs import ABOVE_BASELINE, ABOVE_CHANCE, BASELINE, with_baseline
from semlake.analysis.report.topics.probes import DECODED, GAIN
from semlake.analysis.report.topics.separation import SEPARATED, SHUFFLED
from semlake.analysis.report.wording import count

MOST_DRAWN = 24
TOPIC = Topic(
    "Results by subset",
    "Does a result hold in each part of the texts? A subset is the texts that share a value of some column, or a "
    "target word, and each is analysed on its own.",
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


def _ends(query: str, evidence: Evidence) -> str:
    """Keeps the subsets with the lowest and the highest means, and those that the figure must name as too small."""
    value, is_enough = evidence.value, f"{evidence.n} >= {evidence.least}"
    return f"""
    with every as ({query}),
    ends as (
        select subset from every where {value} is not null and {is_enough} group by subset
        qualify least(
            row_number() over (order by avg({value}), subset),
            row_number() over (order by avg({value}) desc, subset desc)
        ) <= {MOST_DRAWN // 2}
    )
    from every where subset in (from ends) or ({value} is not null and not {is_enough})
    order by all"""


PROBES = _best(
    "probes", _PROBE, "split, f1, f1_low, f1_high, chance, p_value, reason", "p_value is null, f1 desc, split"
)
GAINS = _best(
    "probe_gains",
    "model, strategy, is_masked, features",
    "tokens_f1, gain, gain_low, gain_high, p_value",
    "gain desc",
)
PROPERTIES = _best("property_probes", "model, strategy, is_masked", "r2, baseline_r2, p_value, reason", "r2 desc")
SEPARATIONS = _best("gdv", "model, strategy, is_masked", f"gdv, gdv_low, gdv_high, {SHUFFLED}, p_value, reason", "gdv")
PAIRS = select("minimal_pairs", "* exclude (study, is_complete)", "subset is not null")
_PREDICTED = replace(DECODED, value="r2", against="rival")


def _show(name: str, title: str, caption: str, query: str, table: str, dots: Dots, evidence: Evidence) -> None:
    drawn, only = _ends(query, evidence), {"scored": "accuracy"} if query is PAIRS else {}
    TOPIC.show(
        f"{name}-by-subset",
        title,
        f"{caption} Of more than {MOST_DRAWN} subsets, those at both ends are drawn, and the table below has the rest.",
        with_baseline(drawn) if query is PAIRS else drawn,
        span(dots.value_label, dots.value, "subset+model", "", **only),
        dots,
        evidence=evidence,
    )
    TOPIC.show(
        f"{name}-subsets",
        f"{title}, in numbers",
        f"{caption} A p-value here does not allow for the number of subsets, and the findings do.",
        query,
        lambda rows: f"{count(len(group(defined(rows, dots.value), 'subset')), 'subset')} could be measured.",
        Table(f"subset | {table}", settings="label+model+strategy+features+probe+split"),
        evidence=evidence,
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
    DECODED,
)
_show(
    "gains",
    "What a layer adds to the words, by subset",
    _BEST,
    GAINS,
    f"{_AT} | features | layer | tokens_f1: Tokens | gain | n_items",
    Dots("gain", "Gain in F1", "subset", "model", blocks="label+strategy+features", panels="is_masked"),
    GAIN,
)
_show(
    "properties",
    "Predicting a number, by subset",
    _BEST,
    PROPERTIES,
    f"{_AT} | layer | r2: R² | baseline_r2: Baseline | p_value | n_items | reason",
    Dots("r2", "R²", "subset", "model", blocks="label+strategy", panels="is_masked"),
    _PREDICTED,
)
_show(
    "gdv",
    "Separation by subset",
    _BEST,
    SEPARATIONS,
    f"{_AT} | layer | gdv: GDV | p_value | n_items | reason",
    Dots("gdv", "GDV", "subset", "model", blocks="label+strategy", panels="is_masked"),
    SEPARATED,
)
_show(
    "minimal-pairs",
    "Minimal pairs by subset",
    f"How often the acceptable text is the less surprising one, with 95% intervals. {BASELINE}",
    PAIRS,
    "model | measure | accuracy | baseline_accuracy: Baseline | p_value | n_pairs: Pairs | n_left_out: Left out | "
    "reason",
    Dots("accuracy", "Accuracy", "subset", "model", "scored", panels="measure"),
    ABOVE_CHANCE,
)


def _unmasked(query: str, columns: str) -> str:
    """A permutation test decides alone, and its p-value already allows for the layers."""
    return f"select {columns} from ({query}) where not is_masked order by all"


@TOPIC.finding(_unmasked(PROBES, "* exclude (f1_low, f1_high)"), evidence=DECODED, per="label", rank=71)
def probes(rows: Rows) -> Statements:
    yield from in_subsets("“{label}” can be read from the states", rows)


@TOPIC.finding(select("probe_gains", where="subset is not null and not is_masked"), evidence=GAIN, per="label", rank=71)
def gains(rows: Rows) -> Statements:
    yield from in_subsets("some layer tells more about “{label}” than counting tokens does", rows)


@TOPIC.finding(_unmasked(SEPARATIONS, "* exclude (gdv_low, gdv_high)"), evidence=SEPARATED, per="label", rank=81)
def separation(rows: Rows) -> Statements:
    yield from in_subsets("texts with the same “{label}” cluster", rows)


@TOPIC.finding(
    _unmasked(PROPERTIES, "*, greatest(baseline_r2, 0) as rival"), evidence=_PREDICTED, per="label", rank=100
)
def properties(rows: Rows) -> Statements:
    yield from in_subsets("“{label}” can be predicted from the states", rows)


_TOTALS = select("minimal_pairs", where="subset is not null and measure = 'total'")


@TOPIC.finding(_TOTALS, evidence=ABOVE_CHANCE, rank=103)
def minimal_pairs(rows: Rows) -> Statements:
    clear = where(rows, is_clear=True)
    below = [row for row in clear if row["accuracy"] < 0.5]
    yield from in_subsets("accuracy on the pairs is above chance", rows, [row for row in clear if row not in below])
    if below:
        yield from in_subsets("accuracy on the pairs is below chance", rows, below)


@TOPIC.finding(_TOTALS, evidence=ABOVE_BASELINE, rank=103)
def baseline(rows: Rows) -> Statements:
    yield from in_subsets("accuracy on the pairs beats preferring the text with fewer tokens", rows)
