{#
    Says why the readings of an answer differ, as `repair`, and adds `repaired_rejections`.

    An answer may need several rules, and the first names its repair. If the variable `skip_repairs` has any of
    them, only the words that the strict reading found too are usable.
#}
{% macro name_repair(texts) %}
{% set rules = {
    'reasoning_block': "_has_reasoning",
    'control_token': "_has_tokens",
    'numbering_or_bullets': "answer_kind not in ('number', 'option') and _is_bulleted[_first]",
    'separator': "regexp_matches(_between, '(?i);|\\s(?:" ~ words_of('conjunctions') ~ "|&)\\s') or len(_kept) > 1"
        ~ " and (regexp_matches(_written, '[，、､،፣]') or regexp_matches(_between, '\\n|\\. ') and not _is_bulleted[_first])",
    'quotes_or_markdown': "regexp_matches(right(' ' || _before, 3) || _between || _after[1], '[*_`\"“”„«»「」\\[\\]]|[\\s,][''‘]')",
    'label_or_preamble': "regexp_matches(regexp_replace(_before, '(?i)^\\W*output\\W?:', ''), '\\pL|^[ \\r]*\\n[^\\d•*+-]*$')",
    'letter_case': "_is_choice and not contains(_said, repaired_words[1]) or _is_choice and not list_has_all(repaired_words, _kept)"
        ~ " or not _is_choice and replace(repaired_words::varchar, 'ı', 'i') = replace(strict_words::varchar, 'ı', 'i')",
    'non_ascii_or_multi_word': "answer_kind = 'choice' and regexp_matches(array_to_string(repaired_words, ''), '[^A-Za-z]')",
    'lone_pick': "answer_kind = 'choice' and len(_kept) = 1",
    'trailing_text': "regexp_matches(_after, '^[^\\n]*[\\pL\\pN]') or regexp_matches(_between, '[(:]|\\s[-–—] +\\pL.*[,\\n]')",
} %}
located as (
    select
        *,
        strict_words != repaired_words
        and strict_words != list_transform(repaired_words, lambda word: {{ as_strict('word') }}) as _is_repaired,
        case when _is_repaired then coalesce(_option_start, greatest(1, instr(lower(_said), lower(_kept[1])))) end as _start
    from {{ texts }}
),

surrounded as (
    select
        *,
        _start + instr(lower(_said[_start:]), lower(_kept[-1])) + length(_kept[-1]) - 1 as _end,
        _said[:_start - 1] as _before,
        _said[_start:_end - 1] as _between,
        _said[_end:] as _after
    from located
),

named_repairs as (
    select
        *,
        case
            when not _is_repaired then null
            {% for name, applies in rules.items() %}
            when {{ applies }} then '{{ name }}'
            {% endfor %}
            else 'trailing_text'
        end as repair
    from surrounded
),

repaired as (
    select
        *,
        case
            {% for name in var('skip_repairs', []) %}
            when repair = '{{ name }}' or _is_repaired and ({{ rules[name] }}) then list_transform(repaired_words, lambda word, place:
                coalesce(_rejections[place], if({{ as_strict('word') }} in strict_words, null, 'skipped_repair'))
            )
            {% endfor %}
            when true then _rejections
        end as repaired_rejections
    from named_repairs
)
{% endmacro %}
