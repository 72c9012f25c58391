{{ config(materialized='table') }}

with scored as (
    select
        *,
        -- Less the word's own mean, so that a frequent word does not win for being frequent.
        log_probability - avg(log_probability) over (partition by {{ series() }}, response) as score
    from {{ ref('stg_options') }}
    where {{ paradigm_where("answer_kind != 'number'") }}
)

select
    * exclude (response, log_probability, score),
    false as is_retest,
    len(candidates) as n_candidates,
    min_by(response, (-score, response), n_asked) as picks
from scored
group by all
