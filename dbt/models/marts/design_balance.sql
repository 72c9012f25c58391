select
    study,
    label,
    value,
    count(*) as n_items,
    count(*) / sum(count(*)) over (partition by study, label) as share
from {{ ref('stg_item_labels') }}
-- A suite of SyntaxGym keeps its formula and its regions' names among the labels, and they are no part of its design.
where
    label not in ('formula', 'region_names')
    or study not in (
        select study from {{ ref('stg_item_labels') }}
        where label = 'region_names'
    )
group by study, label, value
