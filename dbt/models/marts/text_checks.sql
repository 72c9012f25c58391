with texts as (
    select
        study,
        item,
        not regexp_matches(text, '[^\s\pZ]') as is_empty,
        count(*) over (partition by study, text, instruction) > 1 as is_duplicate
    from {{ source('raw', 'items') }}
    where text is not null
),

readers as (
    select distinct
        study,
        model,
        strategy
    from {{ source('raw', 'encodings') }}
)

select
    study,
    readers.model,
    readers.strategy,
    item,
    encodings.n_tokens,
    encodings.output,
    encodings.output_ids,
    texts.is_empty,
    texts.is_duplicate,
    encodings.is_cut,
    encodings.is_short
from texts
left join readers using (study)
left join {{ source('raw', 'encodings') }} as encodings using (study, model, strategy, item)
