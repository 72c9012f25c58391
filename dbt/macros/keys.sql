{# The columns that name one model's trials in one paradigm and wording. #}
{% macro series() %}study, model, paradigm, condition{% endmacro %}


{# Whether a row's paradigm is read as text, and has this kind of answer if one is given. #}
{% macro is_text(answer_kind=none) -%}
(study, paradigm) in (
    select (study, paradigm) from {{ source('raw', 'paradigms') }}
    where is_text {{ "and answer_kind = '" ~ answer_kind ~ "'" if answer_kind }}
)
{%- endmacro %}
