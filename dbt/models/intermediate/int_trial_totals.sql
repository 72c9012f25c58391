{{ config(materialized='table') }}

select
    {{ series() }},
    count(*) as trials,
    count(distinct coalesce(cue, item)) as cues,
    sum(n_asked)::bigint as asked
from {{ ref('trials') }}
where not is_retest
group by all
