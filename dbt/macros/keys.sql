{# The columns that name one model's trials in one paradigm and wording. #}
{% macro series() %}study, model, paradigm, condition{% endmacro %}


{# Whether a row belongs to a paradigm of which `condition` holds, on the columns of the table `paradigms`. #}
{% macro paradigm_where(condition) -%}
({{ series() }}) in (select ({{ series() }}) from {{ source('raw', 'paradigms') }} where {{ condition }})
{%- endmacro %}
