{#
    Keeps a model that only repeats a text from being read as if it answered, as in "No, I never saw him" or "She is 5".
    Adds `_item_texts`, `_repeats_item`, and `_said_beside_item`, which lacks the numbers that are quoted from the text.
#}
{% macro compare_with_item(texts) %}
item_texts as (
    select
        *,
        case when slot_values is not null then map_values(slot_values)
            .list_filter(lambda own: own != '' and not coalesce(own in candidates, false))
            .list_transform(lambda own: {{ bare_wording(plain_punctuation('nfc_normalize(own)')) }})
        end as _item_texts,
        case when slot_values is not null then {{ bare_wording("regexp_extract(_said, '\\S[^\\r\\n]*')") }} end as _first_line,
        case when slot_values is not null and answer_kind = 'number' then list_reduce(
            list_filter(map_values(slot_values), lambda own: regexp_matches(own, '\pL.*\d|\d.*\pL')),
            lambda said, own: replace(said, rtrim(own, '.!?'), 'it'),
            _said
        ) else _said end as _said_beside_item
    from {{ texts }}
),

compared as (
    select
        *,
        case when {{ has_three_words('_first_line') }} then list_bool_or(list_transform(_item_texts, lambda own: case
            -- Some words of a text may be just what was asked for, so among free words only all of it is an echo.
            when answer_kind = 'phrases' then starts_with(_first_line, own) and {{ has_three_words('own') }}
                or finish_reason = 'length' and starts_with(own, rtrim(_first_line))
            when answer_kind = 'number' then contains(own, rtrim(_first_line))
            when len(strict_words) = 1 then false
            else contains(own, rtrim(_first_line)) and not list_contains({{ option_wordings() }}, _first_line)
                or starts_with(_first_line, own) and {{ has_three_words('own') }}
        end)) end as _repeats_item
    from item_texts
)
{% endmacro %}


{#
    Finds the option that an answer opens with, and adds it as `_option`, with `_option_start` and `_option_fault`.

    Only marks and a lead such as "The answer is" may stand before it, and its clause must end with it: "No, because"
    gives an option, and "No idea" and "Not yes" give none. Of "New" and "New York", the longer one that fits is meant.
#}
{% macro find_option(texts) %}
{% set marks = '[\\s*_`"“”„«»「」\'\'‘(\\[]*' %}
{% set lead = marks ~ '(?:' ~ words_of('assents') ~ '[,.!]' ~ marks ~ ')?(?:' ~ option_lead() ~ '[*_]*(?::|\\s)' ~ marks ~ ')?' %}
option_matches as (
    select
        *,
        case when answer_kind = 'option' then [
            regexp_extract(_said, '(?i)^\s*(?:output\s*:\s*)?'),
            regexp_extract(_said, '^{{ marks }}'),
            regexp_extract(_said, '(?i)^{{ lead }}'),
            regexp_extract(_said, '(?i)^{{ lead }}(?:option\s{{ marks }})?')
        ].list_transform(lambda before: candidates
            .list_transform(lambda spelling, place: {
                'start': length(before) + 1, 'place': place, 'plain': rtrim({{ plain_punctuation('spelling') }})
            })
            .list_transform(lambda tried: struct_insert(
                tried,
                written := substr(_said, tried.start, length(tried.plain)),
                rest := substr(_said, tried.start + length(tried.plain))
            ))
            .list_filter(lambda tried: {{ lower_case('tried.written') }} = {{ lower_case('tried.plain') }} and regexp_matches(
                tried.rest, '^[*_`"“”»」''’\]]*(?:\)|[.,;!]+[*_`"“”»」''’]*(?:\s|\x{E000}|$)|[ \t\r]*(?:\n|\x{E000}|$)| +(?:[-–—] |\(|because\b))'
            ))
        ).list_filter(lambda fits: len(fits) > 0)[1] end as _fits,
        list_sort(list_transform(_fits, lambda fit: (-length(fit.plain), fit.written != fit.plain, fit.place, fit)))[1][4] as _fit
    from {{ texts }}
),

optioned as (
    select
        *,
        _fit.start as _option_start,
        case
            when _fit is null then null
            when starts_with(ltrim(_fit.rest), {{ cut_mark() }}) then [candidates[_fit.place] || {{ cut_mark() }}]
            else [candidates[_fit.place]]
        end as _option,
        case
            when _fit is null then null
            when _fit.written != _fit.plain and len(list_filter(
                _fits, lambda fit: fit.written = _fit.written and option_names[fit.place] != option_names[_fit.place]
            )) > 0 then 'undecided'
            when not regexp_matches(_fit.rest, '[\pL\pN]') then null
            when {{ has_three_words('_first_line') }} and contains(replace(prompt, ' ,', ''), _first_line) and finish_reason = 'length' then 'echo'
            -- "A) Paris is the" may be the start of a list whose other lines the token limit cut off.
            when finish_reason = 'length' and regexp_full_match(_fit.plain, '\pL|\d+') and regexp_matches(_fit.rest, '^[.)] +\S')
                and not regexp_matches(_fit.plain || _fit.rest, '^\pL.*\n\n\pL\pL') then 'undecided'
            when regexp_matches({{ as_wording('_fit.rest') }}, ' {{ words_of('evasions') }} ') then 'undecided'
            when list_bool_or(list_transform(candidates, lambda spelling, place:
                option_names[place] != option_names[_fit.place] and contains({{ as_clauses('_fit.rest') }}, {{ as_clauses('spelling') }})
            )) then 'undecided'
        end as _option_fault
    from option_matches
)
{% endmacro %}


{# Until here an option is one of its spellings, so that an answer which is only an option's name counts for nothing. #}
{% macro name_options(texts) %}
named_options as (
    select * replace (
        {% for words in ['strict_words', 'repaired_words'] %}
        case
            when answer_kind = 'option' then list_transform({{ words }}, lambda word: option_names[list_position(candidates, word)])
            else {{ words }}
        end as {{ words }}{{ ',' if not loop.last }}
        {% endfor %}
    )
    from {{ texts }}
)
{% endmacro %}


{# The spelling that is all of a text, but for a full stop. Where the token limit cut it, "New" may be "New York". #}
{% macro whole_option(text) %}
list_filter([{{ text }}, regexp_replace({{ text }}, '[.!。]$', '')], lambda whole: whole in candidates and not (
    finish_reason = 'length' and len(list_filter(candidates, lambda longer: longer != whole and starts_with(longer, whole))) > 0
))
{% endmacro %}

{% macro option_lead() -%}
(?:(?:(?:the|my) )?(?:(?:correct|final|best|right) )?(?:{{ answer_label() }}|choice|option)(?: is| would be)?
{{- '' -}} |i(?: would|[''’]d)? (?:say|choose|pick)|(?:the|this) (?:sentence|statement|text|review|sentiment) is)
{%- endmacro %}

{# A model that repeats a text often mends its punctuation. #}
{% macro bare_wording(text) %}replace({{ as_wording(text) }}, ' ,', ''){% endmacro %}

{% macro option_wordings() %}list_transform(candidates, lambda spelling: {{ bare_wording('spelling') }}){% endmacro %}

{% macro has_three_words(wording) %}regexp_matches({{ wording }}, '\S \S+ \S|[\p{Han}\p{Hiragana}]{5}'){% endmacro %}

{# A text with a comma on each side of each clause. "Yes, and no" has the clause "no", and "Yes, no dog ran" has not. #}
{% macro as_clauses(text) %}
(',' || {{ as_wording(text) }} || ',')
.regexp_replace(' (?:(?:{{ words_of('conjunctions') }}|{{ words_of('alternatives') }}) )+', ',', 'g')
.regexp_replace('[ ,]*,[ ,]*', ',', 'g')
{% endmacro %}
