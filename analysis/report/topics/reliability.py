"""How noisy behaviour is, how far it depends on the wording, and how many trials it takes."""

from semlake.analysis.report.readings import by_model, largest_change, span
from semlake.analysis.report.rows import REASONS, Row, Rows, Source, defined, group, lowest, select, where
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.trust import undominated
from semlake.analysis.report.wording import listing
from semlake.analysis.steps.paraphrases import Paraphrases
from semlake.analysis.steps.reliability import Reliability

TOPIC = Topic(
    "Noise and wording",
    "Would a model give the same answers if it were asked again, or in other words? Answers that change from run to "
    "run cannot match anything well, and those that change with the wording tell about one prompt.",
    steps=(Reliability, Paraphrases),
    place=50,
)
_HALVES = """
    select model, paradigm, condition, measure, reliability, is_too_noisy, runs_needed, items, is_text, is_imported,
        reason
    from reliability left join paradigms using (study, model, paradigm, condition)
    where study = $study and is_too_noisy is not null
    order by all"""
_PARAPHRASES = """
    select model, paradigm, conditions, len(conditions) as n_wordings, r, r_low, r_high, lowest_r, n_items, reason,
        if(exists (
            from reliability as own
            where (own.study, own.model, own.paradigm) = (found.study, found.model, found.paradigm)
                and is_too_noisy and list_contains(conditions, own.condition)
        ), 'the answers are too noisy', null) as doubt
    from paraphrase_agreement as found where study = $study
    order by all"""
_AGREEMENT = Evidence("the agreement between the wordings of {paradigm} in {model}", "r", n="n_items", unit="item")
_NOT_REWORDED = """
    select paradigm, count(distinct template) as n_prompts
    from prompts
    semi join (from paradigms where not is_imported) using (study, paradigm, condition)
    anti join paraphrase_agreement using (study, paradigm)
    where study = $study and role = 'prompt'
    group by all
    order by all"""


def _reliability_method(source: Source) -> str:
    measures = {row["measure"] for row in source.rows(select("reliability", "distinct measure", "r is not null"))}
    sentences = {
        "split_half": "Reliability was the correlation between the results of alternate runs or participants, "
        "corrected to their full number by the Spearman-Brown formula (Spearman, 1910; Brown, 1910).",
        "retest": "Where a task had one run, reliability was the correlation with a second shuffle of the lists for a "
        "sample of cues.",
    }
    said = [text for measure, text in sentences.items() if measure in measures]
    if said:
        said.append("It did not cover the wording of the prompt.")
    if where(source.rows(_HALVES), is_text=True):
        said.append(
            "Written answers entered no finding about their similarities if their reliability was below 0.5, or if the "
            "95% jackknife interval of the correlation between two parts of their trials reached zero."
        )
    if "runs" in measures:
        said.append("To show how many trials are needed, the match with the states was recomputed from the first runs.")
    return " ".join(said)


TOPIC.method(
    Reliability,
    _reliability_method,
    'Brown (1910). "Some Experimental Results in the Correlation of Mental Abilities". British Journal of Psychology, '
    "3(3), 296–322.",
    'Spearman (1910). "Correlation Calculated from Faulty Data". British Journal of Psychology, 3(3), 271–295.',
)
TOPIC.method(
    Paraphrases,
    "Agreement between wordings was the mean Pearson's r over all pairs of a task's prompt and its paraphrases. It "
    "compared the similarities of cues, or else the ratings, or the shares of the options. For texts, each option's "
    "mean share was first subtracted. The 95% jackknife interval left out one word or text at a time, and treated the "
    "wordings as fixed.",
)

