"""Formulas over the surprisals of regions, as in SyntaxGym."""

from semlake.analysis.inputs.samples import named
from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Rows, defined, mean, select, where
from semlake.analysis.report.topics import Dots, Statement, Statements, Table, Topic
from semlake.analysis.report.topics.subsets import discoveries, range_of
from semlake.analysis.steps.predictions import Predictions

MOST_DRAWN = 40
TOPIC = Topic(
    "Predictions about surprisal",
    "A prediction is a formula, such as that a verb is more surprising after an ambiguous beginning than after a plain "
    "one. It holds or fails for each item. Chance is how often it holds for random surprisals: 0.5 for one comparison, "
    "and less where several must all hold.",
    steps=(Predictions,),
    place=22,
)
TOPIC.method(
    Predictions,
    "Each item was scored by whether its formula held for the summed surprisals of its regions, in bits, "
    "as in SyntaxGym. Of a suite's own formulas the first was used. Inequalities were strict, and two "
    "amounts counted as equal within 0.001 bits plus 0.001% of the second. An item was left out if it lacked a "
    "surprisal that its formula depends on. Intervals are Wilson's 95% intervals over items. A formula's chance level "
    "is the share of 200,000 draws of independent normal surprisals for which it held. Accuracy was tested against it "
    "by a two-sided binomial test, with Benjamini and Hochberg's correction over subsets.",
)
PREDICTIONS = select("predictions", "* exclude (study, is_complete)")
_DRAWN = f"""
    with shown as (
        select subset from predictions where study = $study group by subset
        order by subset is not null, avg(accuracy - coalesce(chance, 0)), subset limit {MOST_DRAWN + 1}
    ),
    own as (
        select * from predictions where study = $study and (subset is null or subset in (from shown))
    )
    select model, subset, 'observed' as scored, accuracy, accuracy_low, accuracy_high, reason from own
    union all
    select model, subset, 'under chance', chance, null, null, null from own where chance is not null
    order by all"""


def _named(query: str) -> str:
    return f"select coalesce(subset, '(all items)') as suite, * from ({query}) order by all"


TOPIC.show(
    "predictions",
    "How often the predictions hold",
    f"The share of the items for which the formula holds, with 95% intervals, beside chance. Of more than {MOST_DRAWN} "
    "subsets, those that are least ahead of chance are drawn, and the table below has the rest.",
    _named(_DRAWN),
    span("Accuracy", "accuracy", "suite+model", ".1%", scored="observed"),
    Dots("accuracy", "share of items", "suite", "model", "scored"),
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
)


@TOPIC.finding(PREDICTIONS, per="model", rank=104)
def predictions(rows: Rows) -> Statements:
    for whole in where(rows, subset=None):
        if whole["accuracy"] is not None:
            is_known = whole["chance"] is not None
            yield Statement(
                "For {model}, the prediction holds in {accuracy:.1%} of {n:item}{accuracy_interval:.1%}"
                + (", where random surprisals give {chance:.0%}." if is_known else ". No chance level is known."),
                whole,
                summary=("predictions for {model}", "{accuracy:.1%}", "{chance:.0%} by chance" if is_known else ""),
            )
        if whole["n_left_out"]:
            yield Statement(
                "Warning: for {model}, the predictions leave out {n_left_out} of {n_all:item}, which may not be like "
                "the rest. The table prediction_verdicts gives each one's reason.",
                whole,
                n_all=whole["n"] + whole["n_left_out"],
                is_warning=True,
            )
    if len(scored := defined(defined(rows, "subset"), "accuracy")) > 1:
        clear, n_tested = discoveries(scored), len(defined(scored, "p_value"))
        below = [row["subset"] for row in clear if row["accuracy"] < row["chance"]]
        test = " Allowing for their number, it is above chance in {above} of {n_tested:subset}{below}."
        yield Statement(
            "By subset, that share for {model} {scores}, and the mean of the {n:subset} is {average:.1%}."
            + test * bool(n_tested)
            + " A subset with no chance level is not tested." * (0 < n_tested < len(scored)),
            scored[0],
            scores=range_of(scored, "accuracy", ".1%"),
            n=len(scored),
            average=mean(scored, "accuracy"),
            above=len(clear) - len(below),
            n_tested=n_tested,
            below=f", and below it in {len(below)} ({named(below)})" if below else "",
        )
