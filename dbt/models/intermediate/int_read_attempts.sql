{{ config(materialized='table') }}

with last_attempts as (
    select
        {{ series() }},
        trial_id,
        max(attempt) as last_attempt
    from {{ ref('stg_attempts') }}
    where attempt > 1
    group by all
),

-- The linter cannot parse the macro's lambdas of two parameters.
readings as ({{ read_answers(ref('stg_attempts')) }})  -- noqa: PRS

select
    readings.* exclude (parsed, answer_kind, scale_low, scale_high, prompt),
    readings.attempt = coalesce(last_attempts.last_attempt, 1) as is_final
from readings
left join last_attempts using ({{ series() }}, trial_id)
