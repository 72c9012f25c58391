with tallies as (
    select
        {{ series() }},
        item,
        list_distinct(any_value(option_names)) as options,
        histogram(response) as counted,
        histogram(strict_response) as strictly,
        count(response) as n,
        count(strict_response) as n_strict
    from {{ ref('int_single_answers') }}
    where {{ paradigm_where("is_text and answer_kind = 'option'") }}
    group by {{ series() }}, item
),

from_text as (
    select
        {{ series() }},
        tallies.item,
        offered.option,
        coalesce(tallies.counted[offered.option], 0) / nullif(tallies.n, 0) as probability,
        null::double as log_probability,
        null::double as valid_mass,
        coalesce(tallies.strictly[offered.option], 0) / nullif(tallies.n_strict, 0) as strict_probability,
        tallies.n
    from tallies
    cross join unnest(tallies.options) as offered (option)
),

scores as (
    select
        {{ series() }},
        item,
        response as option,
        avg(log_probability) as log_probability
    from {{ ref('stg_options') }}
    where {{ paradigm_where("answer_kind = 'option'") }}
    group by all
),

-- Set against the likeliest option, the probabilities of long options do not all round to zero.
weighed as (
    select
        *,
        exp(log_probability - max(log_probability) over (partition by {{ series() }}, item)) as weight
    from scores
),

from_probabilities as (
    select
        {{ series() }},
        item,
        option,
        weight / sum(weight) over (partition by {{ series() }}, item) as probability,
        log_probability,
        sum(exp(log_probability)) over (partition by {{ series() }}, item) as valid_mass,
        probability as strict_probability,
        null::bigint as n
    from weighed
)

select * from from_text
union all
select * from from_probabilities
