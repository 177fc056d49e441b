{# Returns the query of `__numeric_stats` for the set `name`: one row per numeric column, overall and per label. #}
{% macro numeric_stats(name) -%}
{%- set feature_set = tallyvec._configure_model(name, 'numeric_stats') -%}
{%- set collected = ref(name ~ '__collected') -%}
{%- set collected_metadata = tallyvec._read_view_metadata(collected) -%}
{%- set entity_columns = tallyvec._list_numeric_columns(feature_set) + (['label'] if collected_metadata.label_is_quantity else []) -%}
{#- The events' numbers were collected with the rest, but only the table behind the view has them. -#}
{%- set data = collected_metadata.get('data') -%}

with numbers as (

    select
        {%- if feature_set.has_label %}
        {{ 'if(false, label, null) as ' if collected_metadata.label_is_quantity }}label,
        {%- endif %}
        inline(array(
            {%- for stat in feature_set.stats if data %}
            struct({{ tallyvec._quote_literal(stat.name) }} as column_name, 'event' as grain, {{ tallyvec._quote_identifier('_numbers_' ~ stat.name) }} as items),
            {%- endfor %}
            {%- for column in entity_columns %}
            struct({{ tallyvec._quote_literal(column) }} as column_name, 'entity' as grain, array(double({{ tallyvec._quote_identifier(column) }})) as items){{ ',' if not loop.last }}
            {%- endfor %}
        ))
    from {{ data or collected }}
    {%- if data %}
    where _is_entity
    {%- endif %}

),

items as (

    select
        column_name,
        grain,
        {%- if feature_set.has_label %}
        label,
        {%- endif %}
        nanvl(item, null) as value,
        count(*) as n
    from numbers
        lateral view explode(items) as item
    group by all

),

frequencies as (

    select
        column_name,
        grain,
        {%- if collected_metadata.label_is_quantity %}
        'all' as scope,
        max(label) as label,
        {%- elif feature_set.has_label %}
        if(grouping(label) = 1, 'all', 'label') as scope,
        label,
        {%- else %}
        'all' as scope,
        {%- endif %}
        value,
        sum(n) as n
    from items
    group by column_name, grain, value{{ ', rollup (label)' if feature_set.has_label and not collected_metadata.label_is_quantity }}

),

{%- set group_columns %}column_name, grain, scope{{ ', label' if feature_set.has_label }}{% endset %}

-- Exact quartiles from a sort, which can spill to disk. `percentile` keeps every value in memory.
ranked as (

    select
        *,
        sum(if(value is null, 0, n)) over (partition by {{ group_columns }} order by value) as cumulative_count,
        sum(if(value is null, 0, n)) over (partition by {{ group_columns }}) as total,
        sum(value * n) over (partition by {{ group_columns }}) / nullif(total, 0) as mean
    from frequencies

)

select
    {{ group_columns | replace(', ', ',\n    ') }},
    max(total) as count,
    sum(if(value is null, n, 0)) as nulls,
    max(mean) as mean,
    sqrt(try_divide(sum(n * pow(value - mean, 2)), max(total) - 1)) as stddev,
    min(value) as min,
    {%- for column, share in [('q1', '0.25d'), ('median', '0.5d'), ('q3', '0.75d')] %}
    min(value) filter (where cumulative_count > floor((total - 1) * {{ share }})) * (1 - max((total - 1) * {{ share }} % 1))
    + min(value) filter (where cumulative_count > ceil((total - 1) * {{ share }})) * max((total - 1) * {{ share }} % 1) as {{ column }},
    {%- endfor %}
    max(value) as max
from ranked
group by {{ group_columns }}
{%- endmacro %}
