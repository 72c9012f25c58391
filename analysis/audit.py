"""The queries behind `semlake audit`."""

from collections.abc import Iterator

import pyarrow as pa

from semlake.lake.sql import Snapshot

_SERIES = "model, paradigm, condition"
SECTIONS = {
    "Missing from the plan": """
        select model, part, condition, planned, done from completeness where study = $study and not is_complete""",
    "Compliance": "select * exclude (study) from compliance where study = $study",
    "Attempts by stage, with the share that is strictly compliant": f"""
        select {_SERIES}, attempt, stage, count(*) as n, avg(is_compliant::int) as compliant
        from attempts where study = $study and not is_retest group by all""",
    "Why last attempts fail the strict reading": f"""
        select {_SERIES}, failure_reason, count(*) as n, count(*) filter (is_repaired_compliant) as repaired,
            min(trial_id) as trial_id, arg_min(output, trial_id) as example
        from attempts where study = $study and is_final and not is_compliant and not is_retest group by all""",
    "Words repaired": f"""
        select {_SERIES}, rule, n, trial_id, example from repairs where study = $study and outcome = 'repaired'""",
    "Words rejected": f"""
        select {_SERIES}, reading, rule, n, trial_id, example
        from repairs where study = $study and outcome = 'rejected'""",
    "Usable responses": f"""
        select {_SERIES}, reading, usable, usable_share, mean_per_cue from usable_associations where study = $study""",
    "Free association": """
        select * exclude (study, paradigm, is_counted) from association_quality where study = $study""",
    "Position bias: how often each place in the list is picked, as a multiple of chance": """
        select model, condition,
            list(round(pick_rate / nullif(expected_rate, 0), 1) order by candidate_position) as places
        from position_bias where study = $study group by all""",
    "Favourite words: the five that are picked most, as a multiple of the average word": f"""
        with picks as (
            select {_SERIES}, response, sum(n) / avg(sum(n)) over (partition by {_SERIES}) as times
            from counts semi join (from paradigms where items = 'lists' and is_text) using (study, {_SERIES})
            where study = $study and n > 0 group by {_SERIES}, response
        )
        select {_SERIES}, list(format('{{}} {{:.1f}}', response, times) order by times desc, response)[:5] as words
        from picks group by all""",
    "How often a trial's second pick is simply the next in the list": f"""
        with picks as (
            select {_SERIES}, trial_id,
                max(candidate_position) filter (position = 2) - max(candidate_position) filter (position = 1) as step
            from responses
            semi join (from paradigms where items = 'lists' and is_text) using (study, {_SERIES})
            semi join (from usable_associations where is_counted) using (study, {_SERIES}, reading)
            where study = $study and is_usable and not is_retest group by all
        )
        select {_SERIES}, count(*) as trials, avg((step = 1)::int) as next_in_list, avg(1 / n_candidates) as chance
        from picks join (from trials where study = $study) using ({_SERIES}, trial_id)
        where step is not null group by all""",
    "Design balance": """
        select label, count(*) as n_values, min(n_items) as fewest_texts, max(n_items) as most_texts,
            coalesce(sum(n_items) filter (value is null), 0)::bigint as without_value
        from design_balance where study = $study group by all""",
    "Texts": "select * exclude (study) from text_audit where study = $study",
}


def audit(tables: Snapshot, study: str) -> Iterator[tuple[str, pa.Table]]:
    """Yields the sections that have rows."""
    for title, query in SECTIONS.items():
        if len(rows := tables.sql(f"from ({query}) order by all", {"study": study}).to_arrow_table()):
            yield title, rows
