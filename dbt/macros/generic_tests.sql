{% test unique_together(model, columns) %}
select {{ columns | join(', ') }}
from {{ model }}
group by all
having count(*) > 1
{% endtest %}


{% test always(model, holds) %}
select 1 as failure
from {{ model }}
where ({{ holds }}) is not true
{% endtest %}
