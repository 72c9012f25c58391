"""The queries behind `semlake drift`, which the report shows too."""

CHANGES = """
    select model, date, paradigm, condition, other_model, is_first, is_latest,
        coalesce(equal_between, r) as agreement, coalesce(equal_within, ceiling) as if_unchanged,
        divergence, p_value, has_drifted, repaired_compliance as compliance,
        forced_share, reason
    from drift left join compliance using (study, model, paradigm, condition)
    where study = $study
    order by all
    """
NEWEST = """
    with dated as (
        select *, replace(model, date, '') as watched,
            model not in (select model from completeness where study = $study and not is_complete and model is not null)
                as is_finished
        from drift where study = $study
    )
    select * exclude (watched, is_finished) from dated as own
    where not exists (
        from dated as later
        where later.watched = own.watched and later.date > own.date and (
            later.is_finished or (later.paradigm, later.condition) = (own.paradigm, own.condition)
            and (later.has_drifted is not null or own.has_drifted is null)
        )
    )
    order by all
    """
"""These are the comparisons of each watched model's newest date. A date that lacks answers hides no earlier verdict."""
UNANSWERED = """
    select model from completeness semi join (from models where date is not null) using (study, model)
    where study = $study group by model having sum(done) = 0 order by all
    """
MOVED_CUES = f"""
    select model, paradigm, condition, other_model, cue, divergence, before, after
    from drift_cues semi join (from ({NEWEST}) where is_latest) using (study, model, paradigm, condition, other_model)
    order by model, paradigm, condition, divergence desc, cue
    """
