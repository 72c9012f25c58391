select
    {{ series() }},
    answers.trial_id,
    answers.run,
    answers.cue,
    answers.item,
    answers.candidates,
    answers.option_names,
    if(answers.strict_failure is null, answers.strict_words[1], null) as strict_response,
    if(
        studies.count_with = 'strict',
        strict_response,
        if(answers.repaired_failure is null, answers.repaired_words[1], null)
    ) as response
from {{ ref('int_final_answers') }} as answers
inner join {{ source('raw', 'studies') }} as studies using (study)
where {{ paradigm_where('not ' ~ is_tallied()) }}
