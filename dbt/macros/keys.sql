{# The columns that name one model's trials in one paradigm and wording. #}
{% macro series() %}study, model, paradigm, condition{% endmacro %}


{# Whether a row belongs to a paradigm of which `condition` holds, on the columns of the table `paradigms`. #}
{% macro paradigm_where(condition) -%}
({{ series() }}) in (select ({{ series() }}) from {{ source('raw', 'paradigms') }} where {{ condition }})
{%- endmacro %}


{# Whether `counts` holds a paradigm's responses: those to cues, and the words that texts bring to mind. #}
{% macro is_tallied() %}(has_counts or items = 'texts' and answer_kind = 'phrases'){% endmacro %}


{% macro n_candidates() %}coalesce(len(list_distinct(option_names)), len(candidates)){% endmacro %}
