select
    attempts.* exclude (participant, details),
    paradigms.answer_kind,
    paradigms.scale_low,
    paradigms.scale_high,
    attempts.run < 0 as is_retest
from {{ source('raw', 'attempts') }} as attempts
left join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
