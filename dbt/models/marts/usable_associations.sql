{{ config(materialized='table') }}

with sums as (
    select
        {{ series() }},
        sum(n_strict) as n_strict,
        sum(n_repaired) as n_repaired
    from {{ ref('int_tallies') }}
    group by all
)

select
    {{ series() }},
    readings.reading,
    readings.is_counted,
    totals.trials,
    totals.asked,
    coalesce(if(readings.reading = 'strict', sums.n_strict, sums.n_repaired), 0)::bigint as usable,
    usable / totals.asked as usable_share,
    usable / nullif(totals.cues, 0) as mean_per_cue
from {{ ref('int_trial_totals') }} as totals
inner join {{ ref('int_readings') }} as readings using (study)
left join sums using ({{ series() }})
