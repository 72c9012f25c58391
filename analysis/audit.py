"""The queries behind `semlake audit`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from semlake.lake.descriptions import of_marts
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document
from semlake.lake.sql import Snapshot

N_COMMONEST = 3
_SERIES = "paradigm, condition, model"
_WRITTEN = f"semi join (from paradigms where is_text and answer_kind != 'option') using (study, {_SERIES})"
_OF_COUNTED_READING = f"semi join (from usable_associations where is_counted) using (study, {_SERIES}, reading)"


class Section(NamedTuple):
    title: str
    explanation: str
    query: str


def _percent(part: str, whole: str = "1") -> str:
    return f"(100 * {part} / nullif({whole}, 0))::decimal(4, 1)"


def _of_trials(share: str) -> str:
    return _percent(f"sum({share} * trials)", "sum(trials)")


def _with_totals(rows: str, columns: str) -> str:
    """Adds a row for all models to those of the series. Imports may be people's, and twins are only controls."""
    return f"""
        with pools as (
            select study, {_SERIES}, case when is_imported then 'all imports' when twin_of is null then 'all models' end
                as pool
            from paradigms left join models using (study, model) where is_text
        ),
        own as (from ({rows}) join pools using (study, {_SERIES}) where study = $study)
        select paradigm, condition, coalesce(own.model, pool) as model, {columns}
        from own group by paradigm, condition, pool, rollup (own.model)
        having own.model is not null or (pool is not null and count(*) > 1)
        order by paradigm, condition, pool desc, own.model nulls last"""


