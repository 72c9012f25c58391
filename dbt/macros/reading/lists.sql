{#
    Finds the list in what a model said, and adds its parts as `_listed`.

    The text is narrowed to the section after its label. All that is said about the answer is then deleted, and each
    line is cut into parts. The list is a run of bulleted lines, a line of several parts, or a column of single parts.
#}
{% macro find_list(texts) %}
by_cue as (
    select
        *,
        case when parsed is null
            then regexp_split_to_array({{ cue_as_label('_said') }}, '(?im)^[*_ ]*{{ cue_label() }}[*_ ]*:[*_ "]*')
        end as _pieces
    from {{ texts }}
),

about_the_cue as (
    select
        *,
        -- A model may copy the solved example, or go on to a cue of its own. What it answers there is not ours.
        if(len(_pieces) > 1, array_to_string(list_filter(
            _pieces, lambda piece, place: place = 1 or if(
                _item_texts is null,
                starts_with({{ as_wording('piece') }}, {{ as_wording('cue') }}),
                list_bool_or(list_transform(_item_texts, lambda own: starts_with({{ bare_wording('piece') }}, own)))
            )
        ), 'input: '), _pieces[1]).regexp_split_to_array('(?i)[*_`"]*{{ answer_label() }}[*_`"]*[ \t]*:[*_]*') as _sections
    from by_cue
),

bodies as (
    select
        *,
        list_filter(_sections[2:], lambda section: case
            when regexp_matches(section, '[A-Za-z0-9]') then true
            else {% call seldom() %}regexp_matches(section, '[\pL\pN]'){% endcall %}
        end) as _labelled,
        len(_labelled) > 0 as _is_labelled,
        -- As in the strict reading, a choice is the last one that was made, and free words are the first.
        case
            when not _is_labelled then _sections[1]
            when not _is_choice then _labelled[1]
            else coalesce(list_filter(_labelled, lambda section: contains(section, ','))[-1], _labelled[-1])
        end as _body
    from about_the_cue
),

bulleted as (
    select
        *,
        case
            -- Numbers begin the items, also within a line. Dashes and indented lines under them are notes.
            when regexp_matches(_body, '(?m)(?:^|:)[ \t*(]*[1١][.)](?:\D|$)') then _body
                .regexp_replace('\n(?:[ \t]*[-*+•–][ \t]|[ \t]{2,}\pL).*', '', 'g')
                .regexp_replace('(?:^|[\s,;]+)[*(]*\p{Nd}{1,2}[.)](\D|$)', chr(10) || '•\1', 'g')
            when regexp_full_match(_body, '\s*(?:[^\s,.]+\. +){2,}[^\s,.]+\.?\s*') then replace(_body, '. ', ', ')
            else regexp_replace(_body, '(?:^|\s*\n)[ \t]*[-*+•–][ \t]', chr(10) || '•', 'g')
        end as _bulleted
    from bodies
),

claims as (
    select
        *,
        _bulleted
        -- Markdown, quotes, and words in brackets.
        .regexp_replace('(?m)^(?:#|```).*|[*`"“”„«»「」]', '', 'g')
        .regexp_replace('([\pL\pN.])[ \t]*\([^)\n]*\)?', '\1', 'g')
        -- "Sure!" goes, and a sentence with a colon or a list begins a line. A private-use space keeps "St. Louis" whole.
        .regexp_replace('(?im)^[ \t]*(?:{{ asides() }} ?[.!](?:[ \t]+|$))+', '', 'g')
        .regexp_replace('\b(Mrs?|Ms|Dr|Prof|St|Mt|mrs?|dr|st|\pL\.\pL)\. ', '\1.' || chr(57345), 'g')
        .regexp_replace('(?m)^([^•:\n]*)[.!] +([^.!:\n]*:|(?:[^\s,.!]+, ){3})', '\1' || chr(10) || '\2', 'g')
        -- A repeated part of the prompt or an explanation, with the lines under its label.
        .regexp_replace('(?im)^[•_ ]*{{ remark_label() }}[_ ]*:(?:\s*?(?:\n[^\r\n].*)+|.*)', '', 'g')
        -- The gloss of an item, and the reason for an answer. In "Sound: bark", either word could be the item.
        .regexp_replace('(?m)^(•[^:\n]*?)(?:: *\S+ +\S|\s[-–—]\s).*', '\1', 'g')
        .regexp_replace('[ \t][-–—][ \t][^,;\n]*|,?[ \t](?:because|since|as it|as they)[ \t].*', '', 'g')
        -- "I have no mind, but here are five words:" introduces an answer. "I cannot choose from:" and "Here is why:" do not.
        .regexp_replace('(?im)^[^•:\n]*\b(?:but|however),? ((?:here|these)\b[^:\n]*:)', '\1', 'g')
        .regexp_replace('(?im)^(?:[^•:\n]*[ ,])?(?:{{ words_of('denials') }}|{{ musings() }}|others?)(?:[ ,][^:\n]*)?:(?s:.*)', '')
        .regexp_replace('(?im)^[^•:\n]*(?:\pL,? +[\pL\pN][^:\n]*|{{ list_label() }} *):|^[^•:\n]*:[ \t\r]*$', '', 'g')
        -- Only the main clause of a line's first sentence is read, and a list goes on after a comma at a line's end.
        .regexp_replace('(?m)[.!?](?:[ \t\r].*|$)|, (?:as|although|which) .*|,? (?:etc|usw)\b.*', '', 'g')
        .regexp_replace(',[ \t\r]*\n([^•\n])', ', \1', 'g')
        .replace(chr(57345), ' ')
        .string_split(chr(10)) as _lines
    from bulleted
),

split_lines as (
    select
        *,
        list_transform(_lines, lambda line: starts_with(line, '•')) as _is_bulleted,
        _lines
        .list_transform(lambda line: {{ cleaned(
            "if(answer_kind = 'phrases' and starts_with(line, '•'), [line], string_split(replace(line, ';', ','), ','))"
        ) }})
        -- "and" parts the last two words of a list that is short. Elsewhere it may be part of a response.
        .list_transform(lambda parts: if(
            len(parts) between least(2, n_asked - 1) and n_asked - 1 and answer_kind != 'phrases' and contains(parts[-1], ' '),
            parts[:-2] || {{ cleaned("regexp_split_to_array(parts[-1], '(?i)\\s(?:" ~ words_of('conjunctions') ~ "|&)\\s')") }},
            parts
        )) as _line_parts
    from claims
),

judged_lines as (
    select
        *,
        list_transform(_line_parts, lambda parts: {{ is_sentence('parts') }}) as _is_sentence
    from split_lines
),

measured_lines as (
    select
        *,
        -- The commas of a sentence part nothing, so it stays one part, which will be rejected as prose.
        list_transform(_line_parts, lambda parts, place: if(_is_sentence[place], [array_to_string(parts, ' ')], parts)) as _rows,
        -- How much each line looks like the list: 3 is a bullet or a whole list, 2 a short one, 1 a word, and 0 a sentence.
        list_transform(_line_parts, lambda parts, place: case
            when _is_bulleted[place] then 3
            when len(parts) = 0 then null
            when _is_sentence[place] then 0
            when len(parts) >= n_asked then 3
            else least(len(parts), 2)
        end) as _ranks
    from judged_lines
),

first_lines as (
    select
        *,
        list_position(_ranks, list_any_value(_ranks)) as _opening,
        case
            when _is_labelled then _opening
            when _is_choice and list_max(_ranks) = 3 and not regexp_matches(_bulleted, '[:•]')
                then len(_ranks) + 1 - list_position(list_reverse(_ranks), 3)
            else list_position(_ranks, list_max(_ranks))
        end as _first
    from measured_lines
),

blocks as (
    select
        *,
        flatten({{ rows_until('_ranks[place] is null or _is_bulleted[place] != _is_bulleted[_first]') }}) as _block,
        flatten({{ rows_until('_ranks[place] is distinct from 1') }}) as _column,
        case when _is_choice then {{ comma_parts("regexp_extract(_body, '\\S[^\\r\\n]*')") }} end as _copied
    from first_lines
),

whole_lists as (
    select
        *,
        case
            when parsed is not null then {{ cleaned("string_split(_said, ';')") }}
            -- Candidates may hold full stops, "and" or anything else, so an exact copy of some is taken as it is.
            when len(_copied) >= n_asked and list_filter(_copied, lambda part: part in candidates) = _copied
                and (_is_labelled or not contains(trim(_body, ' ' || chr(10)), chr(10))) then _copied
            when _ranks[_first] = 0 then null
            when _is_bulleted[_first] or len(_block) = n_asked then _block
            else _column
        end as _whole_list
    from blocks
),

lists as (
    select
        *,
        -- "Sure" goes if the list is complete without it.
        if(
            parsed is null and len(_whole_list) > n_asked and regexp_full_match(_whole_list[1], '(?i){{ asides() }}')
            and not coalesce(_whole_list[1] in candidates, false),
            _whole_list[2:],
            _whole_list
        ) as _listed
    from whole_lists
)
{% endmacro %}


{# The list's first line, and those after it up to the first at whose `place` the condition holds. #}
{% macro rows_until(condition) %}
_rows[_first:coalesce(list_filter(range(_first + 1, len(_rows) + 1), lambda place: {{ condition }})[1] - 1, -1)]
{% endmacro %}


{# Trims marks and a leading "and", but not the cut mark. #}
{% macro cleaned(parts) %}
list_filter(
    {{ parts }}
    .list_transform(lambda part: regexp_replace(part, '^\s*(?i:{{ words_of('conjunctions') }})\s', ''))
    .list_transform(lambda part: case
        when regexp_full_match(part, '[[:ascii:]•]*') then regexp_extract(part, '[[:alnum:]](?:.*[[:alnum:]])?')
        else {% call seldom() %}regexp_extract(part, '[\pL\pN](?:.*[\pL\pM\pN\x{E000}])?'){% endcall %}
    end),
    lambda part: part != ''
)
{% endmacro %}


{# Where phrases were asked for, a part is prose only if the model speaks in it of itself or of its answer. #}
{% macro is_prose(part) %}
case
    when coalesce({{ part }} in candidates, false) then false
    when regexp_matches({{ part }}, '[:|→]|->') then true
    when answer_kind = 'phrases' then {% call seldom() %}
        regexp_matches({{ part }}, '(?i)^{{ words_of('speakers') }}(?: |$)|{{ unspaced_speaker() }}')
    {% endcall %}
    when regexp_matches({{ part }}, '\S +\S+ +\S+ +\S') then true
    when contains({{ part }}, ' ') then {% call seldom() %}
        regexp_matches({{ part }}, '(?i)(?:^| )(?:{{ words_of('speakers') }}|{{ words_of('auxiliaries') }})(?: |\x{E000}|$)')
    {% endcall %}
    when strlen({{ part }}) > 2 * length({{ part }})
        then {% call seldom() %}regexp_matches({{ part }}, '{{ unspaced_sentence() }}'){% endcall %}
    else false
end
{% endmacro %}


{# A list may have a phrase of prose among its words. A sentence begins with its subject or an aside, or is half prose. #}
{% macro is_sentence(parts) %}
list_transform([list_transform({{ parts }}[:n_asked], lambda part: {{ is_prose('part') }})], lambda marks: case
    when not list_contains(marks, true) then false
    when not marks[1] and marks[2] and regexp_full_match({{ parts }}[1], '(?i){{ asides() }}') then true
    when not marks[1] then not _is_labelled and 2 * len(list_where(marks, marks)) >= len(marks)
    when len({{ parts }}) != n_asked or 2 * len(list_where(marks, marks)) >= len(marks) then true
    else {% call seldom() %}
        regexp_matches({{ parts }}[1], ':|^(?i:the|we|they|when|if)\b|{{ whole(words_of('denials') ~ '|' ~ words_of('speakers')) }}')
    {% endcall %}
end)[1]
{% endmacro %}
