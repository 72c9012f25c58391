{#
    Recovers what a model plainly meant, and never guesses. Adds `repaired_parts`.

    The answer is narrowed to the section after its label and cut into lines. Each line becomes a list
    of parts: empty if it is blank or a preamble, null if it is prose. The answer is then one line of
    several parts, or a run of lines with one part each.
#}
{% macro repair_steps(texts) %}
without_reasoning as (
    select
        *,
        {{ said_aloud('answer') }} as said
    from {{ texts }}
),

sections as (
    select
        *,
        regexp_split_to_array({{ cue_as_label('said') }}, '(?i)[*_`"]*(?:output|answer)[*_`"]*[ \t]*:[*_]*') as all_sections,
        list_filter(all_sections[2:], lambda section: regexp_matches(section, '[\pL\pN]')) as labelled,
        len(labelled) > 0 as is_labelled,
        case
            when not is_labelled then all_sections[1]
            when not is_choice then labelled[1]
            else coalesce(list_filter(labelled, lambda section: contains(section, ','))[-1], labelled[-1])
        end as body
    from without_reasoning
),

raw_lines as (
    select
        *,
        -- A list goes on after a comma at a line's end, and across blank lines between its bullets.
        regexp_split_to_array(
            regexp_replace(
                regexp_replace({{ without_echoed_blocks('body') }}, ',[ \t]*\r?\n', ', ', 'g'),
                '\n\s*\n({{ bullet() }})', chr(10) || '\1', 'g'
            ),
            '\r?\n'
        ) as body_lines
    from sections
),

split_lines as (
    select
        *,
        list_transform(body_lines, lambda line: case
            -- Candidates may hold full stops, "and" or anything else, so an exact list is taken as it is.
            when is_choice and {{ trim_space("split_part(line, ',', 1)") }} in candidates
                and list_has_all(candidates, {{ comma_parts('line') }})
                then {{ comma_parts('line') }}
            when regexp_matches(line, '(?i)^\W*{{ echo_label() }}\W*:') then null
            else {{ until_prose(parts_of(without_remarks(without_numbering(without_preamble('line'))))) }}
        end) as part_lists
    from raw_lines
),

answer_lines as (
    select
        *,
        list_filter(range(1, len(part_lists) + 1), lambda place: len(part_lists[place]) > 1) as list_lines,
        case
            when is_labelled then list_position(list_transform(part_lists, lambda parts: len(parts) is distinct from 0), true)
            else coalesce(
                list_lines[if(is_choice, -1, 1)],
                list_position(list_transform(body_lines, lambda line: regexp_matches(line, '^{{ bullet() }}')), true),
                list_position(list_transform(part_lists, lambda parts: len(parts) > 0), true)
            )
        end as first_line,
        part_lists[first_line:] as remaining
    from split_lines
),

repaired_split as (
    select
        *,
        case
            when parsed is not null then list_filter(
                {{ cleaned("flatten(list_transform(given_parts, lambda part: string_split(part, ';')))") }},
                lambda part: not {{ is_prose('part') }}
            )
            when len(remaining[1]) > 1 then remaining[1]
            else flatten(remaining[:coalesce(
                list_position(list_transform(remaining, lambda parts: len(parts) is distinct from 1), true) - 1, -1
            )])
        end as repaired_parts
    from answer_lines
)
{% endmacro %}


{# Without its reasoning, and with a mark if its last word may have been cut. #}
{% macro said_aloud(text) %}
regexp_replace(
    regexp_replace(
        {{ text }} || if(finish_reason = 'length' and regexp_matches({{ text }}, '[\pL\pM\pN\x{FFFD}][-''’]?$'), {{ cut_mark() }}, ''),
        '(?is)<{{ reasoning_tag() }}>.*?(?:</{{ reasoning_tag() }}>|$)', '', 'g'
    ),
    '(?is)^.*</{{ reasoning_tag() }}>', ''
)
{% endmacro %}


{% macro repair_scratch_columns() %}
said, all_sections, labelled, is_labelled, body, body_lines, part_lists, list_lines, first_line, remaining
{% endmacro %}


{# Follows a word that the token limit may have cut. It is a private-use character. #}
{% macro cut_mark() %}chr(57344){% endmacro %}

{% macro reasoning_tag() %}(?:think|thinking|reasoning){% endmacro %}

{% macro bullet() %}[ \t]*(?:[-*+•–][ \t]|[*(]*\d\d?[.)](?:\D|$)){% endmacro %}

{# A line that repeats the prompt, or explains: its words are not an answer. #}
{% macro echo_label() -%}
(?:candidates?(?: words| list)?|options|(?:input|cue)(?: word)?|word|explanation|reason|note|example)
{%- endmacro %}

{# If such a label stands alone, the lines under it belong to it. #}
{% macro without_echoed_blocks(text) %}
regexp_replace({{ text }}, '(?im)^[*_ ]*{{ echo_label() }}[*_ ]*:[*_ \t\r]*(?:\n[^\r\n].*)+', 'note:', 'g')
{% endmacro %}

{% macro sentence_word() -%}
(?:i|i[''’]\pL+|we|you|they|it|this|that|these|here|there|is|are|was|were|would|should|cannot|\pL+n[''’]t|sorry)
{%- endmacro %}


{# "Sure! Here are five words:" introduces an answer. "I cannot choose from:" does not. #}
{% macro without_preamble(line) %}
case
    when not regexp_matches({{ line }}, '[:`]|[.!]\s|^\s*[\w ]{2,9}[.!]$') then {{ line }}
    when regexp_matches({{ line }}, '(?i)^{{ bullet() }}|^[^:]*(?:cannot|n[''’]t\b|unable|sorry)[^:]*:') then {{ line }}
    else regexp_replace(
        {{ line }},
        '(?i)^\s*```.*|^[^:]*:[*_\s]*$'
        || '|^[^:]*\b(?:here|is|are|be|words|associations?|responses?|picks|choices?|results?)\b[^:]*:'
        || '|^\s*(?:sure|sorry|okay|ok|certainly|of course|yes|no|hello)[.!](?:\s|$)',
        ''
    )
end
{% endmacro %}


{# In a bulleted line, what follows a colon is a gloss. #}
{% macro without_numbering(line) %}
list_transform([{{ line }}], lambda text: case
    when not regexp_matches(text, '^{{ bullet() }}') then text
    when not regexp_matches(text, '\d') then split_part(text, ':', 1)
    else split_part(regexp_replace(text, '(?:^|[\s,;])[*(]*\d\d?[.)](\D|$)', ',\1', 'g'), ':', 1)
end)[1]
{% endmacro %}


{# Drops what follows a sentence's end or a dash, and words in brackets. Capturing is slow, so it is rare. #}
{% macro without_remarks(line) %}
list_transform([regexp_split_to_array({{ line }}, '[.!?]["*]*(?:\s|$)')[1]], lambda text: if(
    regexp_matches(text, '\(|\s(?:[-–—]|because)\s'),
    regexp_replace(text, '([\pL\pN][*_"`]*)\s*\([^)]*\)?|([^,\s])\s+(?:[-–—]|because)\s.*', '\1\2', 'g'),
    text
))[1]
{% endmacro %}


{# "and" parts the last two words of a list that is one short. Elsewhere it may be part of a response. #}
{% macro parts_of(line) %}
list_transform(
    [{{ cleaned("regexp_split_to_array(" ~ line ~ ", '[,;，、] ?')") }}],
    lambda parts: case
        when len(parts) < n_asked and contains(parts[-1], ' ')
            then parts[:-2] || {{ cleaned("regexp_split_to_array(parts[-1], '(?i)\\s(?:and|&)\\s')") }}
        else parts
    end
)[1]
{% endmacro %}


{# Trims marks and a leading "and", but not the cut mark. #}
{% macro cleaned(parts) %}
list_filter(
    list_transform({{ parts }}, lambda part: case
        when regexp_full_match(part, '[A-Za-z](?:.*[A-Za-z])?') and not starts_with(lower(part), 'and ') then part
        else regexp_extract(
            regexp_replace(part, '^\s*(?i:and)\s', ''), '[\pL\pN](?:.*[\pL\pM\pN\x{E000}])?'
        )
    end),
    lambda part: part != ''
)
{% endmacro %}


{% macro is_prose(part) %}
(contains({{ part }}, ':') or contains({{ part }}, ' ') and regexp_matches(
    {{ part }}, '(?i)\S+ +\S+ +\S+ +\S|(?:^| ){{ sentence_word() }}(?: |\x{E000}|$)'
))
{% endmacro %}


{# After a label, a list may trail off into prose. Without one, any prose spoils the line. #}
{% macro until_prose(parts) %}
list_transform([{{ parts }}], lambda parts: list_transform(
    [list_position(list_transform(parts, lambda part: {{ is_prose('part') }}), true)],
    lambda prose: case
        when prose is null then parts
        when prose > n_asked or is_labelled and prose > 1 then parts[:prose - 1]
    end
)[1])[1]
{% endmacro %}


{# The first rule that applies names the repair. #}
{% macro repair_rule() %}
case
    when regexp_matches(answer, '(?i)</?{{ reasoning_tag() }}>') then 'reasoning_block'
    when regexp_matches(body, '(?m)(?:^|:){{ bullet() }}') then 'numbering_or_bullets'
    when regexp_matches(coalesce(body, array_to_string(parsed, ',')), '(?i)[;，、]|\b(?:and|&)\s') then 'separator'
    when regexp_matches(answer, '[*_`"“”\[\]]|(?:^|[\s,])[''‘]') then 'quotes_or_markdown'
    when first_line > 1 or not is_labelled and contains(body, ':')
        or is_labelled and not regexp_matches(answer, '(?i)output:') and len(strict_words) < len(repaired_words)
        then 'label_or_preamble'
    when not is_choice then 'trailing_text'
    when not list_has_all(repaired_words, repaired_kept) then 'letter_case'
    when regexp_matches(array_to_string(repaired_words, ''), '[^A-Za-z]') then 'non_ascii_or_multi_word'
    when len(repaired_words) = 1 then 'lone_pick'
    else 'trailing_text'
end
{% endmacro %}
