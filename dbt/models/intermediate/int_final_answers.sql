with asked as (
    select
        * exclude (attempt, output, thoughts, n_tokens, finish_reason, seed, is_final, slot_values),
        attempt as attempts,
        {{ n_candidates() }} as n_candidates
    from {{ ref('int_read_attempts') }}
    where is_final
),

picked as (
    select * from {{ ref('int_scored_picks') }}
    union all by name
    select * from {{ ref('int_option_picks') }}
),

scored as (
    select
        * exclude (picks, raw_picks),
        0 as attempts,
        picks as strict_words,
        picks as repaired_words
    from picked
)

select * from asked
union all by name
select * from scored
