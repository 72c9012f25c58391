select
    {{ series() }},
    tallies.cue,
    tallies.item,
    tallies.response,
    if(studies.count_with = 'strict', tallies.n_strict, tallies.n_repaired) as n,
    tallies.n_strict,
    tallies.n_repaired
from {{ ref('int_tallies') }} as tallies
inner join {{ source('raw', 'studies') }} as studies using (study)
where {{ paradigm_where(is_tallied()) }}
