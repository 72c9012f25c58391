with from_text as (
    select
        {{ series() }},
        cue,
        item,
        candidates[1] as other,
        avg(response::double) as rating,
        avg(strict_response::double) as strict_rating,
        null::double as valid_mass,
        count(response) as n
    from {{ ref('int_single_answers') }}
    where {{ paradigm_where("answer_kind = 'number'") }}
    group by all
),

from_probabilities as (
    select
        {{ series() }},
        cue,
        item,
        candidates[1] as other,
        sum(response::double * exp(log_probability)) / sum(exp(log_probability)) as rating,
        rating as strict_rating,
        sum(exp(log_probability)) as valid_mass,
        null::bigint as n
    from {{ ref('stg_options') }}
    where {{ paradigm_where("answer_kind = 'number'") }}
    group by all
),

rated as (
    select * from from_text
    union all
    select * from from_probabilities
)

select
    {{ series() }},
    rated.cue,
    rated.other,
    rated.item,
    if(paradigms.is_reversed, paradigms.scale_low + paradigms.scale_high - rated.rating, rated.rating) as rating,
    if(paradigms.is_reversed, paradigms.scale_low + paradigms.scale_high - rated.strict_rating, rated.strict_rating)
        as strict_rating,
    rated.valid_mass,
    rated.n
from rated
inner join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