SECTIONS = (
    Section(
        "Missing from the plan",
        "The numbers below lack these trials, words or texts.",
        """
        select part, condition, model, planned, done from completeness where study = $study and not is_complete
        order by all""",
    ),
    Section(
        "Compliance",
        "This share of the trials has a full, valid answer: strictly at first, strictly after asking again, and with "
        "repairs. A forced answer was constrained to the candidates, so it complies whatever the model would have "
        "written.",
        _with_totals(
            "from compliance",
            f"""sum(trials)::bigint as trials, {_of_trials("initial_compliance")} as "% at first",
            {_of_trials("final_compliance")} as "% finally", {_of_trials("repaired_compliance")} as "% with repairs",
            {_of_trials("forced_share")} as "% forced" """,
        ),
    ),
    Section(
        "Asking again",
        "Each attempt takes the trials that failed the reading which `reask_on` names, by default the repaired one.",
        f"""
        select {_SERIES}, attempt, stage, count(*) as trials, {_percent("avg(is_compliant::int)")} as "% strictly",
            {_percent("avg(is_repaired_compliant::int)")} as "% with repairs"
        from attempts semi join (from compliance where attempts > trials) using (study, {_SERIES})
        where study = $study and not is_retest group by all order by all""",
    ),
    Section(
        "Answers that fail the strict reading",
        "Only a trial's last attempt is judged. The repaired ones comply under the repaired reading.",
        f"""
        select {_SERIES}, failure_reason as reason, count(*) as trials,
            count(*) filter (is_repaired_compliant) as repaired, arg_min(output, trial_id) as example
        from attempts where study = $study and is_final and not is_compliant and not is_retest
        group by all order by {_SERIES}, trials desc, reason""",
    ),
    Section(
        "Words repaired",
        "Only the repaired reading finds these words. `--sample 30` shows such answers in full.",
        f"""
        select {_SERIES}, rule, n as words, example from repairs where study = $study and outcome = 'repaired'
        order by {_SERIES}, words desc, rule""",
    ),
    Section(
        "Words rejected",
        "Each reading finds this many words and does not count them. `--rule REASON` shows such answers in full.",
        f"""
        select {_SERIES}, rule as reason, sum(if(reading = 'strict', n, 0))::bigint as strict,
            sum(if(reading = 'repaired', n, 0))::bigint as repaired, arg_min(example, reading) as example
        from repairs where study = $study and outcome = 'rejected'
        group by all order by {_SERIES}, repaired desc, reason""",
    ),
    Section(
        "Usable responses",
        "Each reading can use this share of the responses asked for. The other columns are of the study's reading.",
        _with_totals(
            f"""
            select study, {_SERIES}, max(asked) as asked, max(usable) filter (reading = 'strict') as n_strict,
                max(usable) filter (reading = 'repaired') as n_repaired, max(usable) filter (is_counted) as n_counted,
                max(mean_per_cue) filter (is_counted) as per_cue,
                coalesce(max(by_repair) filter (is_counted), 0) as by_repair
            from usable_associations left join (
                select study, {_SERIES}, reading, sum(n) as by_repair
                from repairs where outcome = 'repaired' group by all
            ) using (study, {_SERIES}, reading)
            group by all""",
            f"""{_percent("sum(n_strict)", "sum(asked)")} as "% strict",
            {_percent("sum(n_repaired)", "sum(asked)")} as "% repaired", sum(n_counted)::bigint as counted,
            avg(per_cue)::decimal(12, 1) as "per cue or text",
            {_percent("sum(by_repair)", "sum(n_counted)")} as "% from repair" """,
        ),
    ),
    Section(
        "Commonest counted responses",
        "A word that most cues or texts get says more about the prompt, or the model's habits, than about any of them.",
        f"""
        with commonest as materialized (
            select study, {_SERIES}, response, count(*) as n, count(repair) as by_repair,
                sum(count(*)) over (partition by {_SERIES}) as total
            from responses {_WRITTEN} {_OF_COUNTED_READING}
            where study = $study and is_usable and not is_retest group by study, {_SERIES}, response
            qualify row_number() over (partition by {_SERIES} order by n desc, response) <= {N_COMMONEST}
        ),
        reached as (
            select {_SERIES}, response, count(*) as n_reached
            from counts semi join commonest using (study, {_SERIES}, response)
            where study = $study and n > 0 group by all
        ),
        asked as (
            select {_SERIES}, count(distinct coalesce(cue, item)) as n_cues
            from trials where study = $study group by all
        )
        select {_SERIES}, response, n as times, {_percent("n", "total")} as "% of all",
            {_percent("n_reached", "n_cues")} as "% of cues or texts",
            {_percent("by_repair", "n")} as "% from repair"
        from commonest join asked using ({_SERIES}) left join reached using ({_SERIES}, response)
        order by {_SERIES}, n desc, response""",
    ),
    Section(
        "Options of texts",
        "Each option has this mean share. Read as probabilities, `% valid` is how likely the model was to give any of "
        "the options. Read as text, an item with no usable answer is left out.",
        f"""
        select {_SERIES}, option, count(probability) as items, count(*) - count(probability) as "left out",
            {_percent("avg(probability)")} as "% share", {_percent("avg(valid_mass)")} as "% valid"
        from item_choices where study = $study group by all order by all""",
    ),
    Section(
        "Variety of associations",
        "Some trials repeat the cue, and the distinct words include it. For all models, their number is a mean.",
        _with_totals(
            "from association_quality where is_counted",
            f"""{_of_trials("cue_repeat_share")} as "% with the cue",
            avg(distinct_words)::bigint as "distinct words",
            avg(mean_distinct_words_per_cue)::decimal(12, 1) as "per cue" """,
        ),
    ),
    Section(
        "Position bias",
        "Where candidates are shuffled, a model that ignores their order picks each place 1.0 times as often as "
        "chance. Read as probabilities, a pick is here the likeliest word, with no word's mean taken off.",
        f"""
        select {_SERIES},
            string_agg(round(pick_rate / expected_rate, 1), ' ' order by candidate_position) as "first place to last"
        from position_bias where study = $study and expected_rate > 0 group by all order by all""",
    ),
    Section(
        "Copying the list",
        "Of the trials with two picks, this share has as its second pick simply the candidate after the first.",
        f"""
        with picks as (
            select {_SERIES}, trial_id,
                max(candidate_position) filter (position = 2) - max(candidate_position) filter (position = 1) as step
            from responses semi join (from paradigms where items = 'lists' and is_text) using (study, {_SERIES})
            where study = $study and is_counted group by all
        )
        select {_SERIES}, count(*) as trials, {_percent("avg((step = 1)::int)")} as "% next",
            {_percent("avg(1 / n_candidates)")} as "% by chance"
        from picks join (from trials where study = $study) using ({_SERIES}, trial_id)
        where step is not null group by all order by all""",
    ),
    Section(
        "Design balance",
        "In a balanced design, each value of a label has equally many texts.",
        """
        select label, count(*) as "values", min(n_items) as "fewest texts", max(n_items) as "most texts",
            coalesce(sum(n_items) filter (value is null), 0)::bigint as "without a value"
        from design_balance where study = $study group by all order by all""",
    ),
    Section(
        "Texts",
        "A cut text was too long for the model, and a short one got an answer that ended early.",
        """
        select model, strategy, n_items as texts, n_empty as empty, n_duplicate as duplicate, n_cut as cut,
            n_short as short
        from text_audit where study = $study order by all""",
    ),
)

