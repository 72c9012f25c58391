{{ config(materialized='table') }}

with cells as (
    select
        {{ series() }},
        cue,
        response,
        n::double as n
    from {{ ref('counts') }}
    where n > 0
),

{% for margin in ['cue', 'response'] %}
    {{ margin }}_sums as (
        select
            {{ series() }},
            {{ margin }},
            sum(n) as {{ margin }}_sum
        from cells
        group by all
    ),
{% endfor %}

totals as (
    select
        {{ series() }},
        sum(cue_sum) as total
    from cue_sums
    group by all
)

select
    {{ series() }},
    cue,
    response,
    greatest(0, ln(cells.n * totals.total / (cue_sums.cue_sum * response_sums.response_sum))) as ppmi
from cells
inner join cue_sums using ({{ series() }}, cue)
inner join response_sums using ({{ series() }}, response)
inner join totals using ({{ series() }})
