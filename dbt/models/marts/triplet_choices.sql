select
    {{ series() }},
    trial_id,
    run,
    candidates[1] as word1,
    candidates[2] as word2,
    candidates[3] as word3,
    response as odd,
    strict_response as strict_odd
from {{ ref('int_single_answers') }}
where {{ paradigm_where("items = 'triplets'") }}
