select trial_id
from {{ ref('int_read_attempts') }}
group by {{ series() }}, trial_id
having count(*) != max(attempt) or sum(attempt) != count(*) * (count(*) + 1) / 2
