select
    *,
    run < 0 as is_retest
from {{ source('raw', 'offers') }}
