with asked as (
    select
        * exclude (attempt, output, n_tokens, finish_reason, seed, is_final),
        attempt as attempts,
        len(candidates) as n_candidates
    from {{ ref('int_read_attempts') }}
    where is_final
),

scored as (
    select
        * exclude (picks),
        0 as attempts,
        picks as strict_words,
        picks as repaired_words
    from {{ ref('int_scored_picks') }}
)

select * from asked
union all by name
select * from scored
