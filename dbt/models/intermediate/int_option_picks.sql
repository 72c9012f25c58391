{{ config(materialized='table') }}

with scored as (
    select
        *,
        -- Less the word's own mean, so that a frequent word does not win for being frequent.
        -- A text's options are never centred, since a leaning to one of them is a result.
        log_probability - if(item is null, avg(log_probability) over (partition by {{ series() }}, response), 0)
            as score
    from {{ ref('stg_options') }}
    where {{ paradigm_where("answer_kind != 'number'") }}
)

select
    * exclude (response, log_probability, score),
    false as is_retest,
    {{ n_candidates() }} as n_candidates,
    min_by(response, (-score, response), n_asked) as picks,
    min_by(response, (-log_probability, response), n_asked) as raw_picks
from scored
group by all
