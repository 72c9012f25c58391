{{ config(materialized='table') }}

select
    {{ series() }},
    cue,
    item,
    response,
    count(*) filter (where reading = 'strict') as n_strict,
    count(*) filter (where reading = 'repaired') as n_repaired
from {{ ref('responses') }}
where is_usable and not is_retest
group by all
