with first_of_several as (
    select
        {{ series() }},
        trial_id,
        strict_failure is null as is_compliant
    from {{ ref('int_read_attempts') }}
    where attempt = 1 and not is_final
)

select
    {{ series() }},
    trial_id,
    answers.run,
    answers.candidate_group,
    answers.is_retest,
    answers.cue,
    answers.item,
    answers.n_candidates,
    answers.n_asked,
    answers.attempts,
    case
        when coalesce(answers.stage, '') != 'imported'
            then coalesce(first_of_several.is_compliant, answers.strict_failure is null)
    end as is_initially_compliant,
    answers.strict_failure is null as is_compliant,
    coalesce(answers.stage = 'constrained', false) or paradigms.is_constrained as is_forced,
    answers.strict_failure as failure_reason,
    answers.repaired_failure is null as is_repaired_compliant,
    answers.repaired_failure as repaired_failure_reason
from {{ ref('int_final_answers') }} as answers
inner join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
left join first_of_several using ({{ series() }}, trial_id)
