with templates as (
    select
        study,
        paradigm,
        condition,
        {{ as_wording("string_agg(template, chr(10) order by role = 'corrective')") }} as prompt
    from (select distinct * from {{ source('raw', 'prompts') }}) as prompts
    group by all
)

select
    attempts.* exclude (participant, details),
    paradigms.answer_kind,
    paradigms.scale_low,
    paradigms.scale_high,
    if(paradigms.is_imported, null, templates.prompt) as prompt,
    if(attempts.stage = 'imported', null, attempts.details['thoughts']) as thoughts,
    attempts.run < 0 as is_retest
from {{ source('raw', 'attempts') }} as attempts
left join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
left join templates using (study, paradigm, condition)
