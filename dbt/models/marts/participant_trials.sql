select
    {{ series() }},
    trial_id,
    run,
    participant,
    details
from {{ source('raw', 'attempts') }}
where participant is not null
