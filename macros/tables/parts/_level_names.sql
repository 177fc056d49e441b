{#
  Returns the end of a chain of CTEs: the caller's select. If `feature_set` has `names`, each row gains the name
  of the level in its `level_column`, which `__levels` has looked up.
#}
{% macro _join_level_names(feature_set, level_column='level') -%}
{%- if feature_set.names -%}
,

unnamed as (

    {{ caller() | trim | indent }}

)

select
    unnamed.*,
    named_levels.level_name as {{ level_column }}_name
from unnamed
left join {{ ref(feature_set.name ~ '__levels') }} as named_levels
    on unnamed.column_name = named_levels.column_name and unnamed.{{ level_column }} = named_levels.level
{%- else %}

{{ caller() | trim }}
{%- endif -%}
{%- endmacro %}


{#
  Returns whether the stored table of `__levels` has the names of levels that the rows of `feature_set` lack.
  A pinned or configured vocabulary can have such levels. The job reads their names, and the view hides them.
#}
{% macro _keeps_all_names(feature_set) %}
  {{ return(feature_set.model is not none or feature_set.categorical | selectattr('levels') | list != []) }}
{% endmacro %}


{# Returns the CTEs up to `level_names`: one name for each level in each lookup of `feature_set`, the alphabetically first. #}
{% macro _build_level_names(feature_set) -%}
lookups as (
    {%- for lookup in feature_set.names %}
    {%- set input = {'from': lookup['from'], 'name': lookup['from'].table or lookup['from'], 'null_values': []} %}
    {%- do input.update(source_columns=tallyvec._read_source_columns(feature_set.name, input)) %}
    {%- set level = tallyvec._get_source_column(feature_set.name, input, lookup.level, 'names') %}
    {%- set name = tallyvec._get_source_column(feature_set.name, input, lookup.name, 'names') %}

    select
        {{ tallyvec._quote_literal(lookup.column_name) }} as column_name,
        {{ tallyvec._cast_to_text(level.sql, level.type) }} as level,
        nullif(trim({{ tallyvec._cast_to_text(name.sql, name.type) }}), '') as level_name
    from {{ tallyvec._get_relation(lookup['from']) }}
    {%- if not loop.last %}

    union all
    {%- endif %}
    {%- endfor %}

),

level_names as (

    select
        column_name,
        level,
        min(level_name) as level_name
    from lookups
    group by column_name, level

)
{%- endmacro %}
