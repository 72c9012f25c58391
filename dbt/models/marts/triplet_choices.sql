select
    {{ series() }},
    trial_id,
    answers.run,
    answers.candidates[1] as word1,
    answers.candidates[2] as word2,
    answers.candidates[3] as word3,
    answers.response as odd,
    answers.strict_response as strict_odd,
    coalesce(scored.raw_picks[1], answers.response) as raw_odd
from {{ ref('int_single_answers') }} as answers
left join {{ ref('int_option_picks') }} as scored using ({{ series() }}, trial_id)
where {{ paradigm_where("items = 'triplets'") }}
