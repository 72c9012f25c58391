select
    attempts.*,
    paradigms.answer_kind,
    attempts.run < 0 as is_retest
from {{ source('raw', 'attempts') }} as attempts
left join {{ source('raw', 'paradigms') }} as paradigms using (study, paradigm)
