"""Formulas over the surprisals of regions, as in SyntaxGym."""

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, group, mean, select, where
from semlake.analysis.report.several import by_verdict, in_subsets, shared, spread
from semlake.analysis.report.topics import Dots, Evidence, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import listing
from semlake.analysis.steps.predictions import Predictions

MOST_DRAWN = 40
TOPIC = Topic(
    "Predictions about surprisal",
    "Is a model surprised where a theory says that it should be? A prediction may be that a verb is more surprising "
    "after an ambiguous beginning than after a plain one. It holds or fails for each item, and chance is how often it "
    "would hold if the surprisals were random.",
    steps=(Predictions,),
    place=22,
)
TOPIC.method(
    Predictions,
    "Each item was scored by whether its formula held for the summed surprisals of its regions, in bits, "
    "as in SyntaxGym (Gauthier and others, 2020). Where a suite brought its own formulas, the first was used. "
    "Inequalities were strict, and two "
    "amounts counted as equal within 0.001 bits plus 0.001% of the second. An item was left out if it lacked a "
    "surprisal that its formula depends on. Intervals are Wilson's 95% intervals over items. A formula's chance level "
    "is the share of 200,000 draws of independent normal surprisals for which it held. Accuracy was tested against it "
    "by a two-sided binomial test.",
    'Gauthier, Hu, Wilcox, Qian and Levy (2020). "SyntaxGym: An Online Platform for Targeted Evaluation of Language '
    'Models". Proceedings of ACL: System Demonstrations, 70–76.',
)
_HOLDS = Evidence(
    "the predictions for {model+subset}", "accuracy", n="n", unit="item", against="chance", sign=0, p_value="p_value"
)
_WHOLE = select("predictions", where="subset is null")
PREDICTIONS = select("predictions", "* exclude (study, is_complete)")
_DRAWN = f"""
    with shown as (
        select subset from predictions where study = $study group by subset
        order by subset is not null, avg(accuracy - coalesce(chance, 0)), subset limit {MOST_DRAWN + 1}
    ),
    own as (
        select * from predictions where study = $study and (subset is null or subset in (from shown))
    )
    select model, subset, 'observed' as scored, accuracy, accuracy_low, accuracy_high, n, reason from own
    union all
    select model, subset, 'under chance', chance, null, null, n, null from own where chance is not null
    order by all"""


def _named(query: str) -> str:
    return f"""
    select coalesce(subset, 'all items together') as suite, * from ({query})
    order by subset nulls first, columns(*)"""


TOPIC.show(
    "predictions",
    "How often the predictions hold",
    f"The share of the items for which the formula holds, with 95% intervals, beside chance. Of more than {MOST_DRAWN} "
    "subsets, those that are least ahead of chance are drawn, and the table below has the rest.",
    _named(_DRAWN),
    span("Accuracy", "accuracy", "suite+model", ".1%", scored="observed"),
    Dots("accuracy", "share of items", "suite", "model", "scored"),
    evidence=_HOLDS,
)
TOPIC.show(
    "prediction-subsets",
    "Predictions, in numbers",
    "A subset's p-value does not allow for the number of subsets, and the findings do. The table prediction_verdicts "
    "has every item.",
    _named(PREDICTIONS),
    span("Chance", "chance", "suite", ".0%"),
    Table(
        "suite: Subset | model | accuracy | chance | p_value | n: Items | n_left_out: Left out | reason",
        settings="model",
        if_null={"chance": "none known"},
    ),
    evidence=_HOLDS,
)


@TOPIC.finding(_WHOLE, evidence=_HOLDS, rank=104)
def predictions(rows: Rows) -> Statements:
    endings = {
        "above": ", which is above chance ({level}).",
        "below": ", which is below chance ({level}).",
        "unclear": ", which is not clearly different from chance ({level}){allowing}.",
        "untested": ". No chance level is known.",
    }
    for verdict, same in by_verdict(_HOLDS, rows):
        yield shared(
            "For {whose}, the predicted pattern of surprisal holds in {share} of the items" + endings[verdict],
            same,
            share=spread(same, "accuracy", ".1%"),
            level=spread(same, "chance", ".0%") if same[0]["is_tested"] else "",
        )
    for row in rows:
        rival = "{chance:.0%} by chance" if row["is_tested"] else ""
        yield Statement("", row, summary=("the prediction holds", "{accuracy:.1%} of {n:item}", rival))


@TOPIC.finding(select("predictions", where="subset is not null"), evidence=_HOLDS, rank=104)
def subsets(rows: Rows) -> Statements:
    """A lone subset is the whole again."""
    if len(group(rows, "subset")) < 2:
        return
    clear = where(rows, is_clear=True)
    below = [row for row in clear if row["accuracy"] < row["chance"]]
    above = [row for row in clear if row not in below]
    ending = " A subset with no chance level is not tested." * bool(where(rows, is_tested=False))
    yield from in_subsets("the prediction holds more often than chance", rows, above, ending)
    if below:
        yield from in_subsets("the prediction holds less often than chance", rows, below)
    means = [
        say("{share:.1%} over {n:subset} for {model}", own[0] | {"share": mean(own, "accuracy"), "n": len(own)})
        for own in group(rows, "model").values()
    ]
    yield Statement("If each subset weighs the same, the prediction holds in {means}.", {"means": listing(means)})


@TOPIC.finding(_WHOLE)
def left_out(rows: Rows) -> Statements:
    for row in rows:
        if row["n_left_out"]:
            yield Statement(
                "Warning: for {model}, the predictions leave out {n_left_out} of {n_all:item}, which may not be like "
                "the rest. The table prediction_verdicts gives each one's reason.",
                row,
                n_all=row["n"] + row["n_left_out"],
                is_warning=True,
            )
