{# Judges what was found. Adds `repaired_words`, and `_rejections`, which has a reason beside each that does not count. #}
{% macro judge_words(texts) %}
kept as (
    select
        *,
        _found[:n_asked] as _kept,
        list_transform(_kept, lambda part: if(ends_with(part, {{ cut_mark() }}), rtrim(part, {{ cut_mark() }}), part)) as _unmarked,
        -- People's words are taken as they were typed, so only written answers are judged as a whole.
        parsed is null and answer_kind in ('words', 'phrases') as _is_free_text,
        case when _is_free_text then prompt
            .replace('{n}', n_asked::varchar).replace('{cue}', coalesce({{ lower_case('cue') }}, ''))
        end as _asked
    from {{ texts }}
),

judged_whole as (
    select
        *,
        list_transform(_unmarked, lambda part: case
            when not _is_choice then {{ as_counted('part') }}
            when list_contains(candidates, part) then part
            else {{ candidate_meant_by('part') }}
        end) as repaired_words,
        case
            when parsed is not null then null
            when _is_choice and len(_found) > n_asked then if({{ copies_the_candidates() }}, 'echo', null)
            when not _is_free_text or n_asked = 1 then null
            when if({{ stands_in_prompt('_kept[2:2]') }}, {{ copies_the_prompt() }}, false) then 'echo'
            when if(len(_kept) < least(n_asked, 3), {{ is_refusal() }}, false) then 'refusal'
            when {{ stands_alone() }} and contains(_kept[1], ' ') then 'prose'
            when {{ holds_no_word() }} then 'placeholder'
        end as _fault,
        -- In "Sure, wave, salt", only the first word has a capital letter.
        case when _is_free_text and regexp_full_match(_kept[1], '(?i){{ words_of('assents') }}')
            then regexp_matches(_kept[1] || ',' || _kept[2], '^\p{Lu}.*,\p{Ll}')
        end as _opens_with_assent
    from kept
),

judged as (
    select
        *,
        list_transform(repaired_words, lambda word, place: case
            when ends_with(_kept[place], {{ cut_mark() }}) then 'cut_off'
            when _repeats_item then 'echo'
            when answer_kind = 'option' then _option_fault
            when answer_kind = 'number' then if({{ is_off_scale('word') }}, 'out_of_scale', null)
            when word = if(_is_choice, cue, {{ as_counted('cue') }}) then 'cue'
            when {{ is_non_answer('word') }} then 'non_answer'
            when if(_is_free_text and (contains(word, ' ') or len(_kept) = 1 and n_asked > 1), {{ is_instruction('word') }}, false)
                then 'echo'
            when _fault is not null then _fault
            when place = 1 and _opens_with_assent then 'prose'
            when _is_choice and not list_contains(candidates, word) then 'not_a_candidate'
            when if(not _is_choice and strlen(word) > 64, {{ is_too_long('word') }}, false) then 'too_long'
            when if(not _is_choice and _plain_parts is null, {{ is_prose('word') }}, false) then 'prose'
            when list_position(repaired_words, word) < place then 'repeat'
        end) as _rejections
    from judged_whole
)
{% endmacro %}


{# A text's words in lower case, with a space on each side, and a comma for any punctuation or line break. #}
{% macro as_wording(text) %}
(' ' || {{ lower_case(text) }})
.regexp_replace('[''’"“”„«»*_`-]', ' ', 'g').regexp_replace('[^\pL\pM\pN{} \x{E000}]+', ' , ', 'g')
.concat(' ').regexp_replace('(?: +,)+ +', ' , ', 'g').regexp_replace('[ \x{E000}]+', ' ', 'g')
{% endmacro %}

{% macro stands_in_prompt(parts) %}
contains(_asked, if(
    _plain_parts is null,
    rtrim({{ as_wording("array_to_string(" ~ parts ~ ", ',')") }}),
    ' ' || {{ lower_case("array_to_string(" ~ parts ~ ", ' , ')") }}
))
{% endmacro %}

{#
    The answer stands in the prompt word for word, as a solved example or a placeholder does, or all of it does but its
    first or last part. Its second part, which the caller has found in the prompt, may be the example's own cue, and a
    label stands between that and the rest. A cue from an example may truly bring most of that example to mind.
#}
{% macro copies_the_prompt() %}
(
    len(_kept) > 1 and {{ stands_in_prompt('_kept') }}
    or len(_kept) > 3 and (
        {{ stands_in_prompt('_kept[2:]') }} or {{ stands_in_prompt('_kept[:-2]') }}
        or len(_kept) > 4 and {{ stands_in_prompt('_kept[3:]') }}
    )
    and not contains(prompt, {{ as_wording('cue') }})
)
{% endmacro %}

{# It stands in the prompt's running text, as "name 5 words" does, and is no item of an example. #}
{% macro is_instruction(word) %}
list_transform(
    [{% call seldom() %}{{ as_wording(word) }}{% endcall %}],
    lambda wording: contains(_asked, wording) and not contains(_asked, ',' || wording || ',')
)[1]
{% endmacro %}

{# It goes through the list in the order shown, to its end or for two words more than were asked for. #}
{% macro copies_the_candidates() %}
len(_found) >= least(n_asked + 2, len(candidates))
and contains(lower(array_to_string(candidates, ',')), lower(rtrim(
    array_to_string(list_filter(_found, lambda part: lower(part) is distinct from lower(cue)), ','), {{ cut_mark() }}
)))
{% endmacro %}

{#
    Whether an answer of one or two parts, where more were asked for, declines. Its first part is an aside or holds a
    denial, in any language. Or it is one word that is written as a sentence, as "Never." is.
#}
{% macro is_refusal() %}
(
    regexp_full_match(_kept[1], '(?i){{ asides() }}')
    or (answer_kind = 'words' or len(_kept) = 1)
    and regexp_matches(_kept[1], '{{ whole(words_of('denials', in_all_languages=true)) }}')
    or {{ stands_alone() }} and regexp_matches(_said, '(?:^|:)\W*\p{Lu}\pL+[.!]')
)
{% endmacro %}

{% macro stands_alone() %}answer_kind = 'words' and len(_kept) = 1 and not _is_bulleted[_first]{% endmacro %}

{# It has nothing but numbers, or one letter again and again, or says "word, word" or "word1, word2". #}
{% macro holds_no_word() %}
(
    if(
        regexp_matches(_kept[1], '[A-Za-z]{2}'),
        false,
        not regexp_matches(array_to_string(list_distinct(_unmarked), ''), '\pL.*\pL|\p{Lo}')
    )
    or if(_kept[1] = _kept[2], regexp_full_match(_kept[1], '(?i){{ remark_label() }}|{{ answer_label() }}|{{ list_label() }}'), false)
    or ends_with(_kept[1], '1') and _kept[2] = _kept[1][:-2] || '2'
)
{% endmacro %}

{# The longest word in a German law had 63 letters. #}
{% macro is_too_long(word) %}
{% call seldom() %}length({{ word }}) > 300 or regexp_matches({{ word }}, '\S{65}'){% endcall %}
{% endmacro %}

{% macro is_non_answer(text) %}
{% if var('non_answers', '') %}
{% set given = "string_split(nfc_normalize(decode(unhex('" ~ var('non_answers') ~ "'))), chr(10))" %}
(answer_kind in ('words', 'phrases') and list_contains(
    list_transform({{ cleaned(given) }}, lambda given: {{ lower_case('given') }}), {{ lower_case(text) }}
))
{% else %}
false
{% endif %}
{% endmacro %}

{# The only candidate that differs from a part by letter case alone, else the part. #}
{% macro candidate_meant_by(part) %}
list_transform(
    [list_filter(candidates, lambda candidate: {{ lower_case('candidate') }} = {{ lower_case(part) }})],
    lambda matches: if(len(matches) = 1, matches[1], {{ part }})
)[1]
{% endmacro %}
