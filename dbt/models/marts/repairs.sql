{{ config(materialized='table') }}

with tallies as (
    select
        {{ series() }},
        reading,
        if(is_usable, 'repaired', 'rejected') as outcome,
        coalesce(repair, reject_reason) as rule,
        count(*) as n,
        min(trial_id) as trial_id
    from {{ ref('responses') }}
    where not is_retest and coalesce(repair, reject_reason) is not null
    group by all
),

answers as (
    select
        {{ series() }},
        trial_id,
        coalesce(output, array_to_string(strict_words, ', ')) as example
    from {{ ref('int_read_attempts') }}
    where is_final
)

select
    tallies.*,
    answers.example
from tallies
inner join answers using ({{ series() }}, trial_id)
