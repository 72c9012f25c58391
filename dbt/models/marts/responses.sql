with words as (
    {% for reading in ['strict', 'repaired'] %}
        select
            {{ series() }},
            trial_id,
            run,
            candidate_group,
            is_retest,
            cue,
            '{{ reading }}' as reading,
            unnest(range(1, len({{ reading }}_words) + 1)) as position,
            unnest({{ reading }}_words) as response,
            unnest(list_transform({{ reading }}_words, lambda word: list_position(candidates, word)))
                as candidate_position,
            unnest({{ reading }}_rejections) as reject_reason,
            -- A word that the strict reading also found needed no repair.
            unnest(if(
                repair is not null,
                list_transform({{ reading }}_words, lambda word: if(
                    {{ as_strict('word') }} in strict_words, null, repair
                )),
                null
            )) as repair
        from {{ ref('int_final_answers') }}
        {{ 'union all' if not loop.last }}
    {% endfor %}
)

select
    words.* exclude (reject_reason, repair),
    reject_reason is null as is_usable,
    is_usable and not is_retest and reading = studies.count_with and paradigms.has_counts as is_counted,
    if(reject_reason is null, repair, null) as repair,
    reject_reason
from words
inner join {{ source('raw', 'studies') }} as studies using (study)
inner join {{ source('raw', 'paradigms') }} as paradigms using ({{ series() }})
