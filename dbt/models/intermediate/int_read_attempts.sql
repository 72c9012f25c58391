{{ config(materialized='table') }}

with split as not materialized (
    select
        *,
        case when answer_kind = 'choice' then {{ plain_parts('output') }} end as parts
    from {{ ref('stg_attempts') }}
),

-- Most choices are a bare list of just as many candidates as were asked for, and no rule can apply to those.
sorted as not materialized (
    select
        *,
        -- The linter cannot parse the macros' lambdas of two parameters.
        coalesce(len(parts) = n_asked and {{ are_different_candidates('parts') }}, false) as is_flawless  -- noqa: PRS
    from split
),

flawless as (
    select
        * exclude (parts, is_flawless),
        parts as strict_words,
        parts as repaired_words,
        list_transform(parts, lambda part: null::varchar) as strict_rejections,
        strict_rejections as repaired_rejections
    from sorted
    where is_flawless
),

-- DuckDB compiles the rules' patterns anew for each batch of rows, so the others are gathered into full batches.
others as materialized (
    select * exclude (parts, is_flawless) from sorted
    where not is_flawless
),

prompted as (
    select *
    from others
    left join {{ ref('stg_prompts') }} using ({{ series() }})
),

ruled as ({{ read_answers('prompted') }}),  -- noqa: PRS

readings as (
    select * from flawless
    union all by name
    select * from ruled
),

last_attempts as (
    select
        {{ series() }},
        trial_id,
        max(attempt) as last_attempt
    from {{ ref('stg_attempts') }}
    where attempt > 1
    group by all
)

select
    readings.* exclude (parsed, answer_kind, scale_low, scale_high, prompt),
    readings.attempt = coalesce(last_attempts.last_attempt, 1) as is_final
from readings
left join last_attempts using ({{ series() }}, trial_id)
