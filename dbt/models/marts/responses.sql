with answers as not materialized (
    select
        answers.*,
        if({{ is_tallied() }} and not answers.is_retest, studies.count_with, 'none') as counted_reading
    from {{ ref('int_final_answers') }} as answers
    inner join {{ source('raw', 'studies') }} as studies using (study)
    inner join {{ source('raw', 'paradigms') }} using ({{ series() }})
),

-- Only the positions are unnested, so that a query pays for no column that it leaves out.
places as (
    {% for reading in ['strict', 'repaired'] %}
        select
            *,
            '{{ reading }}' as reading,
            {{ reading }}_words as words,
            {{ reading }}_rejections as rejections,
            generate_subscripts({{ reading }}_words, 1) as position
        from answers
        {{ 'union all' if not loop.last }}
    {% endfor %}
)

select
    {{ series() }},
    trial_id,
    run,
    candidate_group,
    is_retest,
    cue,
    item,
    reading,
    position,
    words[position] as response,
    if(item is null, list_position(candidates, response), null) as candidate_position,
    rejections[position] is null as is_usable,
    is_usable and reading = counted_reading as is_counted,
    -- A word that the strict reading also found needed no repair.
    case
        when places.repair is not null and is_usable
            then if({{ as_strict('response') }} in strict_words, null, places.repair)
    end as repair,
    rejections[position] as reject_reason
from places
