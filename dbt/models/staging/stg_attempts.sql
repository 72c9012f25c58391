select
    attempts.* exclude (participant, details),
    paradigms.answer_kind,
    paradigms.scale_low,
    paradigms.scale_high,
    if(attempts.stage = 'imported', null, attempts.details['thoughts']) as thoughts,
    attempts.run < 0 as is_retest
from {{ source('raw', 'attempts') }} as attempts
left join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
