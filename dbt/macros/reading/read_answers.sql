{#
    The one definition of a valid answer. dbt builds on it, and the collector renders it to decide what to ask
    again, so the macros in this folder may use nothing of dbt's but var().

    `answers` has answer_kind, scale_low, scale_high, cue, candidates, option_names, slot_values, n_asked, output,
    parsed, finish_reason, and `prompt`, which is its template as_wording(). For each reading it gains `<reading>_words`,
    `<reading>_rejections` (null beside a usable word) and `<reading>_failure` (null if compliant). `repair` says why the readings differ.

    Each file of this folder is one step, and the columns that only the steps need begin with an underscore.
    Most answers are a bare list, which `shortcut` lets skip the search for it.
#}
{% macro read_answers(answers, shortcut=true) %}
with shown as (
    -- What a server's filter let through is no answer of the model's, so none of it is read.
    select *, if(finish_reason = 'content_filter', '', output) as _output
    from {{ answers }}
),

texts as (
    select
        *,
        case
            when answer_kind in ('choice', 'pick', 'option') then true
            when answer_kind in ('words', 'phrases', 'number') then false
            else error('No rule judges answers of the kind ' || coalesce(answer_kind, 'null'))
        end as _is_choice,
        {{ plain_parts('_output') if shortcut else 'null::varchar[]' }} as _plain_parts,
        case when _plain_parts is null then nfc_normalize(_output) end as _written,
        list_transform(parsed, lambda part: trim(nfc_normalize(part))) as _given_parts
    from shown
),

{{ strict_reading('texts') }},

{{ what_was_said('strict') }},

{{ compare_with_item('said') }},

{{ find_option('compared') }},

{{ find_list('optioned') }},

{{ find_in_sentence('lists') }},

{{ judge_words('found') }},

{{ name_repair('judged') }},

{{ name_options('repaired') }}

select
    columns(lambda name: not starts_with(name, '_')),
    {% for reading in ['strict', 'repaired'] %}
    case
        when finish_reason = 'content_filter' then 'content_filter'
        when len({{ reading }}_words) = 0 then if(regexp_matches(output, '\S'), 'unreadable', 'empty')
        else coalesce(
            -- Among free words, the cue or a repeat is lost without failing the whole answer.
            list_filter({{ reading }}_rejections, lambda reason: reason is not null and (_is_choice or reason not in ('cue', 'repeat')))[1],
            if(len({{ reading }}_words) < n_asked, 'too_few_words', null)
        )
    end as {{ reading }}_failure,
    {% endfor %}
from named_options
{% endmacro %}


{# The words of a bare list, such as "output: cat, leash", which both readings take as they stand. Else null. #}
{% macro plain_parts(text) %}
case
    when answer_kind not in ('choice', 'words') or finish_reason in ('length', 'content_filter') then null
    when not regexp_full_match({{ text }}, '(?:[Oo]utput: | )?[A-Za-z]+(?:, [A-Za-z]+)+|[Oo]utput: [A-Za-z]+(?:, [A-Za-z]+)+\.') then null
    when not regexp_matches({{ text }}, '^analysis|assistant|^(?:[Oo]utput:)? ?(?i:{{ asides() }}),')
        then string_split(regexp_extract({{ text }}, '[A-Za-z]+(?:, [A-Za-z]+)+'), ', ')
end
{% endmacro %}


{#
    DuckDB compiles each pattern in a lambda anew for every batch of rows, whether or not a row gets to it, and \pL
    takes a millisecond. In a lambda of its own, a branch of a `case` is compiled only if some row takes it.
#}
{% macro seldom() %}list_transform([0], lambda _: {{ caller() }})[1]{% endmacro %}
