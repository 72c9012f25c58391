{# The columns that name one model's trials in one paradigm and wording. #}
{% macro series() %}study, model, paradigm, condition{% endmacro %}
