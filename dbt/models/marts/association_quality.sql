{{ config(materialized='table') }}

{% set is_association = "has_counts and answer_kind in ('words', 'phrases')" %}

with named as (
    select
        {{ series() }},
        unnest(['strict', 'repaired']) as reading,
        unnest([n_strict, n_repaired]) as n,
        cue,
        response,
        0 as cue_repeats
    from {{ ref('int_tallies') }}
    where {{ paradigm_where(is_association) }}

    union all

    select
        {{ series() }},
        reading,
        count(*) as n,
        cue,
        response,
        count(distinct trial_id) as cue_repeats
    from {{ ref('responses') }}
    where {{ paradigm_where(is_association) }} and reject_reason = 'cue'
    group by all
),

sums as (
    select
        {{ series() }},
        reading,
        sum(cue_repeats) as cue_repeats,
        count(distinct response) as distinct_words,
        count(*) as distinct_pairs
    from named
    where n > 0
    group by all
)

select
    {{ series() }},
    reading,
    readings.is_counted,
    totals.trials,
    coalesce(sums.cue_repeats, 0) / totals.trials as cue_repeat_share,
    coalesce(sums.distinct_words, 0) as distinct_words,
    coalesce(sums.distinct_pairs, 0) / totals.cues as mean_distinct_words_per_cue
from {{ ref('int_trial_totals') }} as totals
inner join {{ ref('int_readings') }} as readings using (study)
left join sums using ({{ series() }}, reading)
where {{ paradigm_where(is_association) }}