# Imported trials of several models can share an id.
_LOT, _KEY = "hash(trial_id)", f"hash({_SERIES}, trial_id)"
_DRAWN = f"""
    select {_LOT}, {_KEY} from responses
    where study = $study and not is_retest and if($rule is null, repair is not null, $rule in (repair, reject_reason))
    union
    select {_LOT}, {_KEY} from trials
    where study = $study and not is_retest and $rule in (failure_reason, repaired_failure_reason)
    order by all limit $n"""
_IS_DRAWN = f"study = $study and {_LOT} <= $highest and {_KEY} in (select unnest($keys::ubigint[]))"
"""The comparison only saves time, as it drops nearly all rows while they are read."""
_ANSWERS = f"""
    with tries as (
        select *, lag(output) over (partition by {_SERIES}, trial_id order by attempt) as latest_answer
        from attempts where {_IS_DRAWN}
    ),
    words as (
        select {_SERIES}, trial_id,
            list(struct_pack(reading, response, repair, reject_reason) order by position) as words
        from responses where {_IS_DRAWN} group by all
    )
    select tries.*, n_asked, items, template, coalesce(words, []) as words
    from tries
    join (select {_SERIES}, trial_id, n_asked from trials where {_IS_DRAWN}) using ({_SERIES}, trial_id)
    join paradigms using (study, {_SERIES})
    left join words using ({_SERIES}, trial_id)
    left join prompts
        on (prompts.study, prompts.paradigm, prompts.condition) = (tries.study, tries.paradigm, tries.condition)
        and role = if(stage in ('corrective', 'sampled'), 'corrective', 'prompt') and not is_imported
    where is_final order by tries.paradigm, tries.condition, tries.model, trial_id"""


def audit(tables: Snapshot, study: str) -> Iterator[tuple[Section, list[Document]]]:
    """Yields the sections that have rows."""
    for section in SECTIONS:
        if rows := tables.sql(section.query, {"study": study}).to_arrow_table().to_pylist():
            yield section, rows


def _rules_and_reasons() -> list[str]:
    """Returns the values that the descriptions of these columns list."""
    meanings = of_marts()["responses"][1] | of_marts()["trials"][1]
    listed = " ".join(meanings[column] for column in ("repair", "reject_reason", "failure_reason"))
    return sorted(set(re.findall(r"`(\w+)`", listed)))


def sample(tables: Snapshot, study: str, n: int, rule: str | None) -> list[Document]:
    """Returns the last attempts of `n` trials that were repaired, or else of those to which `rule` applied.

    Each trial's lot is a hash of its id, so the lowest lots are a random sample, and the same one each time.
    """
    if rule is not None and rule not in (known := _rules_and_reasons()):
        raise SemlakeError(f"There is no rule or reason {rule!r}. They are: {', '.join(known)}.")
    drawn = tables.sql(_DRAWN, {"study": study, "rule": rule, "n": n}).fetchall()
    values = {"study": study, "keys": [key for _, key in drawn], "highest": drawn[-1][0] if drawn else 0}
    return tables.sql(_ANSWERS, values).to_arrow_table().to_pylist()
