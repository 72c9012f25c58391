{# The reading of Schiekiera and others (2026), flaws included. Adds `strict_parts`. #}
{% macro strict_steps(texts) %}
strict_texts as (
    select
        *,
        case when is_choice then {{ cue_as_label('answer') }} end as choice_text,
        case
            when is_choice then null
            when regexp_matches(answer, '(?i)output\s*:') then regexp_extract(answer, '(?i)output\s*:([^.\r\n]*)', 1)
            else regexp_extract(answer, '\S[^\r\n]*')
        end as association_text
    from {{ texts }}
),

strict_split as (
    select
        *,
        case
            when parsed is not null then list_filter(given_parts, lambda part: part != '')
            when is_choice then coalesce(
                {{ comma_parts("regexp_extract_all(choice_text, '(?i:output):\\s*([A-Za-z]+(?:\\s*,\\s*[A-Za-z]+)+)', 1)[-1]") }},
                list_filter(
                    list_transform(
                        list_filter(regexp_split_to_array(choice_text, '[\r\n]'), lambda line: not contains(line, ':')),
                        lambda line: {{ comma_parts('line') }}
                    ),
                    lambda parts: len(parts) > 1
                )[-1]
            )
            else list_filter(
                -- RE2's \W is ASCII, and would trim "café" to "caf".
                list_transform(
                    string_split(association_text, ','),
                    lambda part: regexp_replace(part, '^[^\pL\pN_]+|[^\pL\pM\pN_]+$', '', 'g')
                ),
                lambda part: part != ''
            )
        end as strict_parts
    from strict_texts
)
{% endmacro %}


{% macro strict_scratch_columns() %}choice_text, association_text{% endmacro %}
