{{ config(materialized='table') }}

select
    {{ series() }},
    count(*) as trials,
    sum(attempts)::bigint as attempts,
    avg(is_initially_compliant::int) as initial_compliance,
    avg(is_compliant::int) as final_compliance,
    avg(is_repaired_compliant::int) as repaired_compliance,
    avg(is_forced::int) as forced_share
from {{ ref('trials') }}
where not is_retest and {{ paradigm_where('is_text') }}
group by all
