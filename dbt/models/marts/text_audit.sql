select
    study,
    model,
    strategy,
    count(*) as n_items,
    count(*) filter (where is_empty) as n_empty,
    count(*) filter (where is_duplicate) as n_duplicate,
    count(*) filter (where is_cut) as n_cut,
    count(*) filter (where is_short) as n_short
from {{ ref('text_checks') }}
group by all
