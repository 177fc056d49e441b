{#
  Returns the aggregates for the `entity_values` of `feature_set`: attributes, numeric columns, kept columns and the label.
  Nulls are ignored. Under the rule `last`, a tie in time goes to the row known last, and then to the greatest value.
#}
{% macro _collect_entity_values(feature_set) %}
  {%- for column in feature_set.entity_values if column.rule != 'single' %}
        {%- set input = feature_set.inputs[column.field.input] %}
        (max(struct(
            {%- if column.rule == 'last' %}_time, {{ '_known_at, ' if input.known_at }}{% endif %}
            {%- if column.order_field %}{{ column.order_field.alias }}, {% endif %}{{ column.field.alias }} as _value))
            filter (where {{ tallyvec._build_event_condition(feature_set, input.name) }} and {{ column.field.alias }} is not null))['_value']
            as {{ tallyvec._quote_identifier(column.name) }},
  {%- endfor %}
  {#- One set of rows, nearly always of size 1, is far cheaper than a min and a max for each column. #}
  {%- for input_name, columns in tallyvec._group_single_values(feature_set) %}
        collect_set(struct({% for column in columns %}{{ column.field.alias }} as {{ tallyvec._quote_identifier(column.name) }}{{ ', ' if not loop.last }}{% endfor %}))
            filter (where {{ tallyvec._build_event_condition(feature_set, input_name) }}) as {{ tallyvec._build_column_name('_single_rows', input_name) }},
  {%- endfor %}
{%- endmacro %}


{# Returns the entity values of `feature_set` that have the rule `single`, as pairs of an input's name and its columns. #}
{% macro _group_single_values(feature_set) %}
  {{ return(feature_set.entity_values | selectattr('rule', 'eq', 'single') | groupby('field.input')) }}
{% endmacro %}


{# Returns the CTE `with_single_values`: `parent_cte` with each input's set of rows merged into one. They can differ in their nulls. #}
{% macro _merge_single_values(feature_set, parent_cte) -%}
with_single_values as (

    select
        *
        {%- for input_name, columns in tallyvec._group_single_values(feature_set) %},
        {%- set rows = tallyvec._build_column_name('_single_rows', input_name) %}
        if(size({{ rows }}) = 1, {{ rows }}[0], struct(
            {%- for column in columns %}
            array_max({{ rows }}[{{ tallyvec._quote_literal(column.name) }}]) as {{ tallyvec._quote_identifier(column.name) }}{{ ',' if not loop.last }}
            {%- endfor %}
        )) as {{ tallyvec._build_column_name('_single_row', input_name) }}
        {%- endfor %}
    from {{ parent_cte }}

)
{%- endmacro %}


{# Returns the expression for the entity value `column`. A null attribute becomes `null_token`. #}
{% macro _get_entity_value(column, null_token) -%}
  {%- set value -%}
    {%- if column.rule == 'single' -%}
      {{ tallyvec._build_column_name('_single_row', column.field.input) }}[{{ tallyvec._quote_literal(column.name) }}]
    {%- else -%}
      {{ tallyvec._quote_identifier(column.name) }}
    {%- endif -%}
  {%- endset -%}
  {{ tallyvec._fill_null_level(value, null_token) if column.field.role == 'level' else value }}
{%- endmacro %}


{#
  Returns the expression for the error message if an entity has several values in one of `columns` of the input `input_name`,
  and for null otherwise. The message names the entity by `key_columns`.
#}
{% macro _build_conflict_message(key_columns, input_name, columns) -%}
  {%- set rows = tallyvec._build_column_name('_single_rows', input_name) -%}
  case
            when size({{ rows }}) <= 1 then null
            {%- for column in columns %}
            {%- set values %}{{ rows }}[{{ tallyvec._quote_literal(column.name) }}]{% endset %}
            when array_min({{ values }}) != array_max({{ values }})
                then {{ tallyvec._build_entity_message(key_columns, 'the column `' ~ column.field.output_name ~ '` has several values',
                  'Set `label_rule` to max, last (with `time`) or split.' if column.field.role == 'label'
                  else 'Give it `rule: max` or `rule: last` (with `time`), or count it under `categorical` or `sum`.') }}
            {%- endfor %}
        end
{%- endmacro %}
