{{ config(materialized='table') }}

with word_means as (
    select
        study,
        model,
        condition,
        word,
        avg(log_probability) as mean_log_probability
    from {{ source('raw', 'log_probabilities') }}
    group by all
),

offered as (
    select
        * exclude (candidates),
        len(candidates) as n_candidates,
        unnest(candidates) as word
    from {{ ref('stg_offers') }}
),

scored as (
    select
        offered.*,
        scores.log_probability - word_means.mean_log_probability as score
    from offered
    inner join {{ source('raw', 'log_probabilities') }} as scores using (study, model, condition, cue, word)
    inner join word_means using (study, model, condition, word)
)

select
    * exclude (word, score),
    -- Equal scores go to the word that sorts first.
    min_by(word, (-score, word), n_asked) as picks
from scored
group by all
