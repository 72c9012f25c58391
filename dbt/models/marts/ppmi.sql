{{ config(materialized='table') }}

with cells as (
    select
        {{ series() }},
        cue,
        item,
        coalesce(cue, item) as shown,
        response,
        n::double as n
    from {{ ref('counts') }}
    where n > 0
),

{% for margin in ['shown', 'response'] %}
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
        sum(shown_sum) as total
    from shown_sums
    group by all
)

select
    {{ series() }},
    cells.cue,
    cells.item,
    response,
    greatest(0, ln(cells.n * totals.total / (shown_sums.shown_sum * response_sums.response_sum))) as ppmi
from cells
inner join shown_sums using ({{ series() }}, shown)
inner join response_sums using ({{ series() }}, response)
inner join totals using ({{ series() }})
