select
    study,
    item,
    unnest(map_keys(labels)) as label,
    unnest(map_values(labels)) as value
from {{ source('raw', 'items') }}
