with texts as (
    select
        study,
        item,
        not regexp_matches(text, '\S') as is_empty,
        count(*) over (partition by study, text, instruction) > 1 as is_duplicate
    from {{ source('raw', 'items') }}
)

select
    study,
    encodings.model,
    encodings.strategy,
    item,
    encodings.n_tokens,
    encodings.output,
    encodings.output_ids,
    texts.is_empty,
    texts.is_duplicate,
    encodings.is_cut,
    encodings.is_short
from texts
left join {{ source('raw', 'encodings') }} as encodings using (study, item)
