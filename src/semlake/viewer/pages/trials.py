"""Written answers: how many complied and were repaired, the trials behind each count, and one trial in full."""

import shlex

from semlake.analysis.report.rows import Row, Rows, group, where
from semlake.extract.paradigms.asking import prompt_of
from semlake.viewer.marks import marked
from semlake.viewer.page import Nothing, Page

SAMPLE_SIZE = 30
READINGS = ("repaired", "strict")
OUTCOMES = {
    "failed at first": "not is_initially_compliant",
    "failed strictly": "not is_compliant",
    "failed with repairs": "not is_repaired_compliant",
    "forced": "is_forced",
}
"""These are conditions on the table `trials`."""
_SERIES = "study = $study and model = $model and paradigm = $paradigm and condition = $condition"
_WRITTEN = "select distinct model, paradigm, condition from paradigms where study = $study and is_text order by all"
_COMPLIANCE = """
    select model, paradigm, condition, trials,
        round(trials * (1 - initial_compliance))::bigint as "failed at first",
        round(trials * (1 - final_compliance))::bigint as "failed strictly",
        round(trials * (1 - repaired_compliance))::bigint as "failed with repairs",
        round(trials * forced_share)::bigint as forced
    from compliance where study = $study
    order by model, paradigm, condition"""
_REPAIRS = """
    select model, paradigm, condition, outcome, reading, rule, n as words, example
    from repairs where study = $study
    order by model, paradigm, condition, outcome desc, reading, n desc, rule"""
_WORDS = "select trial_id, reading, position, response, is_usable, is_counted, repair, reject_reason from responses"
_ATTEMPTS = f"""
    select attempt, stage, cue, item, run, candidate_group, candidates, slot_values, thoughts, output, finish_reason,
        failure_reason, repaired_failure_reason, is_final, is_retest
    from {{attempts}}
    where {_SERIES} and trial_id = $trial
    order by attempt"""
_IMPORTED = f"""(
    select * replace (coalesce(output, words) as output) from attempts left join (
        select trial_id, string_agg(response, ', ' order by position) as words from responses
        where {_SERIES} and reading = 'strict' group by all
    ) using (trial_id)
)"""
"""An answer that was imported as separate words has no text, so its words stand in."""
_ASKED = f"""
    select n_asked, is_forced, items, is_imported, before_prompt, after_prompt, role, template
    from trials join paradigms using (study, model, paradigm, condition)
    left join prompts using (study, paradigm, condition)
    where {_SERIES} and trial_id = $trial"""


def compliance(page: Page) -> None:
    _written(page)
    page.block("compliance", _COMPLIANCE)
    page.block("repairs", _REPAIRS)
    page.shown["outcomes"] = OUTCOMES


def trials(page: Page) -> None:
    _choose_series(page, is_of_form=True)
    rules = page.look_up(f"select distinct outcome, rule from repairs where {_SERIES} order by rule")
    for name, options in (
        ("rule", [row["rule"] for row in where(rules, outcome="repaired")]),
        ("reason", [row["rule"] for row in where(rules, outcome="rejected")]),
        ("failure", _failures(page)),
    ):
        page.drop_unless_in(name, options, f"In this task, {page['model']}")
        page.choose(name, options, "")
    page.choose("outcome", list(OUTCOMES), "")
    page.choose("reading", READINGS, _counted_reading(page))
    page.shown["items"] = page.look_up(f"select items from paradigms where {_SERIES}")[0]["items"]
    page.shown["next_sample"] = page.number("sample") + 1

    order = "coalesce(cue, item), run, candidate_group, trial_id"
    order = f"md5(trial_id || $sample)\nlimit {SAMPLE_SIZE}" if page["sample"] else order
    tallies = [f"{name}_words" for name in ("rule", "reason") if page[name]]
    # Lists of candidates take most of the time to read, and only a pair or triplet is known by them.
    shown = ["candidates"] * (page.shown["items"] in ("triplets", "pairs"))
    columns = ", ".join(["trial_id, cue, item, run, candidate_group", *shown, "attempt as attempts, output", *tallies])
    chosen = _chosen(page)
    query = f"select {columns}, failure_reason, repaired_failure_reason\n{chosen}\norder by {order}"
    rows = page.block("trials", query, is_paged=True).rows
    sums = "".join(f", sum({each})::bigint as {each}" for each in tallies)
    [page.shown["totals"]] = page.look_up(f"select count(*) as n{sums} {chosen}")
    if not rows:
        raise Nothing("No trial passes these filters. Take one of them off.")
    ids = {f"id{place}": row["trial_id"] for place, row in enumerate(rows)}
    own = f"{_SERIES} and reading = $reading and trial_id in ({', '.join(f'${each}' for each in ids)})"
    words = group(page.look_up(f"{_WORDS} where {own} order by position", **ids), "trial_id")
    for row in rows:
        row["marked"] = marked(row["output"], words.get((row["trial_id"],), []))


