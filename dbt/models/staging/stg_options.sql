select
    * exclude (options, log_probabilities),
    unnest(options) as response,
    unnest(log_probabilities)::double as log_probability
from {{ source('raw', 'option_scores') }}
