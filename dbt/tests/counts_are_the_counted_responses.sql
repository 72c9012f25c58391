with counted as (
    select count(*) as n from {{ ref('responses') }}
    where is_counted
)

select counted.n
from counted
where counted.n != (select coalesce(sum(counts.n), 0) from {{ ref('counts') }} as counts)
