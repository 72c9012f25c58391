{#
    Finds a rating or a choice that stands in a sentence, as long as nothing else there could be meant.
    Adds `_found`, which is all that the repaired reading takes the answer to be, from a list or from a sentence.
#}
{% macro find_in_sentence(texts) %}
{% set low, high = "' || scale_low::bigint || '", "\\+?' || scale_high::bigint || '" %}
{% set label, link = '(?:\\s*\\([^)]*\\)?)?', '\\s*(?:-|\\.\\.+|\\pL{1,5})\\s*' %}
rating_texts as (
    select
        *,
        case when answer_kind = 'number' then {{ plain_digits('_said_beside_item') }}
            .regexp_replace('[*_`"“”„«»「」]', '', 'g')
            .regexp_replace('(?i)^\s*(?:{{ answer_label() }}|rating|bewertung)\s*:', '')
            .regexp_replace('[−–—‐‑－]', '-', 'g')
            .regexp_replace('(?i)(^|\PL)(?:minus|negative|moins|menos|meno|минус|μείον|eksi) +(\d)|负(\d)', '\1 -\2\3', 'g')
            -- Each mention of the scale becomes "§": "1 (awful) to 7", the same cut short, "out of 7", and "1 means".
            .regexp_replace(
                '(?i)(^|[^\d.]){{ low }}{{ label }}(?:{{ link }}{{ high }}\b{{ label }}|(?:{{ link }})?\s*\x{E000})', '\1§', 'g'
            )
            .regexp_replace('(?i)\s*(?:/|\b(?:out of|von|van|sur|de|su|z)|из)\s*{{ high }}\b|{{ high }}[- ]point', '§', 'g')
            .regexp_replace('(?i)([^\d.])(?:{{ low }}|{{ high }})\s*(?:=|(?:is|being|means|represents|indicates)\b)', '\1§', 'g')
            .regexp_replace('^\s+', '')
        end as _rating_text,
        -- "- 2" could have a sign, a bullet or a dash.
        scale_low < 0 and regexp_matches(_rating_text, '-\s+\d') as _has_doubtful_sign
    from {{ texts }}
),

ratings as (
    select
        *,
        case
            when answer_kind != 'number' or _has_doubtful_sign then null
            -- An answer may begin with its rating, but so does a numbered list, and the legend of the scale.
            when regexp_matches(_rating_text, '^\+?{{ number() }}(?:[.,;:]?[ \t\r]*(?:\n|$)|[.,;:]\s+[^\d\s-]|\s*[(§]|\s+(?:-\s+\pL|because))')
                and not regexp_matches(_rating_text, '^[^\n]*\pL(?s:.*)\n\W*\d+[ .)]|^[^\n]*\n\W*\d+\W*(?:\n|$)')
                and not regexp_matches(_rating_text, '^(?:1|{{ low }})[.)]? +[^\d§\n](?s:.*)\d|^1[.)] .*\x{E000}')
                then [regexp_extract(_rating_text, '{{ number() }}')]
            -- Else all sentences that end in their only number, or go on to give a reason, must agree on it.
            else _rating_text
                .regexp_replace('(?m)^\W*\d+(?:[.):] +\S|\s*[-=(][ \t]*\pL).*|\([^)]*\)', '', 'g')
                .regexp_split_to_array('[.!]\s|\n')
                .list_filter(lambda sentence: len(regexp_extract_all(sentence, '\d+(?:\.\d+)?')) = 1 and not contains(sentence, '?'))
                .list_filter(lambda sentence: not regexp_matches(regexp_extract(sentence, '\D*'), '{{ whole(words_of('denials')) }}'))
                .list_transform(lambda sentence: regexp_extract(
                    sentence, '(?:^|[^\pL\pN.-]|\p{Lo})({{ number() }})\s*(?:[.,;!]?\s*$|[,;§(]|- |\s(?:{{ reason_words() }})\s)', 1
                ))
                .list_filter(lambda rating: rating != '')
                .list_distinct()
        end as _ratings
    from rating_texts
),

claimed as (
    select
        *,
        -- The first sentence, if it is whole and neither asks nor denies, without the candidates where it repeats them all.
        case when _is_choice and (answer_kind = 'pick' or _ranks[_opening] = 0) and not _is_bulleted[_opening]
            and not regexp_matches(_lines[_opening], '\x{E000}|{{ whole(words_of('denials') ~ '|' ~ musings()) }}')
            and not regexp_matches(_body, '^\s*[^.!:\n]*\?')
            then {{ as_wording('_lines[_opening]') }}
            .replace({{ as_wording("array_to_string(candidates, ',')") }}, ' ')
            .replace({{ as_wording("array_to_string(candidates[:-2], ',') || ', and ' || candidates[-1]") }}, ' ')
        end as _claim
    from ratings
),

named as (
    select
        *,
        case when _claim is not null then candidates
            .list_transform(lambda candidate: (instr(_claim, {{ as_wording('candidate') }}), candidate))
            .list_filter(lambda mention: mention[1] > 0)
            .list_sort()
            .list_transform(lambda mention: mention[2])
        end as _named,
        string_split(_claim, ' ') as _claim_words
    from claimed
),

found as (
    select
        *,
        coalesce(_plain_parts, case
            when parsed is not null then _listed
            when answer_kind = 'option' then _option
            {% if var('non_answers', '') %}
            -- A study's non-answer may look like prose or like a list, as "I don't know" and "no, sorry" do.
            when {{ is_non_answer(cleaned('[_said]') ~ '[1]') }} then {{ cleaned('[_said]') }}
            {% endif %}
            when answer_kind = 'number' then if(len(_ratings) = 1, _ratings, null)
            when answer_kind = 'pick' and strict_words[1] in candidates and not _has_reasoning
                and not contains(_said, strict_words[1] || {{ cut_mark() }}) then strict_words
            when if(len(_named) = n_asked, {{ is_verdict() }}, false) then _named
            when answer_kind != 'pick' or len(_listed) = 1 and not contains(_said, {{ cut_mark() }}) then _listed
        end, []) as _found
    from named
)
{% endmacro %}


{% macro reason_words() %}on|in|for|with|as|because|since|due|auf|weil|sur|car|en|porque|su|perché|op|em|na|по{% endmacro %}


{#
    Whether the sentence that names the candidates chooses them. "Dog is an animal" does not. It must end in one, or take
    up three words of the question in a row. It uses no candidate that the prompt uses too.
#}
{% macro is_verdict() %}
(
    ends_with(_claim, {{ as_wording('_named[-1]') }})
    or list_bool_or(list_transform(range(2, len(_claim_words) - 2), lambda start: contains(
        prompt, ' ' || array_to_string(_claim_words[start:start + 2], ' ') || ' '
    )))
)
and not coalesce(list_bool_or(list_transform(_named, lambda candidate: contains(prompt, {{ as_wording('candidate') }}))), false)
{% endmacro %}
