with templates as (
    select distinct * from {{ source('raw', 'prompts') }}
),

joined as (
    select
        {{ series() }},
        string_agg(templates.template, chr(10) order by templates.role = 'corrective') as template
    from {{ source('raw', 'paradigms') }} as paradigms
    inner join templates using (study, paradigm, condition)
    where not paradigms.is_imported
    group by all
)

select
    {{ series() }},
    -- The linter cannot parse the macro's chain of calls.
    {{ as_wording('template') }} as prompt  -- noqa: PRS
from joined
