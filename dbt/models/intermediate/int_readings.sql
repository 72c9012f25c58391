select
    study,
    unnest(['strict', 'repaired']) as reading,
    reading = count_with as is_counted
from {{ source('raw', 'studies') }}
