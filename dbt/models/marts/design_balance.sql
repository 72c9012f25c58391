select
    study,
    label,
    value,
    count(*) as n_items,
    count(*) / sum(count(*)) over (partition by study, label) as share
from {{ ref('stg_item_labels') }}
group by study, label, value