TOPIC.show(
    "reliability",
    "Reliability and noise ceilings",
    "Reliability, from 0 to 1, is how well two halves of the runs agree, corrected to their full number. It covers "
    "only the sampling of answers and the shuffling of lists, and never the wording. Under 0.5, written answers are "
    "too noisy for a finding. Probabilities are not sampled, so they are always used. The noise ceiling, the square "
    "root of the reliability, is the highest RSA to expect. Beside it is the best RSA of any layer and strategy.",
    f"""
    select model, paradigm, condition, measure, runs, r, reliability, noise_ceiling, runs_needed,
        case when is_too_noisy then 'too noisy' when reliability is not null then 'usable' end as verdict,
        (
            select max(rsa.r) from {undominated("rsa")}
            where rsa.study = halves.study and rsa.model = halves.model and not halves.is_too_noisy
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
    "paraphrases",
    "Agreement between wordings",
    "The mean correlation between the answers under two wordings, with its 95% interval. Noise lowers it too. The "
    "interval covers the choice of words or texts, and not that of the wordings.",
    _PARAPHRASES,
    span("Agreement", "r", "model+paradigm"),
    Table("paradigm | model | conditions: Wordings | r: r | lowest_r: Lowest pair | n_items: Words or texts | reason"),
    evidence=_AGREEMENT,
)
TOPIC.show(
    "budget",
    "RSA by number of runs",
    "Means over the layers that were analysed, but for any that a few dimensions dominate. Less than one shuffle "
    "changes which pairs were offered at all, so those points are drawn apart, as coverage.",
    f"""
    select strategy, paradigm, condition, model, measure, runs, avg(r) as r, count(r) as n_layers,
        min(n_words) as n_words, {REASONS}
    from {undominated("reliability")}
    where study = $study and measure in ('runs', 'coverage')
    group by all
    order by all
    """,
    largest_change(
        "runs",
        "paradigm+condition+model+strategy+measure",
        "RSA goes from {start_r} to {r} as the runs go from {start:g} to {runs:g}",
    ),
    Lines("r", "RSA (r)", "model", "measure", x="runs", x_scale="log", blocks="strategy", panels="paradigm+condition"),
    evidence=Evidence("{paradigm+condition} of {model}", "r", answers=("model+paradigm+condition",)),
)


@TOPIC.finding(_HALVES, per="paradigm+condition", rank=30)
def noise(rows: Rows) -> Statements:
    if not (noisy := where(rows, is_too_noisy=True)):
        return
    row, why, needed = noisy[0], "two halves of the trials do not clearly agree", ""
    if defined(noisy, "runs_needed") == noisy:
        row, needed = lowest(noisy, "reliability"), "reliability {reliability}, of 0.5 needed"
        why = "their reliability is {reliability}" + " for {model}" * (len(noisy) > 1)
        why += ", and reaching 0.5 would take about {runs_needed:run}"
    elif defined(noisy, "runs_needed"):
        why = "two halves of the trials agree too little"
    yield Statement(
        "In {paradigm+condition}, the answers of {whose} are too noisy to show how alike words are: " + why + ".",
        row,
        whose=listing([each["model"] for each in noisy]),
        summary=("{paradigm+condition}", "too noisy", needed),
    )


@TOPIC.finding(_PARAPHRASES, evidence=_AGREEMENT, per="paradigm", rank=45)
def paraphrases(rows: Rows) -> Statements:
    row = lowest(rows, "r")
    yield Statement(
        "Between {n_wordings} wordings of {paradigm}, the answers of {model}{least} {agree} r = {r}{r_interval}"
        "{allowing}.",
        row,
        claims=where([row], is_clear=True),
        least=f", the lowest of {len(rows)} models," if rows[1:] else "",
        agree="agree at" if row["is_clear"] else "do not clearly agree, with",
        summary=("agreement between {n_wordings} wordings of {paradigm}", "r = {r}", "1 if the wording did not matter"),
    )


@TOPIC.finding(_NOT_REWORDED, rank=150)
def one_prompt(rows: Rows) -> Statements:
    if single := [row["paradigm"] for row in where(rows, n_prompts=1)]:
        yield Statement(
            "Only one prompt was tried for the {task} {paradigm}, so no interval or reliability covers the wording.",
            {"paradigm": single, "task": "tasks" if single[1:] else "task"},
        )
    if several := [row["paradigm"] for row in rows if row["n_prompts"] > 1]:
        yield Statement(
            "For {paradigm}, no condition is named in analysis.paraphrases, so no interval or reliability covers the "
            "wording.",
            {"paradigm": several},
        )


def _varied(row: Row) -> str:
    if row["is_imported"]:
        return "the differences between participants or runs"
    if row["items"] != "lists":
        return "the sampling of the answers"
    return "the shuffling of the lists" + " and any sampling of the answers" * bool(row["is_text"])


@TOPIC.finding(_HALVES, per="paradigm+condition+is_imported", rank=201)
def reliable(rows: Rows) -> Statements:
    if known := defined(where(rows, is_too_noisy=False), "reliability"):
        yield Statement(
            "The reliability of {paradigm+condition} is {values}, and covers only {varied}.",
            known[0],
            values=by_model(known, "reliability"),
            varied=_varied(known[0]),
        )
    for same in group(defined(where(rows, is_too_noisy=False, reliability=None), "reason"), "reason").values():
        yield Statement(
            "The reliability of {paradigm+condition} is undefined for {whose}: {reason}. Its results are used, but "
            "noise may have weakened them.",
            same[0],
            whose=listing([row["model"] for row in same]),
        )
