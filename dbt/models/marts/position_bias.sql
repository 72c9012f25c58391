{{ config(materialized='table') }}

-- Taking off a word's mean can hide a leaning to a place, so scored picks are counted as they are.
with scored as (
    select * from {{ ref('int_option_picks') }}
    where item is null
),

list_sizes as (
    select
        {{ series() }},
        answers.n_candidates,
        count(*) as trials,
        sum(if(
            studies.count_with = 'strict',
            len(answers.strict_words) - list_count(answers.strict_rejections),
            len(answers.repaired_words) - list_count(answers.repaired_rejections)
        )) as picks
    from {{ ref('int_final_answers') }} as answers
    inner join {{ source('raw', 'studies') }} as studies using (study)
    where {{ paradigm_where("is_text and answer_kind in ('choice', 'pick')") }} and not answers.is_retest
    group by all

    union all

    select
        {{ series() }},
        n_candidates,
        count(*) as trials,
        sum(len(raw_picks)) as picks
    from scored
    group by all
),

offers as (
    select
        {{ series() }},
        places.candidate_position,
        sum(list_sizes.trials)::bigint as offered,
        sum(list_sizes.picks / list_sizes.n_candidates) as expected
    from list_sizes
    cross join unnest(range(1, list_sizes.n_candidates + 1)) as places (candidate_position)
    group by all
),

picks as (
    select
        {{ series() }},
        responses.candidate_position,
        count(*) as picked
    from {{ ref('responses') }} as responses
    inner join {{ ref('int_readings') }} as readings using (study, reading)
    where
        {{ paradigm_where("is_text and answer_kind in ('choice', 'pick')") }}
        and readings.is_counted and responses.is_usable and not responses.is_retest
    group by all

    union all

    select
        {{ series() }},
        list_position(scored.candidates, raw_picks.pick) as candidate_position,
        count(*) as picked
    from scored
    cross join unnest(scored.raw_picks) as raw_picks (pick)
    group by all
)

select
    {{ series() }},
    candidate_position,
    offers.offered,
    coalesce(picks.picked, 0) as picked,
    coalesce(picks.picked, 0) / offers.offered as pick_rate,
    offers.expected / offers.offered as expected_rate
from offers
left join picks using ({{ series() }}, candidate_position)
