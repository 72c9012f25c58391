{#
    The strict reading, which adds `strict_words` and `strict_rejections`. For choices and associations it is that of
    Schiekiera and others (2026), flaws included. A number, a single pick or a list of phrases must begin the answer.
    A text's option must be all of it.
#}
{% macro strict_reading(texts) %}
strict_texts as (
    select
        *,
        case
            when answer_kind = 'choice' then {{ cue_as_label('_written') }}
            when answer_kind = 'option' then regexp_replace(_written, '(?i)^\s*(?:output\s*:\s*)?|\s+$', '', 'g')
            when answer_kind != 'words' then regexp_extract(regexp_replace(_written, '(?i)^\s*output\s*:', ''), '\S[^\r\n]*')
            when regexp_matches(_written, '(?i)output\s*:') then regexp_extract(_written, '(?i)output\s*:([^.\r\n]*)', 1)
            else regexp_extract(_written, '\S[^\r\n]*')
        end as _strict_text
    from {{ texts }}
),

strict_parts as (
    select
        *,
        coalesce(_plain_parts, list_filter(case
            when parsed is not null then _given_parts
            when answer_kind = 'choice' then coalesce(
                {{ comma_parts("regexp_extract_all(_strict_text, '(?i:output):\\s*([A-Za-z]+(?:\\s*,\\s*[A-Za-z]+)+)', 1)[-1]") }},
                regexp_split_to_array(_strict_text, '[\r\n]')
                    .list_filter(lambda line: not contains(line, ':'))
                    .list_transform(lambda line: {{ comma_parts('line') }})
                    .list_filter(lambda parts: len(parts) > 1)[-1]
            )
            -- RE2's \W is ASCII, and would trim "café" to "caf".
            when answer_kind = 'words' then string_split(_strict_text, ',').list_transform(lambda part: if(
                strlen(part) = length(part),
                regexp_extract(part, '\w(?:.*\w)?'),
                {% call seldom() %}regexp_replace(part, '^[^\pL\pN_]+|[^\pL\pM\pN_]+$', '', 'g'){% endcall %}
            ))
            when answer_kind = 'option' then {{ whole_option('_strict_text') }}
            when answer_kind = 'phrases' then {{ comma_parts("rtrim(_strict_text, '. ')") }}
            when answer_kind = 'number' then [regexp_extract(_strict_text, '^({{ number() }})\s*(?:[.,;](?:\s|$)|$)', 1)]
            else [if(_strict_text in candidates, _strict_text, trim(regexp_replace(_strict_text, '[.;!](?:\s.*)?$', '')))]
        end, lambda part: part != ''), [])[:n_asked] as _strict_parts
    from strict_texts
),

strict_words as (
    select
        *,
        if(_is_choice, _strict_parts, list_transform(_strict_parts, lambda part: {{ paper_lower('part') }})) as strict_words
    from strict_parts
),

strict as (
    select
        *,
        list_transform(strict_words, lambda word, place: case
            when answer_kind = 'number' then if({{ is_off_scale('word') }}, 'out_of_scale', null)
            when word = if(_is_choice, cue, {{ paper_lower('cue') }}) then 'cue'
            when not _is_choice then null
            when not list_contains(candidates, word) then 'not_a_candidate'
            when list_position(strict_words, word) < place then 'repeat'
        end) as strict_rejections
    from strict_words
)
{% endmacro %}


{% macro number() %}-?\d+(?:\.\d+)?{% endmacro %}

{% macro is_off_scale(text) %}try_cast({{ text }} as double) not between scale_low and scale_high{% endmacro %}

{% macro trim_space(text) %}trim({{ text }}, ' ' || chr(9) || chr(10) || chr(13) || chr(160)){% endmacro %}

{% macro comma_parts(text) %}
list_filter(list_transform(string_split({{ text }}, ','), lambda part: {{ trim_space('part') }}), lambda part: part != '')
{% endmacro %}

{# A leading "<cue>:" counts as the label "output:". #}
{% macro cue_as_label(text) %}
case
    when contains({{ text }}, ':') and lower({{ trim_space("split_part(" ~ text ~ ", ':', 1)") }}) = lower(cue)
        then 'output' || {{ text }}[instr({{ text }}, ':'):]
    else {{ text }}
end
{% endmacro %}

{% macro are_different_candidates(words) %}
{{ words }} = list_filter(
    {{ words }}, lambda word, place: word in candidates and word != cue and list_position({{ words }}, word) = place
)
{% endmacro %}