def trial(page: Page) -> None:
    _choose_series(page)
    if not (attempts := page.block("attempts", _ATTEMPTS.format(attempts=_attempts(page))).rows):
        raise Nothing(f"There is no trial “{page['trial']}” here. It may have been removed.")
    asked, latest = page.look_up(_ASKED), ""
    for row in attempts:
        row["prompt"], latest = _prompt(asked, row, latest), row["output"] or ""
    words = page.block("words", f"{_WORDS}\nwhere {_SERIES} and trial_id = $trial\norder by reading, position").rows
    page.shown |= {
        "asked": asked[0],
        "counted": _counted_reading(page),
        "readings": {each: (own := where(words, reading=each), marked(latest, own)) for each in READINGS[::-1]},
    }


def _written(page: Page) -> Rows:
    """Returns the study's models, paradigms and conditions that have written answers."""
    study = page.study
    if series := page.look_up(_WRITTEN):
        return series
    if page.tables.functions.contents(study).shards["attempts"]:
        raise Nothing("The study has answers, but its tables do not have them yet. Run `semlake build`.")
    raise Nothing(
        "The study has no written answers, so there are none to judge or repair. Answers that were read as "
        f"probabilities are under Words and Texts. `semlake methods {shlex.quote(study)}` shows what was run."
    )


def _choose_series(page: Page, is_of_form: bool = False) -> None:
    series = _written(page)
    for column in ("model", "paradigm", "condition"):
        options = sorted({row[column] for row in series}, key=lambda each: (each != "default", each))
        if is_of_form and column != "model":
            page.drop_unless_in(column, options, page["model"])
        series = where(series, **{column: page.choose(column, options)})


def _attempts(page: Page) -> str:
    return _IMPORTED if page.look_up(f"from paradigms where {_SERIES} and is_imported") else "attempts"


def _counted_reading(page: Page) -> str:
    """The tables may have been built before the study's setting changed, and it is they that are shown."""
    rows = page.look_up("select reading from usable_associations where study = $study and is_counted limit 1")
    return rows[0]["reading"] if rows else READINGS[0]


def _failures(page: Page) -> list[str]:
    pairs = page.look_up(f"select distinct failure_reason, repaired_failure_reason from trials where {_SERIES}")
    return sorted({reason for row in pairs for reason in row.values() if reason})


def _chosen(page: Page) -> str:
    """Returns the query's part from `from` on. A user's text enters it only through slots."""
    is_strict = page["reading"] == "strict"
    joins = [
        f"join (\n    select trial_id, count(*) as {name}_words from responses\n    where {_SERIES}\n"
        f"        and {condition}\n    group by all\n) using (trial_id)"
        for name, condition in (
            ("rule", "repair = $rule and is_usable"),
            ("reason", "reading = $reading and coalesce(repair, reject_reason) = $reason and not is_usable"),
        )
        if page[name]
    ]
    filters = {
        "cue": "coalesce(item = $cue, lower(cue) = lower(trim($cue)), list_contains(candidates, trim($cue)))",
        "text": "contains(lower(output), lower($text))",
        "failure": f"{'failure_reason' if is_strict else 'repaired_failure_reason'} = $failure",
        "outcome": f"trial_id in (select trial_id from trials where {_SERIES} and {OUTCOMES.get(page['outcome'])})",
    }
    conditions = [_SERIES, "is_final and not is_retest", *(filters[name] for name in filters if page[name])]
    return "\n".join([f"from {_attempts(page)}", *joins, "where " + "\n    and ".join(conditions)])


def _prompt(asked: Rows, attempt: Row, latest_answer: str) -> str | None:
    role = "corrective" if attempt["stage"] in ("corrective", "sampled") else "prompt"
    for row in where(asked, role=role, is_imported=False):
        return prompt_of(row["template"], row["items"], row | attempt, latest_answer)
    return None
