"""How noisy behaviour is, and how many trials it takes."""

from semlake.analysis.report.readings import about, largest_change, span
from semlake.analysis.report.rows import REASONS, Rows, defined, group, highest, lowest, select, where
from semlake.analysis.report.topics import Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.topics.controls import CHOICES, evidence, follows
from semlake.analysis.report.wording import capitalized, listing, varies
from semlake.analysis.steps.reliability import Reliability

TOPIC = Topic(
    "Noise and trial budget",
    "Behaviour is a sample. A low RSA may mean that the states hold something else, or only that there were "
    "too few trials.",
    steps=(Reliability,),
    place=50,
)

TOPIC.show(
    "reliability",
    "Reliability and noise ceilings",
    "Reliability is how well the behaviour would agree with a repeat of the study. It comes from two halves of the "
    "runs, by the Spearman-Brown formula, and under 0.5 the behaviour is too noisy for any finding. The noise ceiling, "
    "the square root of the reliability, is the highest RSA to expect. Beside it is the best RSA of any layer and "
    "strategy.",
    """
    select model, paradigm, condition, measure, runs, r, reliability, noise_ceiling, runs_needed,
        if(is_too_noisy, 'too noisy', 'usable') as verdict,
        (
            select max(rsa.r) from rsa
            where rsa.study = halves.study and rsa.model = halves.model
                and rsa.reference = halves.paradigm and rsa.condition = halves.condition
        ) as best_rsa,
        n_words, reason
    from reliability as halves
    where study = $study and measure in ('split_half', 'retest')
    order by all
    """,
    span("The noise ceiling", "noise_ceiling", "paradigm+condition+model"),
    Table(
        "model | paradigm | condition | measure | runs: Runs a half | reliability | noise_ceiling: Noise ceiling | "
        "best_rsa: Best RSA | verdict | runs_needed: Runs needed | reason"
    ),
)
TOPIC.show(
    "budget",
    "RSA by number of runs",
    "Means over the layers that were analysed. Less than one shuffle changes which pairs were offered at "
    "all, so those points are drawn apart, as coverage.",
    f"""
    select strategy, paradigm, condition, model, measure, runs, avg(r) as r, count(r) as n_layers, {REASONS}
    from reliability where study = $study and measure in ('runs', 'coverage')
    group by all
    order by all
    """,
    about(
        lambda rows: largest_change(rows, "runs", "paradigm+condition+model+strategy+measure"),
        "The budget matters most for {paradigm+condition+model+strategy+measure}: RSA goes from {start_r} to {r} as "
        "the runs go from {start:g} to {runs:g}.",
    ),
    Lines("r", "RSA (r)", "model", "measure", x="runs", x_scale="log", blocks="strategy", panels="paradigm+condition"),
)


@TOPIC.finding(select("reliability", where="is_too_noisy is not null"), CHOICES, rank=30)
def noise(rows: Rows, fits: Rows) -> Statements:
    for (paradigm, condition), noisy in group(where(rows, is_too_noisy=True), "paradigm+condition").items():
        known, models = defined(noisy, "reliability"), [row["model"] for row in noisy]
        worst = lowest(known, "reliability") if known else noisy[0]
        why = "two halves of its trials do not clearly agree"
        if len(known) == len(noisy) and worst["runs_needed"]:
            why = say("its reliability is {reliability}, and reaching 0.5 would take about {runs_needed:run}", worst)
        own = [row for row in where(fits, paradigm=paradigm, condition=condition) if row["subject"] in models]
        single = ""
        if own and follows(best := highest(own, "gain")):
            single = f", although its single choices do follow the states ({evidence(best)})"
        whose = " of {models}" if len(noisy) < len(where(rows, paradigm=paradigm, condition=condition)) else ""
        yield Statement(
            "{what}{who} is too noisy to compare with anything ({why}){single}.",
            worst | {"whose": listing(models), "models": models, "why": why, "single": single},
            what=capitalized(say("{paradigm+condition}", worst, rows)),
            who=f" of {listing(models)}" if varies(rows, "model") else "",
            summary=(
                "{paradigm+condition}" + whose,
                "too noisy",
                "reliability {reliability}, of 0.5 needed" if worst["runs_needed"] else "",
            ),
        )
