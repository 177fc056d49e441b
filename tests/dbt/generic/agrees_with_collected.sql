{# On a table with `column_name` and `events`: for each column, it counts every value in `__collected`. #}
{% test agrees_with_collected(model, feature_set) %}
{%- set feature_set = tallyvec._resolve_feature_set(feature_set) -%}

{{ tallyvec._build_column_arrays(feature_set) }},

differences as (

    select
        _column as column_name,
        size(_levels) as events
    from column_arrays

    union all

    select
        column_name,
        -events as events
    from {{ model }}

)

select
    column_name,
    sum(events) as uncounted
from differences
group by column_name
having sum(events) != 0
{% endtest %}
