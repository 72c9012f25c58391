with words_read as (
    select coalesce(sum(len(strict_words) + len(repaired_words)), 0) as n
    from {{ ref('int_final_answers') }}
    where not is_retest
),

accounted as (
    select coalesce(sum(usable), 0) as n from {{ ref('usable_associations') }}
    union all
    select coalesce(sum(n), 0) as n from {{ ref('repairs') }}
    where outcome = 'rejected'
)

select words_read.n
from words_read
where words_read.n != (select sum(accounted.n) from accounted)
